//! The feed, the sinks, the queue consumer and retention.

mod feed;
mod redis_stream;
mod support;
