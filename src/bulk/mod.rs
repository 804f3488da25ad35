//! The stock catalogue as a CSV file, out and in.

mod accidents;
mod cells;
mod columns;
mod export;
mod import;
mod sheet;

pub use export::export;
pub use import::{Options, Report, import};

pub const MOST_BYTES: usize = 32 << 20;
pub const MOST_ROWS: usize = 250_000;
