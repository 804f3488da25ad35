//! The lock and transaction toolkit, on real servers.

mod layers;
mod support;
