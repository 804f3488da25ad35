//! Distributed locks that outlive the transactions they guard.
//!
//! | To | Use |
//! |---|---|
//! | Run a closure under a lock | [`Locks::run`] |
//! | Run a closure in a transaction, with after-commit actions | [`Transactions::run`], [`Tx`] |
//! | Do both around a tower service or an axum route | [`LockLayer`], [`TransactionLayer`] |
//! | Let many requests share one lock and one commit | [`GroupCommitLayer`] |
//! | Publish events if and only if their transaction commits | [`outbox`] |
//!
//! There is no `unlock`. A lock is released when both its closure and every transaction that ran
//! inside or around it have ended.
//!
//! ```no_run
//! use std::time::Duration;
//! use stocklock::txlock::{Error, LockOptions, LockRequest, Locks, RedisHandle, Transactions};
//!
//! # async fn sell(pool: sqlx::PgPool) -> Result<(), Box<dyn std::error::Error>> {
//! let locks = Locks::redis(RedisHandle::open("redis://127.0.0.1")?, LockOptions::default())?;
//! let transactions = Transactions::new(pool);
//!
//! let request = LockRequest::new(["inventory-deduct-gig"]).wait(Duration::from_secs(1));
//! let sold: Result<(), Error<sqlx::Error>> = locks
//!     .run(request, |_lease| {
//!         transactions.run(|tx| async move {
//!             sqlx::query("UPDATE stock SET available = available - 1 WHERE sku = 'gig'")
//!                 .execute(&mut *tx.connection().await?)
//!                 .await?;
//!             tx.after_commit(async {
//!                 println!("sold");
//!                 Ok(())
//!             });
//!             Ok(())
//!         })
//!     })
//!     .await;
//! # Ok(sold?) }
//! ```
#![warn(missing_docs)]

pub mod backend;
mod error;
mod group;
mod layer;
mod lock;
pub(crate) mod outage;
pub mod outbox;
mod scope;
mod settings;
mod tx;

pub use backend::redis::RedisHandle;
pub use error::{BoxError, ConfigError, Error, LockError, NotApplied};
pub use group::{
    Blame, Group, GroupCommit, GroupCommitLayer, GroupError, GroupOptions, GroupRequest,
    GroupService,
};
pub use layer::{
    Http, InTransaction, LockLayer, LockService, Locked, NoRetry, Retry, TransactionLayer,
    TransactionService,
};
pub use lock::{Lease, LockOptions, LockRequest, LockStats, Locks};
pub use settings::{BackendKind, LockSettings};
#[cfg(feature = "service")]
pub(crate) use tx::session::within;
pub use tx::{Action, Detached, Outcome, Transactions, Tx, TxConnection, TxOptions};

/// Compiles the code in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/toolkit.md")]
struct Manual;
