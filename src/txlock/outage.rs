//! What background work does about a dependency that is away.

use std::fmt::Display;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

/// A shorter failure is not logged.
const LOG_AFTER: Duration = Duration::from_secs(1);

/// Logs the start and the end of an outage, rather than each failure in it.
pub struct Outage {
    work: String,
    since: Option<Instant>,
    failures: usize,
    is_logged: bool,
}

impl Outage {
    pub fn of(work: impl Into<String>) -> Self {
        Self {
            work: work.into(),
            since: None,
            failures: 0,
            is_logged: false,
        }
    }

    pub fn end(&mut self) {
        if std::mem::take(&mut self.is_logged) {
            tracing::info!("{} works again", self.work);
        }
        (self.since, self.failures) = (None, 0);
    }

    pub fn watch<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        match &result {
            Ok(_) => self.end(),
            Err(error) => {
                self.failures += 1;
                let since = self.since.get_or_insert_with(Instant::now);
                if since.elapsed() >= LOG_AFTER && !self.is_logged {
                    self.is_logged = true;
                    tracing::warn!(error = format!("{error:#}"), "{} keeps failing", self.work);
                }
            }
        }
        result.ok()
    }

    /// Waits before the next try: longer after each failure, up to twice `longest`.
    pub async fn pause(&self, longest: Duration) {
        let pause = backoff(Duration::from_millis(10), longest, self.failures.min(32));
        tokio::time::sleep(pause).await;
    }
}

/// `first`, doubled for each further failure up to `longest`, plus up to as much again at random.
pub fn backoff(first: Duration, longest: Duration, failures: usize) -> Duration {
    let delays = ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest)
        .with_jitter()
        .without_max_times();
    let delay = delays.build().nth(failures.saturating_sub(1));
    delay.unwrap_or(longest)
}
