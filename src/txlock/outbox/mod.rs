//! A transactional outbox: events that exist if and only if their transaction committed.
//!
//! 1. Run [`SCHEMA`] once, in a migration.
//! 2. [`Outbox::append`] events inside a [`Tx`].
//! 3. After the commit they get positions: 1, 2, 3 and so on, with no gap.
//! 4. A relay hands them to each [`Sink`], in order and at least once, also after a crash.
//!
//! ```no_run
//! use stocklock::txlock::outbox::{NewEvents, Outbox, OutboxOptions, RedisStream};
//! use stocklock::txlock::{BoxError, RedisHandle, Transactions};
//!
//! # async fn example(pool: sqlx::PgPool, redis: RedisHandle) -> Result<(), BoxError> {
//! let outbox = Outbox::start(pool.clone(), OutboxOptions::default()).await?;
//! outbox.add_sink("redis", RedisStream::new(&redis, &outbox, "shop:events")).await?;
//!
//! let mut events = NewEvents::default();
//! events.push("invoice.paid", "invoice-7", &serde_json::json!({"amount": 250}))?;
//! let work = async |tx| outbox.append(&tx, &events).await;
//! Transactions::new(pool).run(work).await?;
//! # Ok(()) }
//! ```

mod append;
mod batch;
mod connections;
mod leases;
mod read;
mod redis_stream;
mod relay;
mod sequencer;
mod sql;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use append::{EventLine, NewEvents};
pub use batch::{Batch, Event, Types};
pub use connections::{Connections, Statement};
pub use leases::Progress;
pub use read::Reader;
pub use redis_stream::RedisStream;
pub use relay::Sink;
pub use sql::SinkRecord;
pub use tail::Waited;

use super::{Tx, outage::Outage};
use leases::Leases;
use relay::Relay;

/// The SQL that makes the outbox's tables and functions in the connection's schema.
pub const SCHEMA: &str = include_str!("schema.sql");

const PRUNE_PAUSE: Duration = Duration::from_millis(25);
const PRUNE_REST_MAX: Duration = Duration::from_secs(30);

/// How an [`Outbox`] behaves.
#[derive(Clone, Debug)]
pub struct OutboxOptions {
    /// How long an event stays after its commit. It also stays until every sink has it. Default 7 days.
    pub retention: Duration,
    /// Ends the background work, and frees this process's sinks for others at once.
    pub shutdown: CancellationToken,
    /// Gets the background tasks, so that a shutdown can wait for them.
    pub tasks: TaskTracker,
    /// Notify it after a commit whose events did not go through [`Outbox::append`]. Otherwise
    /// they are found up to 150 ms later.
    pub committed: Arc<Notify>,
}

impl Default for OutboxOptions {
    fn default() -> Self {
        Self {
            retention: Duration::from_secs(7 * 24 * 60 * 60),
            shutdown: CancellationToken::new(),
            tasks: TaskTracker::new(),
            committed: Arc::default(),
        }
    }
}

/// Appends, numbers, relays and prunes events. Cheap to clone. Any number of processes may each
/// have one on the same tables.
#[derive(Clone)]
pub struct Outbox {
    reader: Reader,
    leases: Leases,
    options: OutboxOptions,
}

impl Outbox {
    /// Starts the background work, which uses up to four connections at once.
    pub async fn start(pool: impl Connections, options: OutboxOptions) -> sqlx::Result<Self> {
        let reader = Reader::open(Arc::new(pool)).await?;
        let (leases, renewer) = Leases::new(
            reader.pool.clone(),
            reader.server.subscribe(),
            options.shutdown.clone(),
        );
        options.tasks.spawn(renewer);
        let outbox = Self {
            reader,
            leases,
            options,
        };
        let this = outbox.clone();
        let work =
            async move { tokio::join!(this.reader.run(&this.options.committed), this.prune()) };
        let OutboxOptions {
            tasks, shutdown, ..
        } = &outbox.options;
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(work));
        Ok(outbox)
    }

    /// Stores `events` in one statement. Call it after the writes that they are about: the events
    /// of one row then keep the order of its changes.
    pub async fn append(&self, tx: &Tx, events: &NewEvents<'_>) -> sqlx::Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let mut sql = sqlx::QueryBuilder::default();
        events.push_insert(&mut sql, chrono::Utc::now());
        sql.build().execute(&mut *tx.connection().await?).await?;
        let committed = self.options.committed.clone();
        tx.after_commit(async move {
            committed.notify_one();
            Ok(())
        });
        Ok(())
    }

    /// Relays events to `sink` until shutdown. Of all processes that add `name`, one at a time
    /// does so. A new name starts with the oldest event that is kept.
    pub async fn add_sink(&self, name: &str, sink: impl Sink) -> sqlx::Result<()> {
        sql::register(&*self.reader.pool, name).await?;
        self.relay(name, sink, self.options.shutdown.clone());
        Ok(())
    }

    /// Like [`add_sink`](Self::add_sink), for a sink whose row in `sinks` you make yourself, and
    /// only until `stop`.
    pub fn relay(&self, name: &str, sink: impl Sink, stop: CancellationToken) {
        let relay = Relay {
            reader: self.reader.clone(),
            leases: self.leases.clone(),
            name: name.into(),
        };
        self.options.tasks.spawn(relay.run(sink, stop));
    }

    /// Reads events by position, for consumers that keep their own.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    async fn prune(&self) {
        let (mut outage, keep) = (Outage::of("pruning events"), self.options.retention);
        let rest = (keep / 4).clamp(PRUNE_PAUSE, PRUNE_REST_MAX);
        loop {
            let has_more = outage.watch(sql::prune(&*self.reader.pool, keep).await);
            sleep(if has_more == Some(true) {
                PRUNE_PAUSE
            } else {
                rest
            })
            .await;
        }
    }
}

impl std::fmt::Debug for Outbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outbox").finish_non_exhaustive()
    }
}
