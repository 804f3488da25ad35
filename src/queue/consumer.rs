//! Takes order commands from a queue. Reading, running and acknowledging overlap, a batch each.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::command;
use super::settings::Settings;
use super::status::{Monitor, Stage};
use crate::domain::{Answer, Code, Problem, Request};
use crate::engine::Engine;
use crate::txlock::outage::Outage;

/// The most that the engine takes at once.
pub const BATCH: usize = 1_000;
pub const PAUSE_MAX: Duration = Duration::from_secs(1);
/// A session that lasts this long has ended an outage.
const STEADY_AFTER: Duration = Duration::from_secs(15);
/// A reason quotes the message, and must fit in a header.
const REASON_CHARS_MAX: usize = 1_000;

pub trait Queue: Send + Sync {
    const NAME: &str;
    type Session: Session;

    fn open(&self) -> impl Future<Output = anyhow::Result<Self::Session>> + Send;
}

/// Dropped at its first error. The broker then hands out again what was not acknowledged.
pub trait Session: Send + Sync {
    /// What the broker knows a message by.
    type Tag: Send + Sync;

    /// Waits for up to [`BATCH`] messages, each cut to [`command::READ_BYTES_MAX`].
    fn receive(&self) -> impl Future<Output = anyhow::Result<Vec<Message<Self::Tag>>>> + Send;

    /// Publishes the results and dead letters, and only then acknowledges. While the broker makes
    /// it wait, it tells `on_delay` why.
    fn acknowledge(
        &self,
        outcomes: Vec<Outcome<Self::Tag>>,
        on_delay: &(dyn Fn(&str) + Sync),
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub struct Message<T> {
    pub tag: T,
    pub body: Vec<u8>,
}

pub struct Outcome<T> {
    pub message: Message<T>,
    pub result: String,
    /// Present if the message becomes a dead letter.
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
    monitor: Monitor,
}

impl Consumer {
    pub fn new(engine: &Arc<Engine>, settings: &Settings, monitor: Monitor) -> Self {
        Self {
            engine: engine.clone(),
            client: settings.queue_client.clone(),
            monitor,
        }
    }

    pub async fn run<Q: Queue>(self, queue: Q) {
        let mut outage = Outage::of(format!(
            "taking commands from the {} queue",
            self.monitor.name
        ));
        loop {
            let mut session = pin!(async { self.consume(queue.open().await?).await });
            let ended = match tokio::time::timeout(STEADY_AFTER, &mut session).await {
                Ok(ended) => ended,
                Err(_) => {
                    outage.end();
                    session.await
                }
            };
            let Err(error) = ended;
            self.monitor.set_session_error(format!("{error:#}"));
            outage.watch(Err::<(), _>(error));
            outage.pause(PAUSE_MAX).await;
        }
    }

    async fn consume(&self, session: impl Session) -> anyhow::Result<Infallible> {
        self.monitor.set_error(Stage::Receive, None);
        let (to_run, mut received) = mpsc::channel(1);
        let (to_acknowledge, mut answered) = mpsc::channel(1);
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
                let _ = to_acknowledge.send(jobs).await;
            }
            Ok(())
        };
        let acknowledge = async {
            while let Some(jobs) = answered.recv().await {
                self.acknowledge(&session, jobs).await?;
            }
            Ok(())
        };
        tokio::try_join!(receive, run, acknowledge)?;
        anyhow::bail!("the consumer stopped")
    }

    async fn acknowledge<S: Session>(
        &self,
        session: &S,
        jobs: Vec<Job<S::Tag>>,
    ) -> anyhow::Result<()> {
        let outcomes = Vec::from_iter(jobs.into_iter().map(Job::into_outcome));
        let answered = outcomes.len();
        let dead_letters = outcomes
            .iter()
            .filter(|it| it.dead_because.is_some())
            .count();
        let on_delay = |why: &str| self.monitor.set_error(Stage::Acknowledge, Some(why.into()));
        session.acknowledge(outcomes, &on_delay).await?;
        self.monitor.set_error(Stage::Acknowledge, None);
        self.monitor.count(answered, dead_letters);
        Ok(())
    }

    fn prepare<T>(&self, message: Message<T>) -> Job<T> {
        let parsed = command::parse(&message.body).and_then(|(text, command)| {
            let key = Some(self.engine.key(&self.client, &text, &command)?);
            Ok((
                text,
                Request {
                    key,
                    ..command.into()
                },
            ))
        });
        let (key, request, answer) = match parsed {
            Ok((key, request)) => (Some(key), Some(request), None),
            Err(mut problem) => {
                problem.detail = problem.detail.chars().take(REASON_CHARS_MAX).collect();
                (command::find_key(&message.body), None, Some(problem.into()))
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
            self.monitor.set_error(Stage::Run, round.clone().err());
            if outage.watch(round).is_some() {
                return;
            }
            outage.pause(PAUSE_MAX).await;
        }
    }
}

impl<T> Job<T> {
    fn into_outcome(self) -> Outcome<T> {
        let answer = self
            .answer
            .unwrap_or_else(|| Problem::outcome_unknown().into());
        // The command is valid, but needs an operator before it can work.
        let is_rejected = matches!(answer.code, Some(Code::Rejected | Code::InternalError));
        Outcome {
            message: self.message,
            result: command::result(self.key.as_deref(), &answer),
            dead_because: (self.request.is_none() || is_rejected).then_some(answer.body),
        }
    }
}
