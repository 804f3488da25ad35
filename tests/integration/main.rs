//! Every test that needs real servers.

mod embedded;
mod lab;
mod loadtest;
mod servers;
mod txlock;
