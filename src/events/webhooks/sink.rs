//! The first try of each event. One that fails is set aside with the later events of its subject,
//! and the rest go on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use foldhash::HashSet;
use futures_util::future::{BoxFuture, join_all};
use uuid::Uuid;

use super::client::{Cause, SendError, WebhookClient};
use super::retries::Retries;
use crate::domain::Map;
use crate::store::Pool;
use crate::store::events::webhooks::{self as stored, EventCopy, Undelivered, Webhook};
use crate::txlock::outbox::{Batch, Event, Progress, Sink, Types};

/// Events set aside for one webhook, at which it stops reading the feed.
const FAILURES_MAX: i64 = 100_000;
/// After so many failed events in a row the receiver is the likely cause, so the webhook pauses.
const FAILURES_IN_A_ROW_MAX: usize = 32;
const BATCH_BYTES: usize = 512 << 10;

pub struct WebhookSink {
    id: Uuid,
    pool: Pool,
    client: WebhookClient,
    types: Types,
    retries: Retries,
    failures_in_a_row: AtomicUsize,
    /// The events of an unfinished batch that need no further first try.
    done: HashSet<i64>,
    /// The epoch and the position that this batch follows.
    batch_start: (i64, i64),
}

#[derive(Default)]
struct LaneReport {
    delivered: Vec<i64>,
    undelivered: Vec<Undelivered>,
    stopped_by: Option<SendError>,
}

impl WebhookSink {
    pub fn new(types: Types, retries: Retries) -> Self {
        Self {
            id: retries.id,
            pool: retries.pool.clone(),
            client: retries.client.clone(),
            types,
            retries,
            failures_in_a_row: AtomicUsize::new(0),
            done: HashSet::default(),
            batch_start: (0, 0),
        }
    }

    /// Sends `events` one request after another. No other lane has their subjects.
    async fn run_lane(
        &self,
        hook: &Webhook,
        events: Vec<Event<'_>>,
        set_aside: &Map<String, i64>,
    ) -> LaneReport {
        let (mut report, mut failed) = (LaneReport::default(), HashSet::default());
        let mut events = events.into_iter().peekable();
        while report.stopped_by.is_none() && events.peek().is_some() {
            let (mut outgoing, mut bytes) = (Vec::new(), 0);
            while outgoing.len() < hook.batch_size as usize
                && bytes < BATCH_BYTES
                && let Some(event) = events.next()
            {
                let subject = event.line.subject;
                let is_behind = set_aside
                    .get(subject)
                    .is_some_and(|it| *it <= event.position);
                if is_behind || failed.contains(subject) {
                    report.undelivered.push(waiting(event));
                } else {
                    let json = event.to_json();
                    bytes += json.len();
                    outgoing.push((event, event.id(), json));
                }
            }
            if outgoing.is_empty() {
                break;
            }
            let texts = Vec::from_iter(outgoing.iter().map(|(_, id, json)| (&**id, &**json)));
            let sent = outgoing.iter().map(|(event, ..)| *event);
            let Err(error) = self.client.send(hook, &texts).await else {
                self.failures_in_a_row.store(0, Relaxed);
                report.delivered.extend(sent.map(|event| event.position));
                continue;
            };
            if matches!(error.cause, Cause::Unreachable | Cause::Gone) {
                report.stopped_by = Some(error);
                break;
            }
            for event in sent {
                let mut record = waiting(event);
                if failed.insert(event.line.subject) {
                    record = Undelivered {
                        copy: record.copy,
                        ..self.client.schedule_retry(event.position, 1, &error)
                    };
                }
                report.undelivered.push(record);
            }
            if error.cause == Cause::Overloaded
                && self.failures_in_a_row.fetch_add(outgoing.len(), Relaxed)
                    >= FAILURES_IN_A_ROW_MAX
            {
                report.stopped_by = Some(error);
            }
        }
        report
    }

    async fn run_lanes(
        &self,
        hook: &Webhook,
        events: &[Event<'_>],
    ) -> anyhow::Result<Vec<LaneReport>> {
        let mut set_aside = Map::default();
        let failures = stored::count_failures(&self.pool, self.id).await?;
        ensure!(
            failures < FAILURES_MAX,
            "{FAILURES_MAX} events are set aside: replay or discard some"
        );
        if failures > 0 {
            let subjects = Vec::from_iter(events.iter().map(|event| event.line.subject));
            set_aside = stored::first_failures(&self.pool, self.id, &subjects).await?;
        }
        let requests = events.len().div_ceil(hook.batch_size as usize);
        let count = requests.min(hook.concurrency() as usize);
        let (mut lanes, mut lane_of) = (vec![Vec::new(); count], Map::default());
        for event in events {
            let next_lane = lane_of.len() % count;
            lanes[*lane_of.entry(event.line.subject).or_insert(next_lane)].push(*event);
        }
        let lanes = Vec::from_iter(
            lanes
                .into_iter()
                .map(|it| self.run_lane(hook, it, &set_aside)),
        );
        Ok(join_all(lanes).await)
    }
}

fn waiting(event: Event) -> Undelivered {
    Undelivered {
        position: event.position,
        copy: Some(EventCopy {
            subject: event.line.subject.into(),
            event_id: event.id(),
            event: event.to_json(),
        }),
        ..Undelivered::default()
    }
}

impl Sink for WebhookSink {
    type Error = anyhow::Error;

    const PAUSE_MAX: Duration = Duration::from_secs(30);
    const BATCH_EVENTS: i64 = 1_000;

    fn types(&self) -> Types {
        self.types.clone()
    }

    fn background_work(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.retries.clone().run())
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> anyhow::Result<()> {
        let start = (progress.get().epoch, batch.after);
        if self.batch_start != start {
            (self.done, self.batch_start) = (HashSet::default(), start);
        }
        let is_due = |event: &Event| !self.done.contains(&event.position);
        let events = Vec::from_iter(batch.events_of(&self.types).filter(is_due));
        let (mut undelivered, mut stops) = (Vec::new(), Vec::new());
        if !events.is_empty() {
            // Read each time, so that a new secret signs at once.
            let hook = stored::get(&self.pool, self.id).await?;
            let hook = hook.context("the webhook was deleted")?;
            for report in self.run_lanes(&hook, &events).await? {
                self.done.extend(report.delivered);
                undelivered.extend(report.undelivered);
                stops.extend(report.stopped_by);
            }
        }
        if !undelivered.is_empty() {
            stored::record(&self.pool, self.id, &[], &undelivered).await?;
            self.done.extend(undelivered.iter().map(|it| it.position));
        }
        if events.iter().all(|it| self.done.contains(&it.position)) {
            progress.move_to(batch.end());
        }
        match stops.iter().max_by_key(|error| error.cause == Cause::Gone) {
            None => Ok(()),
            Some(error) => {
                if error.cause == Cause::Gone {
                    tracing::warn!(webhook = %self.id, "disabled a webhook that answered 410");
                    progress.disable();
                }
                bail!("{}", error.reason)
            }
        }
    }
}
