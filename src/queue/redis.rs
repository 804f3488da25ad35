//! Commands from a Redis stream, through a consumer group.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::command::READ_BYTES_MAX;
use super::consumer::{BATCH, Message, Outcome, PAUSE_MAX, Queue, Session};
use super::settings::Settings;
use crate::txlock::RedisHandle;
use crate::txlock::outage::Outage;

/// Also every instance's consumer name: messages are taken over by age, not by owner.
const GROUP: &str = "stocklock";
const ABANDONED_AFTER_MS: u64 = 5_000;
const TAKE_OVER_EVERY: Duration = Duration::from_secs(1);
/// A script cannot block, so an empty stream is polled, less often the longer it stays empty.
const POLL_FIRST: Duration = Duration::from_millis(1);
const POLL_MAX: Duration = Duration::from_millis(25);
/// A batch that has this much takes no further commands.
const BATCH_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);
/// One call of the script, during which Redis serves no lock.
const CALL_COMMANDS: usize = 200;
const READ: &str = include_str!("read.lua");
const ACKNOWLEDGE: &str = concat!(
    include_str!("../txlock/outbox/redis_stream/memory.lua"),
    include_str!("acknowledge.lua")
);

#[derive(Clone)]
pub struct RedisQueue {
    reads: RedisHandle,
    writes: RedisHandle,
    stream: String,
    results_max: u32,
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
            results_max: settings.queue_max_results,
        }
    }
}

impl Queue for RedisQueue {
    const NAME: &str = "redis";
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
    /// It never fails: in a new session, later commands would run too, and nobody would get their results.
    async fn write_until_done(&self, calls: &redis::Pipeline, on_delay: &(dyn Fn(&str) + Sync)) {
        let mut outage = Outage::of("publishing the results of queued commands");
        loop {
            let result = calls.exec_async(&mut self.queue.writes.clone()).await;
            if let Err(error) = &result {
                on_delay(&error.to_string());
            }
            if outage.watch(result).is_some() {
                return;
            }
            outage.pause(PAUSE_MAX).await;
        }
    }

    /// Abandoned commands if it is time to look for them, else new ones.
    async fn read(&self) -> anyhow::Result<Vec<Message<String>>> {
        let (due, from) = &mut *self.next_sweep.lock().await;
        let mut call = redis::cmd("EVAL");
        call.arg(READ).arg(1).arg(&self.queue.stream);
        call.arg(GROUP).arg(CALL_COMMANDS).arg(READ_BYTES_MAX);
        let takes_over = Instant::now() >= *due;
        if takes_over {
            call.arg(ABANDONED_AFTER_MS).arg(&*from);
        }
        let (cursor, commands): (String, Vec<(String, Vec<u8>)>) =
            call.query_async(&mut self.queue.reads.clone()).await?;
        if takes_over && cursor == "0-0" {
            *due = Instant::now() + TAKE_OVER_EVERY;
        }
        *from = cursor;
        let messages = commands
            .into_iter()
            .map(|(tag, body)| Message { tag, body });
        Ok(messages.collect())
    }
}

impl Session for RedisSession {
    type Tag = String;

    async fn receive(&self) -> anyhow::Result<Vec<Message<String>>> {
        let (mut messages, mut bytes, mut pause) = (Vec::new(), 0, POLL_FIRST);
        loop {
            let read = self.read().await?;
            let has_more = read.len() == CALL_COMMANDS;
            bytes += read.iter().map(|it| it.body.len()).sum::<usize>();
            messages.extend(read);
            if messages.is_empty() {
                tokio::time::sleep(pause).await;
                pause = POLL_MAX.min(2 * pause);
            } else if !has_more || messages.len() + CALL_COMMANDS > BATCH || bytes >= BATCH_BYTES {
                return Ok(messages);
            }
        }
    }

    async fn acknowledge(
        &self,
        outcomes: Vec<Outcome<String>>,
        on_delay: &(dyn Fn(&str) + Sync),
    ) -> anyhow::Result<()> {
        let stream = &self.queue.stream;
        let streams = [":dead", ":results", ""].map(|suffix| format!("{stream}{suffix}"));
        let steps_per_call = match self.queue.writes.is_cluster() {
            true => 1,
            false => streams.len(),
        };
        for (step, streams) in (1..).zip(streams.chunks(steps_per_call)) {
            let mut calls = redis::pipe();
            for outcomes in outcomes.chunks(CALL_COMMANDS) {
                calls.cmd("EVAL").arg(ACKNOWLEDGE);
                calls.arg(streams.len()).arg(streams);
                calls.arg(step).arg(GROUP).arg(self.queue.results_max);
                for outcome in outcomes {
                    calls.arg(&outcome.message.tag).arg(&outcome.result);
                    match &outcome.dead_because {
                        Some(reason) => calls.arg(reason).arg(&outcome.message.body),
                        None => calls.arg("").arg(""),
                    };
                }
            }
            self.write_until_done(&calls, on_delay).await;
        }
        Ok(())
    }
}
