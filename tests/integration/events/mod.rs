//! The feed, the sinks, the queue consumer and retention.

mod feed;
mod postgres;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod receiver;
mod redis_cluster;
mod redis_limits;
mod redis_stream;
mod retention;
mod streaming;
mod support;
mod webhooks;
