use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use hyper::StatusCode;
use tokio::time::Instant;

use super::{Answer, Call, Connection, NO_ANSWER, Run};

/// A worker's connection, which adds what it sends to the run's [`Stats`](super::Stats).
pub struct Client {
    connection: Connection,
    run: Arc<Run>,
    /// When the current visit was due, until its first request is sent.
    due: Option<Instant>,
}

impl Client {
    pub(super) fn new(connection: Connection, run: Arc<Run>) -> Self {
        Self {
            connection,
            run,
            due: None,
        }
    }

    pub(super) async fn next_visit(&mut self) -> Option<u64> {
        let (number, due) = self.run.claim()?;
        if self.run.plan.rate.is_some() && due > Instant::now() {
            self.run
                .plan
                .stop
                .run_until_cancelled(tokio::time::sleep_until(due))
                .await?;
        }
        self.due = Some(due);
        Some(number)
    }

    /// Sends `call` once.
    pub async fn send(&mut self, call: &Call) -> anyhow::Result<Answer> {
        let since = self.due.take().unwrap_or_else(Instant::now);
        self.attempt(call, since).await
    }

    /// Resends `call`, for about `retry_timeout`, until its answer is neither lost, a 429 nor a 5xx.
    /// The latency of each attempt counts from the first, as a buyer would feel it.
    pub async fn send_with_retries(
        &mut self,
        call: &Call,
        retry_timeout: Duration,
    ) -> anyhow::Result<Answer> {
        let since = self.due.take().unwrap_or_else(Instant::now);
        let mut retrying = None;
        loop {
            let result = self.attempt(call, since).await;
            if result.as_ref().is_ok_and(|answer| is_final(answer.status)) {
                return result;
            }
            let (first_failure, pauses) =
                retrying.get_or_insert_with(|| (Instant::now(), pauses()));
            if first_failure.elapsed() > retry_timeout || self.run.plan.stop.is_cancelled() {
                let answer = result.with_context(|| format!("gave up on {call}"))?;
                bail!("gave up on {call}: {answer}");
            }
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn attempt(&mut self, call: &Call, since: Instant) -> anyhow::Result<Answer> {
        let result = self.connection.send(call, self.run.plan.timeout).await;
        let status = result
            .as_ref()
            .map_or(NO_ANSWER, |answer| answer.status.as_u16());
        let start = self.run.start;
        self.run
            .stats()
            .record(status, since - start, start.elapsed());
        result
    }
}

fn is_final(status: StatusCode) -> bool {
    !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS
}

fn pauses() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(1))
        .with_jitter()
        .without_max_times()
        .build()
}
