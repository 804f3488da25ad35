//! A lean HTTP/1.1 load generator: one connection per worker, one request in flight on each.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use std::time::Duration;
//! use stocklock::loadtest::driver::{Call, Limit, Plan, Target, drive};
//!
//! let plan = Plan::new(
//!     vec![Target::new("http://127.0.0.1:8080", None)?],
//!     256,
//!     Limit::Duration(Duration::from_secs(5)),
//! );
//! let order = r#"{"items": [{"sku": "ticket", "quantity": 1}]}"#;
//! let make = move |n| Call::post("/v1/orders", order).key(format!("buyer-{n}"));
//! let stats = drive(&plan, make, |_n, _answer| {}).await?;
//! println!("{:.0} orders/s, p99 {:?}", stats.per_second(201), stats.latency_at(0.99));
//! # Ok(()) }
//! ```

mod call;
mod client;
mod connection;
mod stats;
mod target;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use call::{Answer, Call};
pub use client::Client;
pub use connection::Connection;
pub use stats::{NO_ANSWER, Stats, TICK, Tally, Tick};
pub use target::Target;

/// When a run ends. Requests in flight are always awaited.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// After this many visits.
    Count(u64),
    /// When the next visit would be due after this long.
    Duration(Duration),
}

/// The shape of a run.
#[derive(Clone)]
pub struct Plan {
    /// Connections are spread evenly over these.
    pub targets: Vec<Target>,
    /// How many requests can be in flight.
    pub connections: usize,
    /// When to end.
    pub limit: Limit,
    /// Visits per second. Latency then counts from when a visit was due, so it includes the
    /// wait behind a stalled server. `None` sends as fast as answers come.
    pub rate: Option<f64>,
    /// How long one request may take.
    pub timeout: Duration,
    /// Ends the run early.
    pub stop: CancellationToken,
}

impl Plan {
    /// A run at full speed, with 30 seconds for each request.
    pub fn new(targets: Vec<Target>, connections: usize, limit: Limit) -> Self {
        let (timeout, stop) = (Duration::from_secs(30), CancellationToken::new());
        Self {
            targets,
            connections,
            limit,
            rate: None,
            timeout,
            stop,
        }
    }
}

/// What one arrival does, when that is more than one request.
pub trait Visitor: Send + Sync + 'static {
    /// Runs visit `number`; numbers count from zero across all connections.
    fn visit(&self, number: u64, client: &mut Client) -> impl Future<Output = ()> + Send;
}

/// Sends `make(0)`, `make(1)` and so on, once each, and shows every answer to `see`.
pub async fn drive(
    plan: &Plan,
    make: impl Fn(u64) -> Call + Send + Sync + 'static,
    see: impl Fn(u64, &Answer) + Send + Sync + 'static,
) -> anyhow::Result<Stats> {
    drive_visits(plan, Arc::new(OneRequest { make, see })).await
}

struct OneRequest<M, S> {
    make: M,
    see: S,
}

impl<M, S> Visitor for OneRequest<M, S>
where
    M: Fn(u64) -> Call + Send + Sync + 'static,
    S: Fn(u64, &Answer) + Send + Sync + 'static,
{
    async fn visit(&self, number: u64, client: &mut Client) {
        if let Ok(answer) = client.send(&(self.make)(number)).await {
            (self.see)(number, &answer);
        }
    }
}

/// Opens the connections, starts the clock and runs the visits on the current runtime.
pub async fn drive_visits(plan: &Plan, visitor: Arc<impl Visitor>) -> anyhow::Result<Stats> {
    ensure!(
        !plan.targets.is_empty() && plan.connections > 0,
        "a run needs a connection"
    );
    ensure!(
        plan.rate.is_none_or(|rate| rate >= 0.001),
        "the rate must be at least 0.001"
    );
    crate::service::allow_more_sockets();
    let targets: Vec<_> = plan
        .targets
        .iter()
        .cycle()
        .take(plan.connections)
        .cloned()
        .collect();
    let connections: Vec<_> = stream::iter(targets)
        .map(Connection::open)
        .buffered(32)
        .try_collect()
        .await?;

    let run = Arc::new(Run {
        plan: plan.clone(),
        start: Instant::now(),
        next: AtomicU64::new(0),
        stats: Mutex::new(Stats::new()?),
    });
    let mut workers = JoinSet::new();
    for connection in connections {
        let (run, visitor) = (run.clone(), visitor.clone());
        workers.spawn(async move {
            let mut client = Client::new(connection, run.clone());
            while let Some(number) = client.next_visit().await {
                visitor.visit(number, &mut client).await;
            }
        });
    }
    while let Some(ended) = workers.join_next().await {
        ended?;
    }
    Ok(run.stats().clone())
}

/// What the workers of one run share.
struct Run {
    plan: Plan,
    start: Instant,
    next: AtomicU64,
    stats: Mutex<Stats>,
}

impl Run {
    /// The next visit's number and the time at which it is due.
    fn claim(&self) -> Option<(u64, Instant)> {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let offset = match self.plan.rate {
            Some(rate) => Duration::from_secs_f64(number as f64 / rate),
            None => self.start.elapsed(),
        };
        let wanted = match self.plan.limit {
            Limit::Count(count) => number < count,
            Limit::Duration(duration) => offset < duration,
        };
        (wanted && !self.plan.stop.is_cancelled()).then(|| (number, self.start + offset))
    }

    fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
