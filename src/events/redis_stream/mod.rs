//! The Redis stream sink.
//!
//! A bookmark beside the stream names its last event, and changes with each append. An append that
//! expects another bookmark is refused, so a retry or a stale relay adds nothing twice, and lost
//! data shows.

use std::time::{Duration, Instant};

use anyhow::bail;
use redis::{Cmd, Script};
use uuid::Uuid;

use super::Settings;
use super::batch::Batch;
use super::feed::Feed;
use super::relay::{Progress, Sink};
use crate::txlock::RedisHandle;

/// One call of the script, during which Redis serves no lock.
const CALL_EVENTS: usize = 250;
const CALL_BYTES: usize = 256 << 10;
const TIMEOUT: Duration = Duration::from_secs(3);
/// Consumer groups are lost with the data. Their consumers get this long to make them again.
const GROUPS_RETURN_WITHIN: Duration = Duration::from_secs(300);

/// The outcome, the bookmark or the slowest group, and the number of groups.
type Reply = (String, String, u64);

pub struct RedisStream {
    redis: RedisHandle,
    feed: Feed,
    script: Script,
    keys: [String; 2],
    most_entries: i64,
    most_bytes: u64,
    /// As last seen; empty if there is none.
    bookmark: String,
    /// The epoch and position that `bookmark` was found to be right for.
    agreed: Option<(i64, i64)>,
    groups_seen: Option<Instant>,
    awaits_groups: bool,
}

impl RedisStream {
    pub fn new(redis: &RedisHandle, feed: Feed, settings: &Settings) -> Self {
        let stream = &settings.event_stream;
        Self {
            redis: redis.dedicated().with_timeout(TIMEOUT),
            feed,
            script: Script::new(include_str!("append.lua")),
            keys: [stream.clone(), format!("{stream}:bookmarks")],
            most_entries: settings.event_stream_max_entries.into(),
            most_bytes: u64::from(settings.event_stream_max_mb) << 20,
            bookmark: String::new(),
            agreed: None,
            groups_seen: None,
            awaits_groups: false,
        }
    }

    /// A call of the script, so far without events.
    fn call(&self, expected: &str, new: &str) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(self.script.get_hash()).arg(2).arg(&self.keys);
        call.arg(self.feed.installation.to_string());
        call.arg(expected).arg(new);
        call.arg(self.most_entries).arg(self.most_bytes);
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

    /// The position that `bookmark` stands for, unless a replay or a restore has voided it.
    async fn position_of(&self, bookmark: &str, epoch: i64) -> sqlx::Result<Option<i64>> {
        let Some((position, stem)) = parse_bookmark(bookmark, epoch) else {
            return Ok(None);
        };
        let batch = self.feed.read(Some(position - 1), 1).await?;
        let is_same = batch.events().next().is_some_and(|it| it.stem == stem);
        Ok((is_same || position <= batch.pruned).then_some(position))
    }
}

fn parse_bookmark(bookmark: &str, epoch: i64) -> Option<(i64, Uuid)> {
    let (position, stem) = bookmark
        .strip_prefix(&format!("{epoch} "))?
        .split_once(' ')?;
    let position = position.parse().ok().filter(|position| *position > 0)?;
    Some((position, stem.parse().ok()?))
}

impl Sink for RedisStream {
    async fn check(&mut self, progress: &Progress) -> anyhow::Result<()> {
        self.script.load_async(&mut self.redis).await?;
        let (_, bookmark, groups): Reply = self.call("", "").query_async(&mut self.redis).await?;
        let (epoch, position) = (progress.get().epoch, progress.position());
        if bookmark != self.bookmark || self.agreed != Some((epoch, position)) {
            let resume = if bookmark.is_empty() {
                // What the stream could not have held any more, every group had read.
                let pruned = self.feed.read(None, 1).await?.pruned;
                pruned.max(position - self.most_entries - CALL_EVENTS as i64)
            } else {
                let marked = self.position_of(&bookmark, epoch).await?;
                marked.unwrap_or(position)
            };
            if resume < position {
                tracing::warn!(after = resume, "Redis has lost events: sending them again");
                self.awaits_groups = true;
            }
            progress.move_to(resume);
            (self.bookmark, self.agreed) = (bookmark, Some((epoch, resume)));
        }
        self.note_groups(groups);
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
            let new = format!("{epoch} {} {}", last.position, last.stem);
            let mut call = self.call(&expected, &new);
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
                "at" => bail!("the stream has changed under the relay"),
                _ if text.is_empty() => bail!("the stream is full"),
                _ => bail!("the stream is full: the consumer group {text} is behind"),
            }
            progress.move_to(end);
        }
        Ok(())
    }
}
