//! Deducts tickets and inventory without overselling.
//!
//! [`txlock`] is the lock and transaction toolkit, and builds alone with
//! `default-features = false`. The other modules are the service built on it.

pub mod txlock;

#[cfg(feature = "service")]
pub mod bulk;
#[cfg(feature = "service")]
pub mod cli;
#[cfg(feature = "service")]
pub mod domain;
#[cfg(feature = "service")]
pub mod embedded;
#[cfg(feature = "service")]
pub mod engine;
#[cfg(feature = "service")]
pub mod events;
#[cfg(feature = "service")]
pub mod http;
#[cfg(feature = "service")]
pub mod lab;
#[cfg(feature = "service")]
pub mod loadtest;
#[cfg(feature = "service")]
pub mod metrics;
#[cfg(feature = "service")]
pub mod reads;
#[cfg(feature = "service")]
pub mod reports;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "service")]
pub mod store;

/// Makes ring the TLS provider of every client in this process, unless one is chosen already.
#[cfg(feature = "service")]
pub fn choose_tls_provider() {
    #[expect(
        deprecated,
        reason = "sqlx is built on ring, and one provider is enough"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
