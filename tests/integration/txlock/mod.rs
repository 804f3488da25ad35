//! The lock and transaction toolkit, on real servers.

mod actions;
mod backends;
mod conformance;
mod example;
mod groups;
mod layers;
mod linger;
mod nesting;
mod outages;
mod outbox;
mod redis_waiters;
mod settings;
mod support;
mod transactions;
