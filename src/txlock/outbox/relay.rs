//! Carries the feed to one sink. Every instance runs a relay per sink; a lease picks one of them.
//!
//! The lease only saves duplicates. Order does not rest on it: any relay, however stale, sends
//! an unbroken run of events that starts at or before the first one that the sink lacks.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::batch::{Batch, Types};
use super::leases::{Leases, Progress};
use super::read::Reader;
use crate::txlock::outage::Outage;

/// Where events go. After an error, a crash or a change of process, it may get events again.
pub trait Sink: Send + 'static {
    /// Why a try failed. It is logged, and stored in the table `sinks`.
    type Error: Display + Send;

    /// The longest pause between tries while it fails.
    const PAUSE_MAX: Duration = Duration::from_secs(1);

    /// About how many events it takes at once.
    const BATCH_EVENTS: i64 = 4_000;

    /// The events that it wants. The relay skips commits that have none of them.
    fn types(&self) -> Types {
        Types::default()
    }

    /// Endless work of its own, which runs while the relay holds the lease.
    fn background_work(&self) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }

    /// Runs first, after a failure, and while idle. It may move the position.
    fn check(&mut self, _: &Progress) -> impl Future<Output = Result<(), Self::Error>> + Send {
        async { Ok(()) }
    }

    /// Hands over the events in order, and moves the position past those that are safe:
    /// `progress.move_to(batch.end())` if all are. It is called again with the rest.
    fn deliver(
        &mut self,
        batch: &Batch,
        progress: &Progress,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

pub struct Relay {
    pub reader: Reader,
    pub leases: Leases,
    pub name: String,
}

impl Relay {
    /// Delivers whenever it holds the lease, until `stop`.
    pub async fn run(self, mut sink: impl Sink, stop: CancellationToken) {
        let relay = async {
            while let Some(lease) = self.leases.acquire(&self.name).await {
                let background_work = sink.background_work();
                tokio::select! {
                    biased;
                    () = lease.lost() => {}
                    () = self.deliver_until_disabled(&mut sink, &lease.progress) => {}
                    () = background_work => {}
                }
            }
        };
        stop.run_until_cancelled(relay).await;
    }

    async fn deliver_until_disabled<S: Sink>(&self, sink: &mut S, progress: &Progress) {
        let mut outage = Outage::of(format!("delivery to the sink {}", self.name));
        let mut needs_check = true;
        while !progress.get().disabled {
            let result = self.step(sink, progress, needs_check).await;
            needs_check = result.is_err();
            progress.set_error(result.clone().err());
            if outage.watch(result).is_none() && !progress.get().disabled {
                outage.pause(S::PAUSE_MAX).await;
            }
        }
    }

    async fn step<S: Sink>(
        &self,
        sink: &mut S,
        progress: &Progress,
        needs_check: bool,
    ) -> Result<(), String> {
        if needs_check {
            sink.check(progress).await.map_err(describe)?;
        }
        let waited = self.reader.wait(progress.position(), &sink.types()).await;
        let after = waited.position;
        progress.move_to(after);
        if !waited.is_ready {
            return sink.check(progress).await.map_err(describe);
        }
        let batch = self.reader.read(after, S::BATCH_EVENTS).await;
        let batch = batch.map_err(describe)?;
        if after < batch.pruned {
            // Retention waits for a live sink, so these were delivered once and then lost there.
            progress.move_to(batch.pruned);
            return Ok(());
        }
        if batch.end() <= after {
            return Err(format!("the outbox has no event after {after}"));
        }
        sink.deliver(&batch, progress).await.map_err(describe)
    }
}

fn describe(error: impl Display) -> String {
    format!("{error:#}")
}
