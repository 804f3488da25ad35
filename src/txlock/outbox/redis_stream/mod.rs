//! The Redis stream sink.
//!
//! A bookmark beside the stream names its last event, and changes with each append. An append that
//! expects another bookmark is refused, so a retry or a stale relay adds nothing twice, and lost
//! data shows.

use std::time::{Duration, Instant};

use redis::{Cmd, Script};
use uuid::Uuid;

use super::{Batch, Outbox, Progress, Reader, Sink};
use crate::txlock::{BoxError, RedisHandle, outage::backoff};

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
const SCRIPT: &str = concat!(include_str!("memory.lua"), include_str!("append.lua"));

/// The outcome, the text that it is about, and the number of groups.
type Reply = (String, String, u64);

/// A [`Sink`] that adds each event to a Redis stream, as JSON in the field `event`.
///
/// It adds no event twice, and sends again what Redis has lost. It trims only entries that every
/// consumer group has acknowledged; when that leaves no room, events wait in Postgres.
pub struct RedisStream {
    redis: RedisHandle,
    reader: Reader,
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
    /// The stream `stream`, of at most about 1,000,000 entries and 128 MB.
    pub fn new(redis: &RedisHandle, outbox: &Outbox, stream: &str) -> Self {
        Self {
            redis: redis.dedicated().with_timeout(TIMEOUT),
            reader: outbox.reader().clone(),
            script: Script::new(SCRIPT),
            keys: [stream.into(), redis.key_beside(stream, ":bookmarks")],
            entries_max: 1_000_000,
            bytes_max: 128 << 20,
            bookmark: String::new(),
            agreed: None,
            groups_seen: None,
            awaits_groups: false,
            losses: 0,
            refill_at: Instant::now(),
        }
    }

    /// Other limits. The stream also keeps to a quarter of Redis's `maxmemory`.
    #[must_use]
    pub fn with_limits(self, entries_max: u32, bytes_max: u64) -> Self {
        let entries_max = entries_max.into();
        Self {
            entries_max,
            bytes_max,
            ..self
        }
    }

    async fn read_one(&self, after: Option<i64>) -> sqlx::Result<Batch> {
        self.reader.read_from(&*self.reader.pool, after, 1).await
    }

    /// A call of the script, so far without events. `how` is a command and the script's text or hash.
    fn call(&self, how: [&str; 2], expected: &str, new: &str) -> Cmd {
        let mut call = Cmd::new();
        call.arg(&how).arg(2).arg(&self.keys);
        call.arg(self.reader.installation.to_string());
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
    fn refusal(&self, outcome: &str, text: &str) -> BoxError {
        let [stream, bookmarks] = &self.keys;
        match outcome {
            "at" => "the stream has changed under the relay".into(),
            "foreign" => format!(
                "the stream {stream} belongs to another database (urn:uuid:{text}): give this \
                 one's event stream another name, or delete {bookmarks} if that database is gone"
            )
            .into(),
            "memory" => "Redis has used 90% of its maxmemory: events wait in Postgres".into(),
            _ if text.is_empty() => "the stream is full".into(),
            _ => format!("the stream is full: the consumer group {text} is behind").into(),
        }
    }

    /// The position that `bookmark` stands for, unless a replay or a restore has voided it.
    async fn position_of(&self, bookmark: &str, epoch: i64) -> sqlx::Result<Option<i64>> {
        let Some((position, commit_id)) = parse_bookmark(bookmark, epoch) else {
            return Ok(None);
        };
        let batch = self.read_one(Some(position - 1)).await?;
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
    type Error = BoxError;

    async fn check(&mut self, progress: &Progress) -> Result<(), BoxError> {
        // This also loads the script, on the node that has the stream.
        let call = self.call(["EVAL", SCRIPT], "", "");
        let (outcome, bookmark, groups): Reply = call.query_async(&mut self.redis).await?;
        if outcome != "at" {
            return Err(self.refusal(&outcome, &bookmark));
        }
        let (epoch, position) = (progress.get().epoch, progress.position());
        if bookmark != self.bookmark || self.agreed != Some((epoch, position)) {
            let resume = if bookmark.is_empty() {
                // What the stream could not have held any more, every group had read.
                let pruned = self.read_one(None).await?.pruned;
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
        if self.refill_at > Instant::now() {
            return Err(format!(
                "Redis has lost the stream {} times in a row, so the relay pauses: if Redis evicts \
             keys, give it more memory or another maxmemory-policy",
                self.losses
            )
            .into());
        }
        Ok(())
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> Result<(), BoxError> {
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
