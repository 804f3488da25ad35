//! Deducts tickets and inventory without overselling.
//!
//! [`txlock`] is the lock and transaction toolkit, and builds alone with
//! `default-features = false`. The other modules are the service built on it.

pub mod txlock;

#[cfg(feature = "service")]
pub mod embedded;
#[cfg(feature = "service")]
pub mod lab;
#[cfg(feature = "service")]
pub mod loadtest;
