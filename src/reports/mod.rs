//! Lists of orders and the sales report. Both are read from the ledger, so they cost a sale nothing.

pub mod orders;
pub mod rollup;
pub mod sales;
mod summary;
