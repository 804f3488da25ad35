//! All application SQL.

pub mod audit;
mod codec;
mod database;
pub mod events;
mod failure;
pub mod ledger;
pub mod load;
pub mod orders;
pub mod stock;
mod write;

pub use database::{BEGIN_WRITE, Database, Installation, Pool};
pub use failure::Failure;
pub use write::Write;
