//! The first try of each event. One that fails is set aside with the later events of its subject,
//! and the rest go on.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use foldhash::HashSet;
use foldhash::fast::FixedState;
use futures_util::future::{BoxFuture, join_all};
use uuid::Uuid;

use super::courier::{Courier, Fault, Miss};
use super::{PARALLEL_REQUESTS, retries};
use crate::domain::Map;
use crate::events::batch::{Batch, Event, Types};
use crate::events::relay::{Progress, Sink};
use crate::store::Pool;
use crate::store::events::webhooks::{self as stored, EventCopy, Undelivered, Webhook};

/// Events set aside for one webhook, at which it stops reading the feed.
const MOST_FAILURES: i64 = 100_000;
/// So many events failing in a row blame the receiver, and the whole webhook backs off.
const STRUGGLING_STREAK: usize = 32;
const BATCH_BYTES: usize = 512 << 10;

pub struct WebhookSink {
    id: Uuid,
    pool: Pool,
    courier: Courier,
    streak: AtomicUsize,
    /// What is done of an unfinished batch, and the epoch and position that the batch follows.
    done: (HashSet<i64>, (i64, i64)),
}

#[derive(Default)]
struct LaneReport {
    delivered: Vec<i64>,
    undelivered: Vec<Undelivered>,
    stopped_by: Option<Miss>,
}

impl WebhookSink {
    pub fn new(id: Uuid, pool: Pool, courier: Courier) -> Self {
        Self {
            id,
            pool,
            courier,
            streak: AtomicUsize::new(0),
            done: Default::default(),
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
            let (mut parcel, mut bytes) = (Vec::new(), 0);
            while parcel.len() < hook.batch_size as usize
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
                    parcel.push((event, event.id(), json));
                }
            }
            if parcel.is_empty() {
                break;
            }
            let texts = Vec::from_iter(parcel.iter().map(|(_, id, json)| (&**id, &**json)));
            let sent = parcel.iter().map(|(event, ..)| *event);
            let Err(miss) = self.courier.send(hook, &texts).await else {
                self.streak.store(0, Relaxed);
                report.delivered.extend(sent.map(|event| event.position));
                continue;
            };
            if matches!(miss.fault, Fault::Unreachable | Fault::Gone) {
                report.stopped_by = Some(miss);
                break;
            }
            for event in sent {
                let mut record = waiting(event);
                if failed.insert(event.line.subject) {
                    record = Undelivered {
                        copy: record.copy,
                        ..self.courier.after_miss(event.position, 1, &miss)
                    };
                }
                report.undelivered.push(record);
            }
            if miss.fault == Fault::Struggling
                && self.streak.fetch_add(parcel.len(), Relaxed) >= STRUGGLING_STREAK
            {
                report.stopped_by = Some(miss);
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
            failures < MOST_FAILURES,
            "{MOST_FAILURES} events are set aside: replay or discard some"
        );
        if failures > 0 {
            let subjects = Vec::from_iter(events.iter().map(|event| event.line.subject));
            set_aside = stored::first_failures(&self.pool, self.id, &subjects).await?;
        }
        let count = if hook.batch_size == 1 {
            PARALLEL_REQUESTS
        } else {
            1
        };
        let mut lanes = vec![Vec::new(); count];
        for event in events {
            let hash = FixedState::default().hash_one(event.line.subject);
            lanes[hash as usize % count].push(*event);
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
    const LONGEST_PAUSE: Duration = Duration::from_secs(30);
    const BATCH_EVENTS: i64 = 1_000;

    fn alongside(&self) -> BoxFuture<'static, ()> {
        Box::pin(retries::run(
            self.id,
            self.pool.clone(),
            self.courier.clone(),
        ))
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> anyhow::Result<()> {
        let hook = stored::get(&self.pool, self.id).await?;
        let hook = hook.context("the webhook was deleted")?;
        let (types, start) = (Types::new(&hook.types), (progress.get().epoch, batch.after));
        if self.done.1 != start {
            self.done = (HashSet::default(), start);
        }
        let is_due = |event: &Event| types.admit(event) && !self.done.0.contains(&event.position);
        let events = Vec::from_iter(batch.events().filter(is_due));
        let (mut undelivered, mut stops) = (Vec::new(), Vec::new());
        if !events.is_empty() {
            for report in self.run_lanes(&hook, &events).await? {
                self.done.0.extend(report.delivered);
                undelivered.extend(report.undelivered);
                stops.extend(report.stopped_by);
            }
        }
        if !undelivered.is_empty() {
            stored::record(&self.pool, self.id, &[], &undelivered).await?;
            self.done.0.extend(undelivered.iter().map(|it| it.position));
        }
        if events.iter().all(|it| self.done.0.contains(&it.position)) {
            progress.move_to(batch.end());
        }
        match stops.iter().max_by_key(|miss| miss.fault == Fault::Gone) {
            None => Ok(()),
            Some(miss) => {
                if miss.fault == Fault::Gone {
                    tracing::warn!(webhook = %self.id, "disabled a webhook that answered 410");
                    progress.disable();
                }
                bail!("{}", miss.reason)
            }
        }
    }
}
