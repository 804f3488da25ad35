//! The event feed: numbering commits, and reading them by position.

mod pages;
mod sequencer;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use uuid::Uuid;

pub use self::pages::Page;
pub(super) use self::pages::check_cursor;
use self::sequencer::Sequencer;
use self::tail::{Tail, Waited};
use super::batch::{Batch, Types};
use super::outage::Outage;
use crate::domain::{Code, Problem};
use crate::store::events::feed as stored;
use crate::store::{Database, Pool};

const READ_BYTES: usize = 2 << 20;
const TAIL_READ_EVENTS: i64 = 4_000;
/// A reader whose filter matches nothing moves its position this often.
const WAIT_MAX: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Feed {
    /// For the sequencer and the relays.
    pub(super) pool: Pool,
    /// For what HTTP clients read.
    pub(super) reads: Pool,
    pub(super) installation: Uuid,
    sequencer: Arc<Sequencer>,
    tail: Arc<Tail>,
    /// Slower queries on `pool` run one at a time, so that they leave the sequencer a connection.
    pub(super) slow_queries: Arc<Semaphore>,
}

impl Feed {
    pub(super) async fn open(database: &Database) -> sqlx::Result<Self> {
        let head = stored::head(&database.events).await?;
        Ok(Self {
            pool: database.events.clone(),
            reads: database.reads.clone(),
            installation: database.installation.id,
            sequencer: Arc::new(Sequencer::new(database.events.clone(), head)),
            tail: Arc::new(Tail::new(head)),
            slow_queries: Arc::new(Semaphore::new(1)),
        })
    }

    pub(super) async fn run(self, committed: Arc<Notify>) {
        tokio::join!(self.sequencer.run(&committed), self.fill_tail());
    }

    /// Numbers all that has committed, and returns the head.
    pub async fn sequence(&self) -> Result<i64, Problem> {
        // The sequencer logs the cause.
        let unavailable = |_| Code::Unavailable.because("the database cannot number events now");
        self.sequencer.round().await.map_err(unavailable)
    }

    async fn fill_tail(&self) {
        let mut outage = Outage::of("reading new events");
        let (mut heads, mut previous) = (self.sequencer.head.subscribe(), 0);
        loop {
            let (head, end) = (*heads.borrow_and_update(), self.tail.end());
            // The head goes back when a failover has lost commits.
            let went_back = head < std::mem::replace(&mut previous, head);
            if went_back || (head > end && !self.tail.has_readers()) {
                self.tail.restart_at(head);
            } else if head <= end {
                let _ = heads.changed().await;
            } else {
                let read = self.query(&self.pool, Some(end), TAIL_READ_EVENTS).await;
                match outage.watch(read) {
                    Some(batch) if batch.pruned > end => self.tail.restart_at(batch.pruned),
                    Some(batch) if batch.end() > end => self.tail.extend(batch),
                    _ => outage.pause(WAIT_MAX).await,
                }
            }
        }
    }

    /// Waits up to a second for an event of `types` that follows `after`.
    pub(super) async fn wait(&self, after: i64, types: &Types) -> Waited {
        self.tail.wait(after, types, WAIT_MAX).await
    }

    /// About `count` events for a relay: from the tail if it has them.
    pub(super) async fn read(&self, after: i64, count: i64) -> sqlx::Result<Batch> {
        if let Some(batch) = self.tail.read(after, count, READ_BYTES) {
            return Ok(batch);
        }
        let _turn = self.slow_queries.acquire().await;
        self.query(&self.pool, Some(after), count).await
    }

    /// About `count` events from Postgres: those that follow `after`, or the oldest that are kept.
    pub(super) async fn query(
        &self,
        pool: &Pool,
        after: Option<i64>,
        count: i64,
    ) -> sqlx::Result<Batch> {
        let slice = stored::read(pool, after, count, READ_BYTES as i64).await?;
        Ok(Batch::new(self.installation, after, slice))
    }
}
