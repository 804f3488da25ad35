//! Deducts tickets and inventory without overselling.
//!
//! [`txlock`] is the lock and transaction toolkit, and builds alone with
//! `default-features = false`. It is the only public API. The other modules are the service built
//! on it: only this package's binary, tests and benchmarks use them, and any release may change them.

pub mod txlock;

#[cfg(feature = "service")]
#[doc(hidden)]
pub mod bulk;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod domain;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod embedded;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod engine;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod events;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod http;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod lab;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod loadtest;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod metrics;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod reads;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod reports;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod service;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod store;

/// Makes ring the TLS provider of every client in this process, unless one is chosen already.
#[cfg(feature = "service")]
#[doc(hidden)]
pub fn choose_tls_provider() {
    #[expect(
        deprecated,
        reason = "sqlx is built on ring, and one provider is enough"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
