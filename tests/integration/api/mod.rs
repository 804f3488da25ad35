//! The REST API, through real instances.

mod audit;
mod batch;
mod choices;
mod contract;
mod counts;
mod csv;
mod holds;
mod idempotency;
mod levels;
mod lists;
mod refunds;
mod rules;
mod sell_out;
mod stock;
