//! The REST API, through real instances.

mod audit;
mod batch;
mod contract;
mod csv;
mod holds;
mod idempotency;
mod lists;
mod refunds;
mod rules;
mod sell_out;
mod stock;
