//! Every test that needs real servers.

mod api;
mod docs;
mod embedded;
mod events;
mod faults;
mod lab;
mod loadtest;
mod model;
mod reports;
mod servers;
mod support;
mod txlock;
mod upgrade;
