//! The lock and the transaction as tower layers.

mod http;
mod lock;
mod transaction;

pub use http::Http;
pub use lock::{LockLayer, LockService, Locked};
pub use transaction::{InTransaction, NoRetry, Retry, TransactionLayer, TransactionService};
