//! The event feed as HTTP clients read it: one page, or pages without end.

use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::time::Instant;

use crate::domain::{Code, Problem};
use crate::store::Pool;
use crate::txlock::outage::backoff;
use crate::txlock::outbox::{Batch, Reader, Types};

const PAGE_BYTES: usize = 4 << 20;
/// How far one read goes, and for how long a page is sought, when few events may match.
const SEARCH_EVENTS: i64 = 2_000;
const SEARCH_TIME: Duration = Duration::from_secs(2);
const STREAM_PAGE_EVENTS: usize = 1_000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Feed {
    pub(super) reader: Reader,
    /// For what HTTP clients read.
    pub(super) reads: Pool,
}

#[derive(Default)]
pub struct Page {
    /// Each event's position and JSON.
    pub events: Vec<(i64, String)>,
    pub next: i64,
    pub has_more: bool,
    bytes: usize,
}

impl Page {
    /// Adds the wanted events of `batch`, and returns whether the page is then full.
    fn fill(&mut self, batch: &Batch, types: &Types, limit: usize) -> bool {
        let mut is_full = false;
        self.next = batch.end();
        for event in batch.events_of(types) {
            let json = event.to_json();
            self.bytes += json.len();
            self.events.push((event.position, json));
            if self.events.len() >= limit || self.bytes >= PAGE_BYTES {
                (self.next, is_full) = (event.position, true);
                break;
            }
        }
        self.has_more = self.next < batch.head;
        is_full
    }
}

impl Feed {
    /// Numbers all that has committed, and returns the head.
    pub async fn sequence(&self) -> Result<i64, Problem> {
        // The sequencer logs the cause.
        let unavailable = |_| Code::Unavailable.because("the database cannot number events now");
        self.reader.sequence().await.map_err(unavailable)
    }

    pub(super) async fn query(&self, after: Option<i64>, count: i64) -> sqlx::Result<Batch> {
        self.reader.read_from(&self.reads, after, count).await
    }

    /// Up to `limit` events that follow `after`, or the oldest that are kept.
    pub async fn page(
        &self,
        mut after: Option<i64>,
        types: &Types,
        limit: usize,
    ) -> Result<Page, Problem> {
        let (mut page, started, mut count) = (Page::default(), Instant::now(), limit as i64);
        loop {
            let batch = self.query(after, count).await?;
            check_cursor(batch.after, batch.pruned, batch.head)?;
            if page.fill(&batch, types, limit) || !page.has_more || started.elapsed() > SEARCH_TIME
            {
                return Ok(page);
            }
            (after, count) = (Some(page.next), SEARCH_EVENTS);
        }
    }

    /// The pages that follow `after`, at least one a second while Postgres answers. The stream waits
    /// while Postgres is away, and ends if the cursor turns out to be invalid.
    ///
    /// Only `page` checks a cursor, so pass `is_checked` only for the `next` of a page.
    pub fn follow(
        self,
        after: Option<i64>,
        is_checked: bool,
        types: Types,
    ) -> impl Stream<Item = Page> {
        let start = (self, types, after, is_checked);
        stream::unfold(start, async |(feed, types, after, is_checked)| {
            let page = loop {
                let page = match after {
                    Some(after) if is_checked => feed.next_page(after, &types).await,
                    _ => feed.page(after, &types, STREAM_PAGE_EVENTS).await,
                };
                match page {
                    Err(problem) if problem.code.status() == 503 => {}
                    page => break page.ok()?,
                }
                tokio::time::sleep(backoff(RETRY_PAUSE, RETRY_PAUSE, 1)).await;
            };
            let after = Some(page.next);
            Some((page, (feed, types, after, true)))
        })
    }

    async fn next_page(&self, after: i64, types: &Types) -> Result<Page, Problem> {
        let waited = self.reader.wait(after, types).await;
        let mut page = Page {
            next: waited.position,
            ..Page::default()
        };
        if waited.is_ready {
            let Some(batch) = self.reader.read_from_memory(page.next, SEARCH_EVENTS) else {
                return self.page(Some(page.next), types, STREAM_PAGE_EVENTS).await;
            };
            page.fill(&batch, types, STREAM_PAGE_EVENTS);
        }
        Ok(page)
    }
}

pub fn check_cursor(after: i64, pruned: i64, head: i64) -> Result<(), Problem> {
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
