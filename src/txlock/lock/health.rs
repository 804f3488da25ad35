//! Counters, and the circuit breaker.

use std::{
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::{Locks, Shared, options::allowance};
use crate::txlock::LockError;

const PROBE_EVERY: Duration = Duration::from_millis(250);
const SLOW_FOR: Duration = Duration::from_secs(1);

/// Totals since a [`Locks`] was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockStats {
    /// Locks taken. Several keys taken together count once, and re-entry does not count.
    pub acquisitions: u64,
    /// Those of them that had to queue.
    pub contended: u64,
    /// Requests that gave up because their keys were busy.
    pub busy: u64,
    /// Locks lost while in use.
    pub leases_lost: u64,
    /// Work that ran without its lock, because locking is off or failed open.
    pub ran_without_lock: u64,
    /// Time spent asking and queueing for locks.
    pub total_wait: Duration,
}

#[derive(Default)]
pub struct Health {
    pub acquisitions: AtomicU64,
    pub contended: AtomicU64,
    pub busy: AtomicU64,
    pub leases_lost: AtomicU64,
    pub ran_without_lock: AtomicU64,
    wait_micros: AtomicU64,
    down: AtomicBool,
    /// When the first of an unbroken run of slow round trips ended.
    slow_since: Mutex<Option<Instant>>,
}

pub fn count(counter: &AtomicU64) {
    counter.fetch_add(1, Relaxed);
}

impl Health {
    pub fn add_wait(&self, wait: Duration) {
        self.wait_micros.fetch_add(wait.as_micros() as u64, Relaxed);
    }
}

impl Locks {
    /// The counters, for metrics.
    pub fn stats(&self) -> LockStats {
        let health = &self.0.health;
        LockStats {
            acquisitions: health.acquisitions.load(Relaxed),
            contended: health.contended.load(Relaxed),
            busy: health.busy.load(Relaxed),
            leases_lost: health.leases_lost.load(Relaxed),
            ran_without_lock: health.ran_without_lock.load(Relaxed),
            total_wait: Duration::from_micros(health.wait_micros.load(Relaxed)),
        }
    }

    /// `false` from a failure of the back end until a background probe succeeds. No I/O.
    pub fn is_healthy(&self) -> bool {
        !self.0.health.down.load(Relaxed)
    }

    /// Like [`is_healthy`](Self::is_healthy), but first tries a back end that is believed to be
    /// up. Use it at start, or where there may have been no traffic.
    pub async fn check(&self) -> bool {
        if self.is_healthy()
            && let Err(error) = self.probe().await
        {
            self.mark_down(&error);
        }
        self.is_healthy()
    }

    pub(super) fn bypassed(&self) -> bool {
        self.0.options.fail_open && !self.is_healthy()
    }

    pub(super) fn mark_down(&self, error: &LockError) {
        if !self.0.health.down.swap(true, Relaxed) {
            let fail_open = self.0.options.fail_open;
            tracing::warn!(%error, fail_open, "the lock back end is down");
            tokio::spawn(await_recovery(Arc::downgrade(&self.0)));
        }
    }

    pub(super) fn note_round_trip(&self, started: Instant, keys: usize) {
        let slow_since = self.0.health.slow_since.lock();
        let mut slow_since = slow_since.unwrap_or_else(PoisonError::into_inner);
        if !self.too_slow(started, keys) {
            *slow_since = None;
        } else if slow_since.get_or_insert_with(Instant::now).elapsed() >= SLOW_FOR {
            *slow_since = None;
            self.mark_down(&LockError::unavailable("it is slow"));
        }
    }

    fn too_slow(&self, started: Instant, keys: usize) -> bool {
        let options = &self.0.options;
        options.fail_open && started.elapsed() > options.slow + allowance(keys)
    }

    /// Takes and releases a real lock, because a full or read-only server still answers a ping.
    /// Tells whether it was quick enough.
    async fn probe(&self) -> Result<bool, LockError> {
        let Some(backend) = &self.0.backend else {
            return Ok(true);
        };
        let key = format!("probe-{:016x}", rand::random::<u64>());
        let mut probe = super::acquire::Pending {
            claim: Some(backend.claim([key].into(), self.0.options.clone())),
            activity: self.activity(),
        };
        let mut started = Instant::now();
        if let Some(claim) = &mut probe.claim {
            match claim.acquire(started).await {
                Ok(_) | Err(LockError::Busy(_)) => started = Instant::now(),
                Err(error) => return Err(error),
            }
            claim.release().await?;
        }
        probe.claim = None;
        Ok(!self.too_slow(started, 1))
    }
}

async fn await_recovery(shared: Weak<Shared>) {
    loop {
        tokio::time::sleep(PROBE_EVERY).await;
        let Some(locks) = shared.upgrade().map(Locks) else {
            return;
        };
        if let Ok(true) = locks.probe().await {
            locks.0.health.down.store(false, Relaxed);
            tracing::info!("the lock back end is back");
            return;
        }
    }
}
