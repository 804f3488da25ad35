//! Scoped, re-entrant locks over any back end.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{ConfigError, LockError, backend::Backend, scope::Scope};

mod acquire;
mod health;
mod held;
mod lease;
mod linger;
mod options;

pub(super) use acquire::without;
use health::Health;
pub use health::LockStats;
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
            skips_busy,
            awaits_release,
        } = request;
        let mut lease = Lease::default();
        for outer in scope.all_locks() {
            if outer.remove_covered(self, &mut keys) {
                lease.parts.push(outer.state());
            }
        }
        let mut held = None;
        if !keys.is_empty() {
            match self.take_over(&keys) {
                Ok(lingering) => held = Some(lingering),
                Err(in_the_way) => {
                    let_go(in_the_way, awaits_release).await;
                    let deadline = (!skips_busy).then(|| Instant::now() + wait);
                    if let Some(taken) = self.acquire(keys, deadline).await? {
                        lease.busy = taken.busy.into();
                        self.keep(held.insert(Arc::new(taken.held)), linger);
                    }
                }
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
        let_go(held, awaits_release).await;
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
}

async fn let_go(shares: impl IntoIterator<Item = Arc<Held>>, awaits_release: bool) {
    if awaits_release {
        Held::let_go(shares).await;
    } else {
        drop(shares);
    }
}

impl std::fmt::Debug for Locks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Locks").field(&self.0.options).finish()
    }
}
