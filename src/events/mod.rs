//! The outbox relay, its sinks, and the queue consumer.

use std::sync::Arc;

use prometheus_client::registry::Registry;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use utoipa::ToSchema;

use crate::domain::Problem;
use crate::engine::Engine;
use crate::txlock::RedisHandle;

#[derive(clap::Args, Clone)]
#[group(id = "events")]
pub struct Settings {}

pub struct Events {}

#[derive(Serialize, ToSchema)]
#[schema(as = EventsStatus)]
pub struct Status {
    /// The position of the latest event.
    pub feed_head: i64,
}

impl Status {
    pub fn register(&self, _registry: &mut Registry) {}
}

impl Events {
    pub async fn start(
        _settings: &Settings,
        _engine: &Arc<Engine>,
        _redis: Option<RedisHandle>,
        _is_dev: bool,
        _tasks: &TaskTracker,
        _shutdown: &CancellationToken,
    ) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    pub async fn status(&self) -> Result<Status, Problem> {
        Ok(Status { feed_head: 0 })
    }
}
