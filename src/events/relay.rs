//! Carries the feed to one sink. Every instance runs a relay per sink; a lease picks one of them.
//!
//! The lease only saves duplicates. Order does not rest on it: any relay, however stale, sends
//! an unbroken run of events that starts at or before the first one that the sink lacks.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::batch::Batch;
use super::feed::Feed;
use super::outage::Outage;
use crate::store::events::sinks::{self, Standing};

const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const SAVE_EVERY: Duration = Duration::from_millis(200);
const CLAIM_EVERY: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Where events go.
pub trait Sink: Send {
    /// The longest pause between tries while it fails.
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);

    /// About how many events it takes at once.
    const BATCH_EVENTS: i64 = 4_000;

    /// Endless work of its own, which runs while the relay holds the lease.
    fn alongside(&self) -> BoxFuture<'static, ()> {
        Box::pin(std::future::pending())
    }

    /// Runs first, after a failure, and while idle. It may move the position.
    fn check(&mut self, _: &Progress) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Hands over the events in order, and moves the position past those that are safe.
    fn deliver(
        &mut self,
        batch: &Batch,
        progress: &Progress,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

/// A sink's standing, ahead of what the relay has saved.
pub struct Progress(watch::Sender<Standing>);

impl Progress {
    pub fn get(&self) -> Standing {
        self.0.borrow().clone()
    }

    pub fn position(&self) -> i64 {
        self.0.borrow().position
    }

    pub fn move_to(&self, position: i64) {
        self.0.send_modify(|standing| standing.position = position);
    }

    pub fn disable(&self) {
        self.0.send_modify(|standing| standing.disabled = true);
    }

    fn report(&self, result: &anyhow::Result<()>) {
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        self.0.send_modify(|standing| standing.error = error);
    }
}

pub struct Relay {
    pub feed: Feed,
    pub name: String,
}

impl Relay {
    /// Delivers whenever it holds the lease, until `stop`.
    pub async fn run(self, mut sink: impl Sink, stop: CancellationToken) {
        let (pool, name) = (&self.feed.pool, self.name.as_str());
        while !stop.is_cancelled() {
            let (owner, asked) = (Uuid::new_v4(), Instant::now());
            let claim = stop.run_until_cancelled(sinks::claim(pool, name, owner, LEASE));
            // The sequencer reports a database that is away.
            if let Some(Ok(Some(standing))) = claim.await {
                let progress = Progress(watch::Sender::new(standing));
                let alongside = sink.alongside();
                tokio::select! {
                    biased;
                    () = stop.cancelled() => {}
                    () = self.keep_lease(owner, asked, &progress) => {}
                    () = self.pump(&mut sink, &progress) => {}
                    () = alongside => {}
                }
                let standing = progress.get();
                let release = sinks::renew(pool, name, owner, Duration::ZERO, &standing);
                let _ = timeout(RENEW_EVERY, release).await;
            }
            stop.run_until_cancelled(sleep(CLAIM_EVERY)).await;
        }
    }

    /// Saves the progress as it goes. Returns when the lease is lost.
    async fn keep_lease(&self, owner: Uuid, mut renewed: Instant, progress: &Progress) {
        let mut saved = progress.get();
        while renewed.elapsed() < LEASE && !saved.disabled {
            let (standing, asked) = (progress.get(), Instant::now());
            if standing != saved || renewed.elapsed() >= RENEW_EVERY {
                let renewal = sinks::renew(&self.feed.pool, &self.name, owner, LEASE, &standing);
                match timeout_at(renewed + LEASE, renewal).await {
                    Ok(Ok(true)) => (saved, renewed) = (standing, asked),
                    Ok(Err(_)) => {}
                    Ok(Ok(false)) | Err(_) => return,
                }
            }
            sleep(SAVE_EVERY).await;
        }
    }

    async fn pump<S: Sink>(&self, sink: &mut S, progress: &Progress) {
        let mut outage = Outage::of(format!("delivery to the sink {}", self.name));
        let mut needs_check = true;
        while !progress.get().disabled {
            let result = self.step(sink, progress, needs_check).await;
            needs_check = result.is_err();
            progress.report(&result);
            if outage.watch(result).is_none() && !progress.get().disabled {
                outage.pause(S::LONGEST_PAUSE).await;
            }
        }
    }

    async fn step<S: Sink>(
        &self,
        sink: &mut S,
        progress: &Progress,
        needs_check: bool,
    ) -> anyhow::Result<()> {
        if needs_check {
            sink.check(progress).await?;
        }
        let after = progress.position();
        if timeout(CHECK_EVERY, self.feed.passed(after)).await.is_err() {
            return sink.check(progress).await;
        }
        let batch = self.feed.read(Some(after), S::BATCH_EVENTS).await?;
        if after < batch.pruned {
            // Retention waits for a live sink, so these were delivered once and then lost there.
            progress.move_to(batch.pruned);
            return Ok(());
        }
        anyhow::ensure!(batch.end() > after, "the outbox has no event after {after}");
        sink.deliver(&batch, progress).await
    }
}
