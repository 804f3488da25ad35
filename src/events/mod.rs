//! The outbox relay, its sinks, and the queue consumer.

mod admin;
mod batch;
mod feed;
mod leases;
mod outage;
mod queue;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
mod redis_stream;
mod relay;
mod retention;
mod settings;
mod status;
mod webhooks;

use std::sync::Arc;

use anyhow::{Context, bail};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use admin::{NewWebhook, Operation, Rotation, Secret, WebhookView, no_such_webhook};
pub use batch::Types;
pub use feed::{Feed, Page};
pub use settings::Settings;
pub use status::{SinkStatus, Status};

use self::leases::Leases;
use self::queue::{Consumer, Monitor, Queue, RedisQueue};
use self::redis_stream::RedisStream;
use self::relay::{Relay, Sink};
use self::retention::Retention;
use self::webhooks::Targets;
use crate::domain::Problem;
use crate::engine::Engine;
use crate::store::events::sinks;
use crate::txlock::RedisHandle;

#[derive(Clone)]
pub struct Events {
    pub feed: Feed,
    pub shutdown: CancellationToken,
    tasks: TaskTracker,
    targets: Targets,
    leases: Leases,
    queues: Vec<Monitor>,
}

impl Events {
    /// Starts the background work, which lasts until `shutdown`. No broker needs to be up.
    pub async fn start(
        settings: &Settings,
        engine: &Arc<Engine>,
        redis: Option<RedisHandle>,
        is_dev: bool,
        tasks: &TaskTracker,
        shutdown: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let feed = Feed::open(&engine.database).await?;
        let (leases, renewer) = Leases::new(feed.pool.clone(), shutdown.clone());
        tasks.spawn(renewer);
        let mut events = Self {
            feed: feed.clone(),
            shutdown: shutdown.clone(),
            tasks: tasks.clone(),
            targets: Targets::new(&settings.webhook_allow_networks, is_dev)?,
            leases,
            queues: Vec::new(),
        };
        events.spawn(feed.clone().run(engine.committed.clone()));
        if let Some(redis) = redis.as_ref().filter(|_| !settings.event_stream.is_empty()) {
            let stream = RedisStream::new(redis, feed.clone(), settings);
            events.add_sink("redis", stream).await?;
        }
        if !settings.queue_stream.is_empty() {
            let redis = redis.context("STOCKLOCK_QUEUE_STREAM needs REDIS_URL")?;
            if settings.queue_stream == settings.event_stream {
                bail!("STOCKLOCK_QUEUE_STREAM must differ from STOCKLOCK_EVENT_STREAM");
            }
            events.add_queue(RedisQueue::new(&redis, settings), engine, settings);
        }
        match settings.rabbitmq_url.as_deref().unwrap_or_default() {
            "" if settings.rabbitmq_queue.is_empty() => {}
            "" => bail!("STOCKLOCK_RABBITMQ_QUEUE needs STOCKLOCK_RABBITMQ_URL"),
            #[cfg(feature = "rabbitmq")]
            url => rabbitmq::start(url, settings, &mut events, engine).await?,
            #[cfg(not(feature = "rabbitmq"))]
            _ => bail!("STOCKLOCK_RABBITMQ_URL needs a build with `--features rabbitmq`"),
        }
        events.spawn(webhooks::supervise(events.clone(), settings.clone()));
        events.spawn(Retention::new(feed.pool, settings).run());
        Ok(events)
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        self.tasks.spawn(shutdown.run_until_cancelled_owned(work));
    }

    async fn add_sink(&self, name: &str, sink: impl Sink + 'static) -> sqlx::Result<()> {
        sinks::register(&self.feed.pool, name).await?;
        self.relay(name.into(), sink, self.shutdown.clone());
        Ok(())
    }

    fn relay(&self, name: String, sink: impl Sink + 'static, stop: CancellationToken) {
        let (feed, leases) = (self.feed.clone(), self.leases.clone());
        self.tasks
            .spawn(Relay { feed, leases, name }.run(sink, stop));
    }

    fn add_queue<Q: Queue + 'static>(
        &mut self,
        queue: Q,
        engine: &Arc<Engine>,
        settings: &Settings,
    ) {
        let monitor = Monitor::new(Q::NAME);
        self.spawn(Consumer::new(engine, settings, monitor.clone()).run(queue));
        self.queues.push(monitor);
    }

    pub async fn status(&self) -> Result<Status, Problem> {
        let feed_head = self.feed.sequence().await?;
        // Not on the pool for lists: the status matters most when that is overloaded.
        let _turn = self.feed.slow_queries.acquire().await;
        let sinks = sinks::overview(&self.feed.pool).await?;
        Ok(Status {
            feed_head,
            sinks: sinks.into_iter().map(Into::into).collect(),
            queues: self.queues.iter().map(Monitor::status).collect(),
        })
    }
}
