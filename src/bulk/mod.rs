//! The stock catalogue as a CSV file, out and in.

mod cells;
mod columns;
mod export;
#[cfg(test)]
mod generated_files;
mod headings;
mod import;
mod layout;
mod options;
mod pass;
mod records;
mod report;
mod sheet;
mod suspect_skus;

pub use cells::guard;
pub use export::export;
pub use import::import;
pub use options::Options;
pub use report::{Report, RowNote};
pub use sheet::encoding;

/// Enough for an export of [`FILE_ROWS_MAX`] SKUs. It must stay below the memory that all HTTP bodies share.
pub const FILE_BYTES_MAX: usize = 80 << 20;
pub const FILE_ROWS_MAX: usize = 250_000;
