//! The event feed: the sequencer that numbers commits, and reading by position.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::batch::{Batch, Types};
use super::outage::Outage;
use crate::domain::{Code, Problem};
use crate::store::events::feed as stored;
use crate::store::{Database, Pool};

/// Between rounds of the sequencer, so that its commits do not compete with a buyer's.
const PACE: Duration = Duration::from_millis(15);
/// Other instances wake nobody here. While the feed is quiet, it is checked this often.
const IDLE_POLL: Duration = Duration::from_millis(150);
const QUIET_AFTER: Duration = Duration::from_millis(500);
const READ_BYTES: i64 = 2 << 20;
const PAGE_BYTES: usize = 4 << 20;
/// How far one read goes, and for how long a page is sought, when few events may match.
const SEARCH_EVENTS: i64 = 2_000;
const SEARCH_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Feed {
    pub(super) pool: Pool,
    pub(super) installation: Uuid,
    head: watch::Sender<i64>,
}

pub struct Page {
    /// Each event's position and JSON.
    pub events: Vec<(i64, String)>,
    pub next: i64,
    pub has_more: bool,
}

impl Feed {
    pub(super) fn new(database: &Database) -> Self {
        Self {
            pool: database.events.clone(),
            installation: database.installation.id,
            head: watch::Sender::new(0),
        }
    }

    /// Numbers all that has committed, and returns the head.
    pub async fn sequence(&self) -> sqlx::Result<i64> {
        let head = stored::sequence(&self.pool).await?;
        self.head
            .send_if_modified(|known| std::mem::replace(known, head) != head);
        Ok(head)
    }

    pub(super) async fn keep_sequencing(self, committed: Arc<Notify>) {
        let mut outage = Outage::of("numbering events");
        let (mut head, mut moved_at) = (0, Instant::now());
        loop {
            match outage.watch(self.sequence().await) {
                Some(new) if new != head => (head, moved_at) = (new, Instant::now()),
                Some(_) => {}
                None => sleep(IDLE_POLL).await,
            }
            sleep(PACE).await;
            if moved_at.elapsed() > QUIET_AFTER {
                let _ = timeout(IDLE_POLL, committed.notified()).await;
            }
        }
    }

    /// Waits until there is an event after `position`.
    pub async fn passed(&self, position: i64) {
        let mut head = self.head.subscribe();
        let _ = head.wait_for(|head| *head > position).await;
    }

    pub(super) async fn read(&self, after: Option<i64>, about: i64) -> sqlx::Result<Batch> {
        let slice = stored::read(&self.pool, after, about, READ_BYTES).await?;
        Ok(Batch::new(self.installation, after, slice))
    }

    /// Up to `limit` events that follow `after`, or the oldest that are kept.
    pub async fn page(
        &self,
        mut after: Option<i64>,
        types: &Types,
        limit: usize,
    ) -> Result<Page, Problem> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        let (started, mut about) = (Instant::now(), limit as i64);
        loop {
            let batch = self.read(after, about).await?;
            check_cursor(batch.after, batch.pruned, batch.head)?;
            let (mut next, mut is_full) = (batch.end(), false);
            for event in batch.events().filter(|event| types.admit(event)) {
                let json = event.to_json();
                bytes += json.len();
                events.push((event.position, json));
                if events.len() >= limit || bytes >= PAGE_BYTES {
                    (next, is_full) = (event.position, true);
                    break;
                }
            }
            let has_more = next < batch.head;
            if is_full || !has_more || started.elapsed() > SEARCH_TIME {
                return Ok(Page {
                    events,
                    next,
                    has_more,
                });
            }
            (after, about) = (Some(next), SEARCH_EVENTS);
        }
    }
}

pub(super) fn check_cursor(after: i64, pruned: i64, head: i64) -> Result<(), Problem> {
    if after < pruned {
        return Err(Code::CursorExpired.because(format!(
            "retention has removed events that follow {after}; the oldest cursor is {pruned}"
        )));
    }
    if after > head {
        return Err(Code::InvalidRequest.because(format!(
            "after: the feed ends at {head}, so {after} is from another database, or from before a restore"
        )));
    }
    Ok(())
}
