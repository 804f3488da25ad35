//! The feed, the sinks, the queue consumer and retention.

mod feed;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod receiver;
mod redis_stream;
mod retention;
mod support;
mod webhooks;
