//! The interface that a lock back end implements. [`Locks`](super::Locks) adds the watchdog,
//! re-entrancy, health and counters on top.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::time::Instant;

use super::{LockError, LockOptions};

mod postgres;
pub(super) mod redis;
#[cfg(feature = "zookeeper")]
mod zookeeper;

/// A store of locks. Pass one to [`Locks::new`](super::Locks::new).
pub trait Backend: Send + Sync + 'static {
    /// Prepares one owner's claim on `keys`, which are sorted, distinct and not empty. No I/O.
    fn claim(&self, keys: Arc<[String]>, options: Arc<LockOptions>) -> Box<dyn Claim>;

    /// The most keys that one claim may have.
    fn max_keys(&self) -> usize {
        usize::MAX
    }

    /// Whether anybody is queued for one of the keys, or `None` if this back end cannot tell.
    fn has_waiters(
        &self,
        _keys: &[String],
        _options: &LockOptions,
    ) -> BoxFuture<'_, Result<Option<bool>, LockError>> {
        async { Ok(None) }.boxed()
    }
}

/// One owner's claim. Each method bounds its own wait for the server.
pub trait Claim: Send + 'static {
    /// Takes all the keys or none, queueing until `deadline`. Tries at least once, and leaves the
    /// queue before it reports [`LockError::Busy`].
    fn acquire(&mut self, deadline: Instant) -> BoxFuture<'_, Result<Grant, LockError>>;

    /// Takes the keys that are free now, and gives the others, sorted. The claim then covers only
    /// those that it took. By default it takes all or none, and is asked again without the busy ones.
    fn acquire_free(&mut self) -> BoxFuture<'_, Result<(Grant, Vec<String>), LockError>> {
        self.acquire(Instant::now())
            .map_ok(|grant| (grant, Vec::new()))
            .boxed()
    }

    /// Extends the lease by its TTL. `false` means that the keys are no longer this owner's.
    fn renew(&mut self) -> BoxFuture<'_, Result<bool, LockError>>;

    /// Gives up the keys, and any place in a queue. Also called after an `acquire` or `renew`
    /// that failed or was dropped half-way.
    fn release(&mut self) -> BoxFuture<'_, Result<(), LockError>>;
}

/// A successful [`Claim::acquire`].
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    /// A moment no later than the start of the lease on the server.
    pub since: Instant,
    /// How long the server keeps the keys without a renewal.
    pub ttl: Duration,
    /// A number above that of every earlier grant of these keys, if the back end has one.
    pub fence: Option<u64>,
    /// Whether the first try failed.
    pub contended: bool,
}

/// FNV-1a, which unlike the standard library's hash is the same in every build. Keys that collide
/// merely share a lock.
fn stable_hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
