//! RabbitMQ, as a sink and as a source of commands.

mod publisher;
mod queue;
mod sink;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use lapin::types::ShortString;
use lapin::uri::AMQPUri;

use self::queue::RabbitQueue;
use self::sink::RabbitSink;
use super::{Events, Settings, Types};
use crate::domain::EventType;
use crate::engine::Engine;

pub async fn start(
    url: &str,
    settings: &Settings,
    events: &mut Events,
    engine: &Arc<Engine>,
) -> anyhow::Result<()> {
    // The parser's message could quote the password.
    let invalid = |_| anyhow!("STOCKLOCK_RABBITMQ_URL must be like amqp://user:password@host/%2f");
    let uri: AMQPUri = url.parse().map_err(invalid)?;
    if !settings.rabbitmq_exchange.is_empty() {
        let exchange = name(&settings.rabbitmq_exchange).context("STOCKLOCK_RABBITMQ_EXCHANGE")?;
        let types = settings.rabbitmq_types.iter().filter(|it| !it.is_empty());
        let types: Result<Vec<EventType>, _> = types
            .map(|it| serde_json::from_value(it.trim().into()))
            .collect();
        let types = Types::new(&types.context("STOCKLOCK_RABBITMQ_TYPES")?);
        let sink = RabbitSink::new(uri.clone(), exchange, types);
        events.outbox.add_sink("rabbitmq", sink).await?;
    }
    if !settings.rabbitmq_queue.is_empty() {
        let queue = RabbitQueue::new(uri, settings).context("STOCKLOCK_RABBITMQ_QUEUE")?;
        events.add_queue(queue, engine, settings);
    }
    Ok(())
}

fn name(text: &str) -> anyhow::Result<ShortString> {
    Ok(ShortString::try_new(text)?)
}
