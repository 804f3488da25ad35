//! Keeps a lock for a moment after its work, for the next caller in this process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Held, Locks, health::count};

/// One extra share of the latest lock that was asked to linger.
#[derive(Default)]
pub struct Lingering(Mutex<Option<Arc<Held>>>);

impl Locks {
    fn lingering(&self) -> MutexGuard<'_, Option<Arc<Held>>> {
        self.0
            .lingering
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes over the lingering lock if it has all of `keys` and nobody is using it.
    /// Otherwise it lingers no longer, as it might be in the way.
    pub(super) async fn take_over(&self, keys: &[String]) -> Option<Arc<Held>> {
        let in_the_way = {
            let mut lingering = self.lingering();
            let is_idle = |held: &&Arc<Held>| Arc::strong_count(held) == 1 && !held.is_lost();
            if let Some(held) = lingering
                .as_ref()
                .filter(is_idle)
                .filter(|held| held.covers(keys))
            {
                count(&self.0.health.acquisitions);
                return Some(held.clone());
            }
            lingering.take()
        };
        Held::let_go(in_the_way).await;
        None
    }

    pub(super) fn keep(&self, held: &Arc<Held>, linger: Duration) {
        if linger.is_zero() || held.state().grant.contended {
            return;
        }
        *self.lingering() = Some(held.clone());
        let (locks, kept) = (self.clone(), Arc::downgrade(held));
        self.0.active.spawn(async move {
            tokio::time::sleep(linger).await;
            locks
                .lingering()
                .take_if(|held| Arc::as_ptr(held) == kept.as_ptr());
        });
    }
}
