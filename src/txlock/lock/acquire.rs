//! Asks the back end for keys.

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Held, Locks, health::count};
use crate::txlock::{LockError, backend::Claim, scope::spawn_cleanup};

/// For a back end that takes all keys or none: how often to try again without the busy ones.
const TRIES_MAX: usize = 3;

pub struct Taken {
    pub held: Held,
    /// The keys that were left out.
    pub busy: Vec<String>,
}

impl Locks {
    /// Without a `deadline`, it takes the keys that are free. `None` means that the work is to run
    /// without the lock.
    pub(super) async fn acquire(
        &self,
        keys: Vec<String>,
        deadline: Option<Instant>,
    ) -> Result<Option<Taken>, LockError> {
        let health = &self.0.health;
        if !self.bypassed() {
            let started = Instant::now();
            let taken = match deadline {
                Some(_) => self.take(keys.into(), deadline).await,
                None => self.take_free(keys.into()).await,
            };
            health.add_wait(started.elapsed());
            match taken {
                Ok(Some(taken)) => {
                    count(&health.acquisitions);
                    if taken.held.state().grant.contended {
                        count(&health.contended);
                    }
                    return Ok(Some(taken));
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

    async fn take_free(&self, mut keys: Arc<[String]>) -> Result<Option<Taken>, LockError> {
        let mut busy = Vec::new();
        for _ in 0..TRIES_MAX {
            match self.take(keys.clone(), None).await {
                Err(LockError::Busy(found)) => {
                    keys = without(&keys, &found);
                    busy.extend(found);
                }
                Ok(Some(mut taken)) => {
                    taken.busy.append(&mut busy);
                    return Ok(Some(taken));
                }
                other => return other,
            }
            if keys.is_empty() {
                break;
            }
        }
        busy.sort_unstable();
        Err(LockError::Busy(busy))
    }

    async fn take(
        &self,
        mut keys: Arc<[String]>,
        deadline: Option<Instant>,
    ) -> Result<Option<Taken>, LockError> {
        let Some(backend) = &self.0.backend else {
            return Ok(None);
        };
        if keys.len() > backend.max_keys() {
            return Err(LockError::TooManyKeys(backend.max_keys()));
        }
        let mut pending = Pending {
            claim: None,
            activity: self.activity(),
        };
        let claim = backend.claim(keys.clone(), self.0.options.clone());
        let claim = pending.claim.insert(claim);
        let granted = match deadline {
            Some(deadline) => claim
                .acquire(deadline)
                .await
                .map(|grant| (grant, Vec::new())),
            None => claim.acquire_free().await,
        };
        match granted {
            Ok((grant, busy)) => {
                if !busy.is_empty() {
                    keys = without(&keys, &busy);
                }
                let hold = |claim| Held::start(self.clone(), keys, claim, grant);
                Ok(pending
                    .claim
                    .take()
                    .map(hold)
                    .map(|held| Taken { held, busy }))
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

/// `busy` is sorted.
pub(in crate::txlock) fn without(keys: &[String], busy: &[String]) -> Arc<[String]> {
    let free = keys.iter().filter(|key| busy.binary_search(key).is_err());
    free.cloned().collect()
}

/// Releases an acquire that failed or was dropped: it may have succeeded on the server.
pub struct Pending {
    pub claim: Option<Box<dyn Claim>>,
    pub activity: TaskTrackerToken,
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
