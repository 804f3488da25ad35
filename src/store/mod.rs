//! All application SQL.

pub mod audit;
mod begin;
mod codec;
mod counts;
mod customer_units;
pub mod customers;
mod database;
pub mod events;
mod failure;
pub mod ledger;
pub mod level_checks;
pub mod load;
pub mod orders;
pub mod receipts;
mod shared_query;
pub mod stock;
mod write;

pub use begin::BEGIN_WRITE;
pub use database::{Database, Installation, Pool, Schema, WriteFault, citus};
pub use failure::Failure;
pub use shared_query::SharedQuery;
pub use write::Write;
