//! Commands from a Redis stream, through a consumer group.

use std::time::Duration;

use redis::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{BATCH, Message, Outcome, Queue, Session};
use crate::events::Settings;
use crate::txlock::RedisHandle;

/// Also every instance's consumer name: messages are taken over by age, not by owner.
const GROUP: &str = "stocklock";
const ABANDONED_AFTER_MS: u64 = 5_000;
const WAIT_MS: u64 = 1_000;
const TIMEOUT: Duration = Duration::from_secs(5);
/// One call of the script, during which Redis serves no lock.
const CALL_COMMANDS: usize = 200;

#[derive(Clone)]
pub struct RedisQueue {
    reads: RedisHandle,
    writes: RedisHandle,
    stream: String,
    most_results: u32,
}

pub struct RedisSession {
    queue: RedisQueue,
    /// When and from which id to look for abandoned messages.
    next_sweep: Mutex<(Instant, String)>,
}

impl RedisQueue {
    pub fn new(redis: &RedisHandle, settings: &Settings) -> Self {
        let connection = || redis.dedicated().with_timeout(TIMEOUT);
        Self {
            reads: connection(),
            writes: connection(),
            stream: settings.queue_stream.clone(),
            most_results: settings.queue_max_results,
        }
    }
}

impl Queue for RedisQueue {
    const NAME: &str = "Redis";
    type Session = RedisSession;

    async fn open(&self) -> anyhow::Result<RedisSession> {
        let mut create = redis::cmd("XGROUP");
        create.arg(&["CREATE", &self.stream, GROUP, "0", "MKSTREAM"]);
        match create.exec_async(&mut self.writes.clone()).await {
            Err(error) if error.code() != Some("BUSYGROUP") => Err(error.into()),
            _ => Ok(RedisSession {
                queue: self.clone(),
                next_sweep: Mutex::new((Instant::now(), "0-0".into())),
            }),
        }
    }
}

impl RedisSession {
    async fn take_over(&self) -> anyhow::Result<Value> {
        let (due, from) = &mut *self.next_sweep.lock().await;
        if Instant::now() < *due {
            return Ok(Value::Nil);
        }
        let mut claim = redis::cmd("XAUTOCLAIM");
        claim.arg(&[&self.queue.stream, GROUP, GROUP]);
        claim
            .arg(ABANDONED_AFTER_MS)
            .arg(&*from)
            .arg("COUNT")
            .arg(CALL_COMMANDS);
        let mut reply = parts(claim.query_async(&mut self.queue.reads.clone()).await?);
        *from = redis::from_redis_value(reply.next().unwrap_or(Value::Nil))?;
        if from == "0-0" {
            *due = Instant::now() + Duration::from_millis(WAIT_MS);
        }
        Ok(reply.next().unwrap_or(Value::Nil))
    }

    async fn read_new(&self) -> anyhow::Result<Value> {
        let mut read = redis::cmd("XREADGROUP");
        read.arg(&["GROUP", GROUP, GROUP, "COUNT"]).arg(BATCH);
        read.arg("BLOCK")
            .arg(WAIT_MS)
            .arg(&["STREAMS", &self.queue.stream, ">"]);
        let entries = match read.query_async(&mut self.queue.reads.clone()).await? {
            Value::Map(mut streams) => streams.pop().map(|(_, entries)| entries),
            streams => parts(streams).flat_map(parts).nth(1),
        };
        Ok(entries.unwrap_or(Value::Nil))
    }
}

fn parts(value: Value) -> std::vec::IntoIter<Value> {
    match value {
        Value::Array(parts) => parts.into_iter(),
        _ => Vec::new().into_iter(),
    }
}

fn bytes(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::BulkString(bytes) => Some(bytes),
        _ => None,
    }
}

/// The body is the field `command`, or else the first field, so that no dead letter is empty.
/// The library's stream types would fail a whole reply over one field name that is not UTF-8.
fn message(entry: Value) -> Option<Message<Vec<u8>>> {
    let mut entry = parts(entry);
    let tag = bytes(entry.next()?)?;
    let (mut fields, mut body) = (entry.flat_map(parts).filter_map(bytes), None);
    while let (Some(name), Some(value)) = (fields.next(), fields.next()) {
        if body.is_none() || name == b"command" {
            body = Some(value);
        }
    }
    let body = body.unwrap_or_default();
    Some(Message { tag, body })
}

impl Session for RedisSession {
    type Tag = Vec<u8>;

    async fn receive(&self) -> anyhow::Result<Vec<Message<Vec<u8>>>> {
        loop {
            let mut entries = parts(self.take_over().await?);
            if entries.len() == 0 {
                entries = parts(self.read_new().await?);
            }
            let messages = Vec::from_iter(entries.filter_map(message));
            if !messages.is_empty() {
                return Ok(messages);
            }
        }
    }

    async fn settle(&self, outcomes: Vec<Outcome<Vec<u8>>>) -> anyhow::Result<()> {
        let (stream, mut calls) = (&self.queue.stream, redis::pipe());
        let keys = ["", ":results", ":dead"].map(|suffix| format!("{stream}{suffix}"));
        for outcomes in outcomes.chunks(CALL_COMMANDS) {
            calls
                .cmd("EVAL")
                .arg(include_str!("settle.lua"))
                .arg(3)
                .arg(&keys);
            calls.arg(GROUP).arg(self.queue.most_results);
            for outcome in outcomes {
                calls.arg(&outcome.message.tag).arg(&outcome.result);
                match &outcome.dead_because {
                    Some(reason) => calls.arg(reason).arg(&outcome.message.body),
                    None => calls.arg("").arg(""),
                };
            }
        }
        Ok(calls.exec_async(&mut self.queue.writes.clone()).await?)
    }
}
