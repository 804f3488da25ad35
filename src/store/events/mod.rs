//! The SQL of the event feed, its sinks and retention. Each statement is its own transaction.

pub mod changes;
pub mod feed;
pub mod retention;
pub mod sinks;
pub mod webhooks;
