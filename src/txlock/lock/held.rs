//! A granted lock and its watchdog.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Locks, health::count};
use crate::txlock::backend::{Claim, Grant};

/// A lock, shared by its closure and its transactions. The last of them to let go releases it.
pub struct Held {
    locks: Locks,
    keys: Arc<[String]>,
    state: Arc<LeaseState>,
    /// Dropping this makes the watchdog release the lock.
    in_use: oneshot::Sender<()>,
    watchdog: JoinHandle<()>,
}

#[derive(Debug)]
pub struct LeaseState {
    pub grant: Grant,
    pub ended: CancellationToken,
    expires: Mutex<Instant>,
}

impl LeaseState {
    /// Reads the clock, because after a pause the holder may run before its watchdog does.
    pub fn is_lost(&self) -> bool {
        self.ended.is_cancelled() || Instant::now() >= *self.expires()
    }

    fn expires(&self) -> MutexGuard<'_, Instant> {
        self.expires.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The TTL, less 1% for a server whose clock runs fast.
fn trusted(ttl: Duration) -> Duration {
    ttl - ttl / 100
}

impl Held {
    pub(super) fn start(
        locks: Locks,
        keys: Arc<[String]>,
        claim: Box<dyn Claim>,
        grant: Grant,
    ) -> Self {
        let state = Arc::new(LeaseState {
            grant,
            ended: CancellationToken::new(),
            expires: Mutex::new(grant.since + trusted(grant.ttl)),
        });
        let (in_use, unused) = oneshot::channel();
        let watchdog = Watchdog {
            locks: locks.clone(),
            state: state.clone(),
            keys: keys.len(),
            claim,
        };
        Self {
            watchdog: locks.0.active.spawn(watchdog.run(unused)),
            locks,
            keys,
            state,
            in_use,
        }
    }

    pub(super) fn state(&self) -> Arc<LeaseState> {
        self.state.clone()
    }

    pub fn is_lost(&self) -> bool {
        self.state.is_lost()
    }

    pub(super) fn covers(&self, keys: &[String]) -> bool {
        keys.iter().all(|key| self.keys.binary_search(key).is_ok())
    }

    pub(super) fn keys(&self) -> Arc<[String]> {
        self.keys.clone()
    }

    /// `keys` are sorted.
    pub(super) fn overlaps(&self, keys: &[String]) -> bool {
        self.keys.iter().any(|key| keys.binary_search(key).is_ok())
    }

    /// Removes from `keys` those that this lock already holds, and tells whether there were any.
    pub(super) fn remove_covered(&self, locks: &Locks, keys: &mut Vec<String>) -> bool {
        let before = keys.len();
        if Arc::ptr_eq(&self.locks.0, &locks.0) {
            keys.retain(|key| self.keys.binary_search(key).is_err());
        }
        keys.len() < before
    }

    /// Drops these shares, and waits for the release of each lock that nobody else shares.
    pub async fn let_go(shares: impl IntoIterator<Item = Arc<Self>>) {
        for share in shares {
            if let Some(held) = Arc::into_inner(share) {
                drop(held.in_use);
                if !held.locks.bypassed() {
                    let _ = held.watchdog.await;
                }
            }
        }
    }
}

struct Watchdog {
    locks: Locks,
    state: Arc<LeaseState>,
    keys: usize,
    claim: Box<dyn Claim>,
}

impl Watchdog {
    async fn run(mut self, mut unused: oneshot::Receiver<()>) {
        let max_hold = self.locks.0.options.max_hold;
        let lost = tokio::select! {
            biased;
            _ = &mut unused => None,
            () = sleep(max_hold) => Some("it was held for longer than max_hold"),
            reason = self.renew_until_lost() => Some(reason),
        };
        let lost = lost.or(self.state.is_lost().then_some("it expired"));
        if let Some(reason) = lost {
            count(&self.locks.0.health.leases_lost);
            tracing::warn!(reason, "lost a lock");
        }
        self.state.ended.cancel();
        if !unused.is_terminated() {
            // A COMMIT may be on its way, so the holder gets the rest of its lease.
            let expires = *self.state.expires();
            let _ = timeout_at(expires, unused).await;
        }
        let started = Instant::now();
        match self.claim.release().await {
            Ok(()) => self.locks.note_round_trip(started, self.keys),
            Err(error) => self.locks.mark_down(&error),
        }
    }

    async fn renew_until_lost(&mut self) -> &'static str {
        let Grant { since, ttl, .. } = self.state.grant;
        let mut next = since + ttl / 3;
        loop {
            let expires = *self.state.expires();
            sleep_until(next.min(expires)).await;
            let asked = Instant::now();
            if asked >= expires {
                return "it expired";
            }
            next = match timeout_at(expires, self.claim.renew()).await {
                Ok(Ok(true)) => {
                    *self.state.expires() = asked + trusted(ttl);
                    asked + ttl / 3
                }
                Ok(Ok(false)) => return "the back end no longer has it",
                Ok(Err(error)) => {
                    self.locks.mark_down(&error);
                    Instant::now() + ttl / 10
                }
                Err(_) => return "it expired",
            };
        }
    }
}
