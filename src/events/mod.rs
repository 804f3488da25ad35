//! The outbox relay, its sinks, and the queue consumer.

mod batch;
mod feed;
mod outage;
mod redis_stream;
mod relay;
mod settings;
mod status;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use batch::{Batch, Event, Types};
pub use feed::{Feed, Page};
pub use settings::Settings;
pub use status::{SinkStatus, Status};

use self::redis_stream::RedisStream;
use self::relay::{Relay, Sink};
use crate::domain::Problem;
use crate::engine::Engine;
use crate::store::events::sinks;
use crate::txlock::RedisHandle;

#[derive(Clone)]
pub struct Events {
    pub feed: Feed,
    pub shutdown: CancellationToken,
    tasks: TaskTracker,
}

impl Events {
    /// Starts the background work, which lasts until `shutdown`. No broker needs to be up.
    pub async fn start(
        settings: &Settings,
        engine: &Arc<Engine>,
        redis: Option<RedisHandle>,
        _is_dev: bool,
        tasks: &TaskTracker,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let feed = Feed::new(&engine.database);
        let events = Self {
            feed: feed.clone(),
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
        };
        events.spawn(feed.clone().keep_sequencing(engine.committed.clone()));
        if let Some(redis) = redis.as_ref().filter(|_| !settings.event_stream.is_empty()) {
            let stream = RedisStream::new(redis, feed.clone(), settings);
            events.relay("redis", stream).await?;
        }
        Ok(events)
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        self.tasks.spawn(shutdown.run_until_cancelled_owned(work));
    }

    async fn relay(&self, name: &str, sink: impl Sink + 'static) -> sqlx::Result<()> {
        sinks::register(&self.feed.pool, name).await?;
        let relay = Relay {
            feed: self.feed.clone(),
            name: name.into(),
        };
        self.tasks.spawn(relay.run(sink, self.shutdown.clone()));
        Ok(())
    }

    pub async fn status(&self) -> Result<Status, Problem> {
        let feed_head = self.feed.sequence().await?;
        let sinks = sinks::overview(&self.feed.pool).await?;
        Ok(Status {
            feed_head,
            sinks: sinks.into_iter().map(Into::into).collect(),
        })
    }
}
