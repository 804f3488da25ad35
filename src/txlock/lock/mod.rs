//! Scoped, re-entrant locks over any back end.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{
    ConfigError, LockError,
    backend::{Backend, Claim},
    scope::{Scope, spawn_cleanup},
};

mod health;
mod held;
mod lease;
mod linger;
mod options;

pub use health::LockStats;
use health::{Health, count};
pub(super) use held::Held;
pub use lease::Lease;
pub use options::{LockOptions, LockRequest};

/// Takes locks on one back end. Cheap to clone; clones share connections and counters.
#[derive(Clone)]
pub struct Locks(Arc<Shared>);

struct Shared {
    backend: Option<Box<dyn Backend>>,
    options: Arc<LockOptions>,
    health: Health,
    lingering: linger::Lingering,
    active: TaskTracker,
}

impl Locks {
    /// Locks on a back end of your own.
    pub fn new(backend: impl Backend, options: LockOptions) -> Result<Self, ConfigError> {
        options.validate()?;
        Ok(Self::build(Some(Box::new(backend)), options))
    }

    /// No locks: all work runs at once.
    pub fn off() -> Self {
        Self::build(None, LockOptions::default())
    }

    fn build(backend: Option<Box<dyn Backend>>, options: LockOptions) -> Self {
        let active = TaskTracker::new();
        // A closed tracker still tracks, and its `wait` returns whenever it is empty.
        active.close();
        Self(Arc::new(Shared {
            backend,
            options: Arc::new(options),
            health: Health::default(),
            lingering: linger::Lingering::default(),
            active,
        }))
    }

    /// Runs `work` while holding the request's keys.
    ///
    /// The keys are released when `work` returns, panics or is dropped. If a transaction of
    /// [`Transactions`](super::Transactions) is still open then, around or inside this call, they
    /// are released when it ends, and losing them stops its commit.
    ///
    /// Code inside `work`, on the same task, is the same owner: it gets keys that this `Locks`
    /// already holds for it at once. A task that `work` spawns is another owner.
    pub async fn run<T, E, F>(
        &self,
        request: LockRequest,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
        E: From<LockError>,
    {
        let mut scope = Scope::current();
        let LockRequest {
            mut keys,
            wait,
            linger,
        } = request;
        let mut lease = Lease::default();
        for outer in scope.all_locks() {
            if outer.remove_covered(self, &mut keys) {
                lease.parts.push(outer.state());
            }
        }
        let mut held = None;
        if !keys.is_empty() {
            held = self.take_over(&keys).await;
            if held.is_none() {
                held = self.acquire(keys, Instant::now() + wait).await?;
                held.iter().for_each(|held| self.keep(held, linger));
            }
            lease.skipped = held.is_none();
        }
        if let Some(held) = &held {
            lease.parts.push(held.state());
            scope.locks.push(held.clone());
            if let Some(tx) = &scope.tx {
                tx.adopt(held.clone());
            }
        }
        let result = scope.enter(async { work(lease).await }).await;
        Held::let_go(held).await;
        result
    }

    /// Waits until no lock is held or awaited and no [`LockLayer`](super::LockLayer) call is
    /// running. For a graceful shutdown.
    pub async fn idle(&self) {
        self.0.active.wait().await;
    }

    pub(super) fn activity(&self) -> TaskTrackerToken {
        self.0.active.token()
    }

    /// `None` means that the work is to run without the lock.
    async fn acquire(
        &self,
        keys: Vec<String>,
        deadline: Instant,
    ) -> Result<Option<Arc<Held>>, LockError> {
        let health = &self.0.health;
        if !self.bypassed() {
            let started = Instant::now();
            let taken = self.take(keys.into(), deadline).await;
            health.add_wait(started.elapsed());
            match taken {
                Ok(Some(held)) => {
                    count(&health.acquisitions);
                    if held.state().grant.contended {
                        count(&health.contended);
                    }
                    return Ok(Some(Arc::new(held)));
                }
                Err(busy @ LockError::Busy(_)) => {
                    count(&health.busy);
                    return Err(busy);
                }
                Err(error) if !self.0.options.fail_open => return Err(error),
                Ok(None) | Err(_) => {}
            }
        }
        count(&health.ran_without_lock);
        Ok(None)
    }

    async fn take(
        &self,
        keys: Arc<[String]>,
        deadline: Instant,
    ) -> Result<Option<Held>, LockError> {
        let Some(backend) = &self.0.backend else {
            return Ok(None);
        };
        if keys.len() > backend.max_keys() {
            return Err(LockError::TooManyKeys(backend.max_keys()));
        }
        let mut pending = Pending {
            claim: Some(backend.claim(keys.clone(), self.0.options.clone())),
            activity: self.activity(),
        };
        let Some(claim) = &mut pending.claim else {
            return Ok(None);
        };
        match claim.acquire(deadline).await {
            Ok(grant) => {
                let hold = |claim| Held::start(self.clone(), keys, claim, grant);
                Ok(pending.claim.take().map(hold))
            }
            Err(busy @ LockError::Busy(_)) => {
                pending.claim = None;
                Err(busy)
            }
            Err(error) => {
                self.mark_down(&error);
                Err(error)
            }
        }
    }
}

impl std::fmt::Debug for Locks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Locks").field(&self.0.options).finish()
    }
}

/// Releases an acquire that failed or was dropped: it may have succeeded on the server.
struct Pending {
    claim: Option<Box<dyn Claim>>,
    activity: TaskTrackerToken,
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(mut claim) = self.claim.take() {
            let activity = self.activity.clone();
            spawn_cleanup(async move {
                // If this fails too, the lease expires.
                let _ = claim.release().await;
                drop(activity);
            });
        }
    }
}
