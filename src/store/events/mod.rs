//! The SQL of the event feed, its sinks and retention. Each statement is its own transaction.

pub mod feed;
pub mod sinks;
