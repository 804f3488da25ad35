//! The inbound queue: order commands from a Redis stream or from RabbitMQ.

mod command;
mod consumer;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod redis;
mod settings;
mod status;

use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::{FutureExt, future::BoxFuture};

pub use self::settings::Settings;
pub use self::status::{Monitor, QueueState, QueueStatus};

use self::consumer::{Consumer, Queue};
use self::redis::RedisQueue;
use crate::engine::Engine;
use crate::txlock::RedisHandle;

/// For each queue that is set up, its monitor and the endless work of its consumer.
pub fn consumers(
    settings: &Settings,
    engine: &Arc<Engine>,
    redis: Option<&RedisHandle>,
    rabbitmq_url: Option<&str>,
) -> anyhow::Result<Vec<(Monitor, BoxFuture<'static, ()>)>> {
    let mut consumers = Vec::new();
    if !settings.queue_stream.is_empty() {
        let redis = redis.context("STOCKLOCK_QUEUE_STREAM needs REDIS_URL")?;
        consumers.push(consume(RedisQueue::new(redis, settings), engine, settings));
    }
    match rabbitmq_url.unwrap_or_default() {
        _ if settings.rabbitmq_queue.is_empty() => {}
        "" => bail!("STOCKLOCK_RABBITMQ_QUEUE needs STOCKLOCK_RABBITMQ_URL"),
        #[cfg(feature = "rabbitmq")]
        url => {
            let queue = rabbitmq::RabbitQueue::new(crate::rabbitmq::parse_url(url)?, settings);
            let queue = queue.context("STOCKLOCK_RABBITMQ_QUEUE")?;
            consumers.push(consume(queue, engine, settings));
        }
        #[cfg(not(feature = "rabbitmq"))]
        _ => bail!("STOCKLOCK_RABBITMQ_QUEUE needs a build with `--features rabbitmq`"),
    }
    Ok(consumers)
}

fn consume<Q: Queue + 'static>(
    queue: Q,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> (Monitor, BoxFuture<'static, ()>) {
    let monitor = Monitor::new(Q::NAME);
    let consumer = Consumer::new(engine, settings, monitor.clone());
    (monitor, consumer.run(queue).boxed())
}
