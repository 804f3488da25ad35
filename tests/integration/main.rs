//! Every test that needs real servers.

mod api;
mod docs;
mod embedded;
mod events;
mod faults;
mod lab;
mod loadtest;
mod model;
mod servers;
#[allow(dead_code, unused_imports)]
mod support;
mod txlock;
