//! Reading events by position: from the tail in memory, or from Postgres.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, Notify, watch};
use uuid::Uuid;

use super::batch::{Batch, Types};
use super::connections::Connections;
use super::sequencer::Sequencer;
use super::sql::{self, ServerStart};
use super::tail::{Tail, Waited};
use crate::txlock::outage::Outage;

const READ_BYTES: usize = 2 << 20;
const TAIL_READ_EVENTS: i64 = 4_000;
/// A reader whose filter matches nothing moves its position this often.
const WAIT_MAX: Duration = Duration::from_secs(1);

/// Reads an outbox. New events are fetched once, for all readers and sinks in this process.
///
/// A read gives whole commits: about `count` events or 2 MB.
#[derive(Clone)]
pub struct Reader {
    pub(super) pool: Arc<dyn Connections>,
    pub(super) installation: Uuid,
    sequencer: Arc<Sequencer>,
    tail: Arc<Tail>,
    /// The server whose events the tail has.
    pub(super) server: watch::Sender<ServerStart>,
    slow_queries: Arc<Mutex<()>>,
}

impl Reader {
    pub(super) async fn open(pool: Arc<dyn Connections>) -> sqlx::Result<Self> {
        let (installation, head) = sql::installation_and_head(&*pool).await?;
        Ok(Self {
            installation,
            sequencer: Arc::new(Sequencer::new(pool.clone(), head)),
            tail: Arc::new(Tail::new(head.position)),
            server: watch::Sender::new(head.server),
            slow_queries: Arc::default(),
            pool,
        })
    }

    pub(super) async fn run(&self, committed: &Notify) {
        tokio::join!(self.sequencer.run(committed), self.fill_tail());
    }

    /// Numbers all that has committed, and returns the position of the latest event.
    pub async fn sequence(&self) -> Result<i64, Arc<sqlx::Error>> {
        self.sequencer.round().await
    }

    /// Waits up to a second for an event of `types` that follows `after`.
    pub async fn wait(&self, after: i64, types: &Types) -> Waited {
        self.tail.wait(after, types, WAIT_MAX).await
    }

    /// The events that follow `after`: from memory if they are there.
    pub async fn read(&self, after: i64, count: i64) -> sqlx::Result<Batch> {
        if let Some(batch) = self.read_from_memory(after, count) {
            return Ok(batch);
        }
        let _turn = self.slow_query_turn().await;
        self.read_from(&*self.pool, Some(after), count).await
    }

    /// The events that follow `after`, if the first of them is in memory.
    pub fn read_from_memory(&self, after: i64, count: i64) -> Option<Batch> {
        self.tail.read(after, count, READ_BYTES)
    }

    /// The events that follow `after`, or the oldest that are kept, from Postgres through `pool`.
    pub async fn read_from(
        &self,
        pool: &dyn Connections,
        after: Option<i64>,
        count: i64,
    ) -> sqlx::Result<Batch> {
        let slice = sql::read(pool, after, count, READ_BYTES as i64).await?;
        Ok(Batch::new(self.installation, after, slice))
    }

    /// Slow queries on the outbox's pool take turns, so that they leave the sequencer a connection.
    pub async fn slow_query_turn(&self) -> MutexGuard<'_, ()> {
        self.slow_queries.lock().await
    }

    async fn fill_tail(&self) {
        let mut outage = Outage::of("reading new events");
        let mut heads = self.sequencer.head.subscribe();
        loop {
            let sql::Head {
                position: head,
                server,
            } = *heads.borrow_and_update();
            let end = self.tail.end();
            // A failover may have lost commits, whose positions other events then get.
            let is_new_server =
                (self.server).send_if_modified(|it| std::mem::replace(it, server) != server);
            if is_new_server || (head > end && !self.tail.has_readers()) {
                self.tail.restart_at(head);
            } else if head <= end {
                let _ = heads.changed().await;
            } else {
                let read = self.read_from(&*self.pool, Some(end), TAIL_READ_EVENTS);
                match outage.watch(read.await) {
                    Some(batch) if batch.pruned > end => self.tail.restart_at(batch.pruned),
                    Some(batch) if batch.end() > end => self.tail.extend(batch),
                    _ => outage.pause(WAIT_MAX).await,
                }
            }
        }
    }
}
