//! The service's use of the outbox: its feed, sinks and retention.

mod admin;
mod feed;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod retention;
mod settings;
mod status;
mod webhooks;

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use crate::txlock::outbox::Types;
pub use admin::{NewWebhook, Operation, Rotation, Secret, WebhookView, no_such_webhook};
pub use feed::{Feed, Page};
pub use settings::Settings;
pub use status::{SinkStatus, Status};

use self::retention::Retention;
use self::webhooks::Targets;
use crate::domain::{EventType, Problem};
use crate::engine::Engine;
use crate::queue::Monitor;
use crate::store::Pool;
use crate::store::events::sinks;
use crate::txlock::RedisHandle;
use crate::txlock::outbox::{Outbox, OutboxOptions, RedisStream};

impl AsRef<str> for EventType {
    fn as_ref(&self) -> &str {
        self.name()
    }
}

#[derive(Clone)]
pub struct Events {
    pub feed: Feed,
    pub shutdown: CancellationToken,
    tasks: TaskTracker,
    targets: Targets,
    outbox: Outbox,
    /// The outbox's, which the sinks share.
    pool: Pool,
    queues: Vec<Monitor>,
}

impl Events {
    /// Starts the background work, which lasts until `shutdown`. No broker needs to be up.
    pub async fn start(
        settings: &Settings,
        engine: &Engine,
        redis: Option<RedisHandle>,
        queues: Vec<Monitor>,
        is_dev: bool,
        tasks: &TaskTracker,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let options = OutboxOptions {
            retention: Duration::from_secs(settings.event_retention_seconds.into()),
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
            committed: engine.committed.clone(),
        };
        let pool = &engine.database.events;
        let outbox = Outbox::start(pool.clone(), options).await?;
        let events = Self {
            feed: Feed {
                reader: outbox.reader().clone(),
                reads: engine.database.reads.clone(),
            },
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
            targets: Targets::new(&settings.webhook_allow_networks, is_dev)?,
            outbox,
            pool: pool.clone(),
            queues,
        };
        if let Some(redis) = redis.as_ref().filter(|_| !settings.event_stream.is_empty()) {
            let stream = RedisStream::new(redis, &events.outbox, &settings.event_stream);
            let bytes_max = u64::from(settings.event_stream_max_mb) << 20;
            let stream = stream.with_limits(settings.event_stream_max_entries, bytes_max);
            events.outbox.add_sink("redis", stream).await?;
        }
        match settings.rabbitmq_url.as_deref().unwrap_or_default() {
            "" => {}
            #[cfg(feature = "rabbitmq")]
            url => {
                if let Some(sink) = rabbitmq::RabbitSink::new(url, settings)? {
                    events.outbox.add_sink("rabbitmq", sink).await?;
                }
            }
            #[cfg(not(feature = "rabbitmq"))]
            _ => anyhow::bail!("STOCKLOCK_RABBITMQ_URL needs a build with `--features rabbitmq`"),
        }
        events.spawn(webhooks::supervise(events.clone(), settings.clone()));
        events.spawn(Retention::new(pool.clone(), settings).run());
        Ok(events)
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        self.tasks.spawn(shutdown.run_until_cancelled_owned(work));
    }

    pub async fn status(&self) -> Result<Status, Problem> {
        let feed_head = self.feed.sequence().await?;
        // Not on the pool for lists: the status matters most when that is overloaded.
        let _turn = self.feed.reader.slow_query_turn().await;
        let sinks = sinks::overview(&self.pool).await?;
        Ok(Status {
            feed_head,
            sinks: sinks.into_iter().map(Into::into).collect(),
            queues: self.queues.iter().map(Monitor::status).collect(),
        })
    }
}
