use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

/// The status under which timeouts and broken connections are counted.
pub const NO_ANSWER: u16 = 0;

/// The length of one step of [`Stats::timeline`].
pub const TICK: Duration = Duration::from_millis(100);

/// What a run measured. Times count from its start.
#[derive(Clone, Debug)]
pub struct Stats {
    /// When the last answer came.
    pub elapsed: Duration,
    /// Requests by HTTP status, or [`NO_ANSWER`].
    pub statuses: BTreeMap<u16, Tally>,
    /// The latency of every request, in microseconds.
    pub latency: Histogram<u64>,
    /// The requests that ended in each [`TICK`].
    pub timeline: Vec<Tick>,
}

/// The requests that ended with one status.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    /// How many.
    pub count: u64,
    /// When the first was due.
    pub first: Duration,
    /// When the last ended.
    pub last: Duration,
}

/// One step of the timeline.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tick {
    /// Answers with a 2xx status.
    pub accepted: u64,
    /// Answers with status 409.
    pub refused: u64,
    /// All other requests.
    pub failed: u64,
    /// The sum of all latencies.
    pub waited: Duration,
    /// The longest latency.
    pub slowest: Duration,
}

impl Stats {
    pub(super) fn new() -> anyhow::Result<Self> {
        Ok(Self {
            elapsed: Duration::ZERO,
            statuses: BTreeMap::new(),
            latency: Histogram::new_with_max(Duration::from_hours(24).as_micros() as u64, 3)?,
            timeline: Vec::new(),
        })
    }

    pub(super) fn record(&mut self, status: u16, due: Duration, ended: Duration) {
        let latency = ended.saturating_sub(due);
        self.elapsed = self.elapsed.max(ended);
        self.latency.saturating_record(latency.as_micros() as u64);

        let tally = Tally {
            count: 0,
            first: due,
            last: ended,
        };
        let tally = self.statuses.entry(status).or_insert(tally);
        tally.count += 1;
        tally.first = tally.first.min(due);
        tally.last = tally.last.max(ended);

        let step = (ended.as_millis() / TICK.as_millis()) as usize;
        if self.timeline.len() <= step {
            self.timeline.resize(step + 1, Tick::default());
        }
        let tick = &mut self.timeline[step];
        match status {
            200..300 => tick.accepted += 1,
            409 => tick.refused += 1,
            _ => tick.failed += 1,
        }
        tick.waited += latency;
        tick.slowest = tick.slowest.max(latency);
    }

    /// How many requests ended with `status`.
    pub fn count(&self, status: u16) -> u64 {
        self.statuses.get(&status).map_or(0, |tally| tally.count)
    }

    /// How many requests were sent.
    pub fn total(&self) -> u64 {
        self.latency.len()
    }

    /// Answers with `status` per second, from when the first was due until the last came.
    pub fn per_second(&self, status: u16) -> f64 {
        self.statuses.get(&status).map_or(0.0, |tally| {
            tally.count as f64
                / tally
                    .last
                    .saturating_sub(tally.first)
                    .as_secs_f64()
                    .max(1e-6)
        })
    }

    /// The latency at a quantile from 0 to 1.
    pub fn latency_at(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.latency.value_at_quantile(quantile))
    }
}
