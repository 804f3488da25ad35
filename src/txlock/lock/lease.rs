//! The holder's view of its lock.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};

use super::held::LeaseState;

/// Tells the holder about its lock. It cannot release the lock, and does not keep it alive.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    /// The outer locks that were re-entered, then the one taken for this call.
    pub(super) parts: Vec<Arc<LeaseState>>,
    pub(super) skipped: bool,
    pub(super) busy: Arc<[String]>,
}

impl Lease {
    /// `false` if the work runs without the lock: locking is off, or failed open.
    pub fn is_locked(&self) -> bool {
        !self.skipped
    }

    /// The keys that [`LockRequest::skip_busy`](super::LockRequest::skip_busy) went on without.
    pub fn busy_keys(&self) -> &[String] {
        &self.busy
    }

    /// Whether the lock was taken at the first try. Another owner may still have held it, and
    /// released it, since this process last did.
    pub fn is_uncontended(&self) -> bool {
        self.is_locked() && self.parts.iter().all(|part| !part.grant.contended)
    }

    /// The fencing token: a number above that of every earlier holder of these keys. It protects
    /// only a resource that remembers the highest token it has seen and refuses lower ones.
    ///
    /// `None` without a lock, and on Redlock, whose nodes share no counter. On Redis it keeps
    /// rising through a restart or failover only if the server's clock does not go back.
    pub fn fence(&self) -> Option<u64> {
        let fences = self.parts.iter().filter_map(|part| part.grant.fence);
        fences.max().filter(|_| self.is_locked())
    }

    /// Whether the lock can no longer be relied on: it expired, was taken away, reached
    /// [`max_hold`](super::LockOptions::max_hold), or was released.
    pub fn is_lost(&self) -> bool {
        self.parts.iter().any(|part| part.is_lost())
    }

    /// Completes when the lease is lost; never, if there is no lock.
    pub async fn lost(&self) {
        let signals = self.parts.iter().map(|part| part.ended.cancelled());
        if FuturesUnordered::from_iter(signals).next().await.is_none() {
            std::future::pending().await
        }
    }
}
