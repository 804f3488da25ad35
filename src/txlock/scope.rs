//! The owner of locks and transactions: whatever runs inside one closure, on one task.

use std::sync::Arc;

use super::{Tx, lock::Held};

tokio::task_local! {
    static SCOPE: Scope;
}

/// The locks and the transaction around the running code.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub locks: Vec<Arc<Held>>,
    pub tx: Option<Tx>,
}

impl Scope {
    pub fn current() -> Self {
        SCOPE.try_with(Self::clone).unwrap_or_default()
    }

    pub fn enter<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        SCOPE.scope(self, work)
    }

    /// Every lock of this owner, with those that finished closures left to the transaction.
    pub fn all_locks(&self) -> Vec<Arc<Held>> {
        let mut locks = self.tx.as_ref().map(Tx::locks).unwrap_or_default();
        for lock in &self.locks {
            if !locks.iter().any(|known| Arc::ptr_eq(known, lock)) {
                locks.push(lock.clone());
            }
        }
        locks
    }
}

/// Runs `work` to its end even if the caller stops waiting. A panic reaches the caller.
pub(super) async fn uncancellable<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    match tokio::spawn(work).await.map_err(|e| e.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Spawns from a destructor, which may run after the runtime is gone.
pub(super) fn spawn_cleanup(cleanup: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(cleanup);
    }
}
