//! The Redis stream sink.
//!
//! A bookmark beside the stream names its last event, and changes with each append. An append that
//! expects another bookmark is refused, so a retry or a stale relay adds nothing twice, and lost
//! data shows.

use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use redis::{Cmd, Script};
use uuid::Uuid;

use super::Settings;
use super::batch::Batch;
use super::feed::Feed;
use super::leases::Progress;
use super::outage::backoff;
use super::relay::Sink;
use crate::txlock::RedisHandle;

/// One call of the script, during which Redis serves no lock.
const CALL_EVENTS: usize = 250;
const CALL_BYTES: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(3);
/// Consumer groups are lost with the data. Their consumers get this long to make them again.
const GROUPS_RETURN_WITHIN: Duration = Duration::from_secs(300);

/// The pause before the stream is filled again, from the second loss in a row on.
const REFILL_PAUSE_FIRST: Duration = Duration::from_secs(2);
const REFILL_PAUSE_MAX: Duration = Duration::from_secs(300);
/// A loss after so long without one counts as the first.
const LOSSES_RESET_AFTER: Duration = Duration::from_secs(900);
const SCRIPT: &str = concat!(
    include_str!("../redis_memory.lua"),
    include_str!("append.lua")
);

/// The outcome, the text that it is about, and the number of groups.
type Reply = (String, String, u64);

pub struct RedisStream {
    redis: RedisHandle,
    feed: Feed,
    script: Script,
    keys: [String; 2],
    entries_max: i64,
    bytes_max: u64,
    /// As last seen; empty if there is none.
    bookmark: String,
    /// The epoch and position that `bookmark` was found to be right for.
    agreed: Option<(i64, i64)>,
    groups_seen: Option<Instant>,
    awaits_groups: bool,
    /// How often in a row Redis has lost events, and when they may be sent again.
    losses: usize,
    refill_at: Instant,
}

impl RedisStream {
    pub fn new(redis: &RedisHandle, feed: Feed, settings: &Settings) -> Self {
        let stream = &settings.event_stream;
        Self {
            redis: redis.dedicated().with_timeout(TIMEOUT),
            feed,
            script: Script::new(SCRIPT),
            keys: [stream.clone(), redis.key_beside(stream, ":bookmarks")],
            entries_max: settings.event_stream_max_entries.into(),
            bytes_max: u64::from(settings.event_stream_max_mb) << 20,
            bookmark: String::new(),
            agreed: None,
            groups_seen: None,
            awaits_groups: false,
            losses: 0,
            refill_at: Instant::now(),
        }
    }

    /// A call of the script, so far without events. `how` is a command and the script's text or hash.
    fn call(&self, how: [&str; 2], expected: &str, new: &str) -> Cmd {
        let mut call = Cmd::new();
        call.arg(&how).arg(2).arg(&self.keys);
        call.arg(self.feed.installation.to_string());
        call.arg(expected).arg(new);
        call.arg(self.entries_max).arg(self.bytes_max);
        call.arg(self.awaits_groups);
        call
    }

    fn note_groups(&mut self, groups: u64) {
        if groups > 0 {
            self.groups_seen = Some(Instant::now());
        }
        let is_recent = |seen: Instant| seen.elapsed() < GROUPS_RETURN_WITHIN;
        self.awaits_groups &= groups == 0 && self.groups_seen.is_some_and(is_recent);
    }

    /// A Redis that evicts the stream would otherwise get it again and again, at full speed.
    fn note_loss(&mut self) {
        if self.refill_at.elapsed() > LOSSES_RESET_AFTER {
            self.losses = 0;
        }
        self.refill_at = Instant::now();
        if self.losses > 0 {
            self.refill_at += backoff(REFILL_PAUSE_FIRST, REFILL_PAUSE_MAX, self.losses);
        }
        self.losses += 1;
        self.awaits_groups = true;
    }

    /// Why the script appended nothing.
    fn refusal(&self, outcome: &str, text: &str) -> anyhow::Error {
        match outcome {
            "at" => anyhow!("the stream has changed under the relay"),
            "foreign" => anyhow!(
                "the stream {} belongs to another database (urn:uuid:{text}): set \
                 STOCKLOCK_EVENT_STREAM to another name, or delete {} if that database is gone",
                self.keys[0],
                self.keys[1]
            ),
            "memory" => anyhow!("Redis has used 90% of its maxmemory: events wait in Postgres"),
            _ if text.is_empty() => anyhow!("the stream is full"),
            _ => anyhow!("the stream is full: the consumer group {text} is behind"),
        }
    }

    /// The position that `bookmark` stands for, unless a replay or a restore has voided it.
    async fn position_of(&self, bookmark: &str, epoch: i64) -> sqlx::Result<Option<i64>> {
        let Some((position, commit_id)) = parse_bookmark(bookmark, epoch) else {
            return Ok(None);
        };
        let batch = self
            .feed
            .query(&self.feed.pool, Some(position - 1), 1)
            .await?;
        let is_same = batch
            .events()
            .next()
            .is_some_and(|it| it.commit_id == commit_id);
        Ok((is_same || position <= batch.pruned).then_some(position))
    }
}

fn parse_bookmark(bookmark: &str, epoch: i64) -> Option<(i64, Uuid)> {
    let (position, commit_id) = bookmark
        .strip_prefix(&format!("{epoch} "))?
        .split_once(' ')?;
    let position = position.parse().ok().filter(|position| *position > 0)?;
    Some((position, commit_id.parse().ok()?))
}

impl Sink for RedisStream {
    async fn check(&mut self, progress: &Progress) -> anyhow::Result<()> {
        // This also loads the script, on the node that has the stream.
        let call = self.call(["EVAL", SCRIPT], "", "");
        let (outcome, bookmark, groups): Reply = call.query_async(&mut self.redis).await?;
        ensure!(outcome == "at", self.refusal(&outcome, &bookmark));
        let (epoch, position) = (progress.get().epoch, progress.position());
        if bookmark != self.bookmark || self.agreed != Some((epoch, position)) {
            let resume = if bookmark.is_empty() {
                // What the stream could not have held any more, every group had read.
                let pruned = self.feed.query(&self.feed.pool, None, 1).await?.pruned;
                pruned.max(position - self.entries_max - CALL_EVENTS as i64)
            } else {
                let marked = self.position_of(&bookmark, epoch).await?;
                marked.unwrap_or(position)
            };
            if resume < position {
                tracing::warn!(after = resume, "Redis has lost events: sending them again");
                self.note_loss();
            }
            progress.move_to(resume);
            (self.bookmark, self.agreed) = (bookmark, Some((epoch, resume)));
        }
        self.note_groups(groups);
        ensure!(
            self.refill_at <= Instant::now(),
            "Redis has lost the stream {} times in a row, so the relay pauses: if Redis evicts \
             keys, give it more memory or another maxmemory-policy",
            self.losses
        );
        Ok(())
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> anyhow::Result<()> {
        let epoch = progress.get().epoch;
        let (mut calls, mut ends) = (redis::pipe(), Vec::new());
        let (mut expected, mut json) = (self.bookmark.clone(), String::new());
        let (mut events, mut part) = (batch.events(), Vec::with_capacity(CALL_EVENTS));
        loop {
            let mut bytes = 0;
            while part.len() < CALL_EVENTS
                && bytes < CALL_BYTES
                && let Some(event) = events.next()
            {
                bytes += event.line.data.len();
                part.push(event);
            }
            let Some(last) = part.last() else { break };
            let new = format!("{epoch} {} {}", last.position, last.commit_id);
            let mut call = self.call(["EVALSHA", self.script.get_hash()], &expected, &new);
            ends.push(last.position);
            for event in part.drain(..) {
                json.clear();
                event.write(&mut json);
                call.arg(json.as_bytes());
            }
            calls.add_command(call);
            expected = new;
        }

        let replies: Vec<Reply> = calls.query_async(&mut self.redis).await?;
        for ((outcome, text, groups), end) in replies.into_iter().zip(ends) {
            self.note_groups(groups);
            match outcome.as_str() {
                "appended" => (self.bookmark, self.agreed) = (text, Some((epoch, end))),
                _ if progress.position() > batch.after => break,
                _ => return Err(self.refusal(&outcome, &text)),
            }
            progress.move_to(end);
        }
        Ok(())
    }
}
