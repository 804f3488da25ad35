//! Takes order commands from a queue. Reading, running and acknowledging overlap, a batch each.

mod command;
mod redis;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

pub use self::redis::RedisQueue;
use super::Settings;
use super::outage::Outage;
use crate::domain::{Answer, Problem, Request};
use crate::engine::Engine;

/// The most that the engine takes at once.
pub const BATCH: usize = 1_000;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A session that lasts this long has ended an outage.
const STEADY_AFTER: Duration = Duration::from_secs(15);
/// A reason quotes the message, and must fit in a header.
const MOST_REASON_CHARS: usize = 1_000;

pub trait Queue: Send + Sync {
    const NAME: &str;
    type Session: Session;

    fn open(&self) -> impl Future<Output = anyhow::Result<Self::Session>> + Send;
}

/// Dropped at its first error. The broker then hands out again what was not acknowledged.
pub trait Session: Send + Sync {
    /// What the broker knows a message by.
    type Tag: Send + Sync;

    /// Waits for up to [`BATCH`] messages.
    fn receive(&self) -> impl Future<Output = anyhow::Result<Vec<Message<Self::Tag>>>> + Send;

    /// Publishes the results and dead letters, and only then acknowledges.
    fn settle(
        &self,
        outcomes: Vec<Outcome<Self::Tag>>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub struct Message<T> {
    pub tag: T,
    pub body: Vec<u8>,
}

pub struct Outcome<T> {
    pub message: Message<T>,
    pub result: String,
    /// Present if the message is malformed.
    pub dead_because: Option<String>,
}

struct Job<T> {
    message: Message<T>,
    key: Option<String>,
    /// Absent if the message is malformed, and then `answer` says why.
    request: Option<Request>,
    answer: Option<Answer>,
}

pub struct Consumer {
    engine: Arc<Engine>,
    client: String,
}

impl Consumer {
    pub fn new(engine: &Arc<Engine>, settings: &Settings) -> Self {
        Self {
            engine: engine.clone(),
            client: settings.queue_client.clone(),
        }
    }

    pub async fn run<Q: Queue>(self, queue: Q) {
        let mut outage = Outage::of(format!("taking commands from {}", Q::NAME));
        loop {
            let mut session = pin!(async { self.consume(queue.open().await?).await });
            let ended = match tokio::time::timeout(STEADY_AFTER, &mut session).await {
                Ok(ended) => ended,
                Err(_) => {
                    outage.end();
                    session.await
                }
            };
            outage.watch(ended);
            outage.pause(LONGEST_PAUSE).await;
        }
    }

    async fn consume(&self, session: impl Session) -> anyhow::Result<Infallible> {
        let (to_run, mut received) = mpsc::channel(1);
        let (to_settle, mut answered) = mpsc::channel(1);
        let receive = async {
            while let Ok(place) = to_run.reserve().await {
                let messages = session.receive().await?;
                place.send(Vec::from_iter(
                    messages.into_iter().map(|it| self.prepare(it)),
                ));
            }
            anyhow::Ok(())
        };
        let run = async {
            while let Some(mut jobs) = received.recv().await {
                self.answer(&mut jobs).await;
                let _ = to_settle.send(jobs).await;
            }
            Ok(())
        };
        let settle = async {
            while let Some(jobs) = answered.recv().await {
                let outcomes = jobs.into_iter().map(Job::into_outcome).collect();
                session.settle(outcomes).await?;
            }
            Ok(())
        };
        tokio::try_join!(receive, run, settle)?;
        anyhow::bail!("the consumer stopped")
    }

    fn prepare<T>(&self, message: Message<T>) -> Job<T> {
        let parsed = command::parse(&message.body).and_then(|(text, command)| {
            let key = Some(self.engine.key(&self.client, &text, &command)?);
            Ok((text, Request { command, key }))
        });
        let (key, request, answer) = match parsed {
            Ok((key, request)) => (Some(key), Some(request), None),
            Err(mut problem) => {
                problem.detail = problem.detail.chars().take(MOST_REASON_CHARS).collect();
                (
                    command::salvage_key(&message.body),
                    None,
                    Some(problem.into()),
                )
            }
        };
        Job {
            message,
            key,
            request,
            answer,
        }
    }

    /// Runs the jobs until none has a 503. Later batches wait, and so keep their order.
    async fn answer<T>(&self, jobs: &mut [Job<T>]) {
        let mut outage = Outage::of("running queued commands");
        loop {
            let mut open = Vec::from_iter(jobs.iter_mut().filter(|job| job.answer.is_none()));
            let requests = open.iter().filter_map(|job| job.request.clone()).collect();
            let submitted = self.engine.submit_all(requests).await;
            let submitted = submitted.map_err(|problem| problem.detail);
            let round = submitted.and_then(|answers| {
                let mut round = Ok(());
                for (job, answer) in open.iter_mut().zip(answers) {
                    match answer.status {
                        503 => round = Err(answer.body),
                        _ => job.answer = Some(answer),
                    }
                }
                round
            });
            if outage.watch(round).is_some() {
                return;
            }
            outage.pause(LONGEST_PAUSE).await;
        }
    }
}

impl<T> Job<T> {
    fn into_outcome(self) -> Outcome<T> {
        let answer = self
            .answer
            .unwrap_or_else(|| Problem::outcome_unknown().into());
        Outcome {
            message: self.message,
            result: command::result(self.key.as_deref(), &answer),
            dead_because: self.request.is_none().then_some(answer.body),
        }
    }
}
