//! Keeps a lock after its work, for the next caller in this process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::{Held, Locks, health::count};

/// With the Postgres back end, each takes a connection.
const LINGERING_MAX: usize = 4;

#[derive(Default)]
pub struct Lingering(Mutex<Vec<Kept>>);

/// One extra share of a lock.
struct Kept {
    held: Arc<Held>,
    was_taken_over: bool,
}

impl Kept {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.held) > 1
    }

    fn is(&self, held: &Weak<Held>) -> bool {
        Arc::as_ptr(&self.held) == held.as_ptr()
    }
}

impl Locks {
    fn lingering(&self) -> MutexGuard<'_, Vec<Kept>> {
        let lingering = self.0.lingering.0.lock();
        lingering.unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes over a lingering lock that has all of `keys` and that nobody is using. Otherwise
    /// returns those that are in the way, which linger no longer.
    pub(super) fn take_over(&self, keys: &[String]) -> Result<Arc<Held>, Vec<Arc<Held>>> {
        let mut lingering = self.lingering();
        let serves =
            |kept: &&mut Kept| !kept.is_in_use() && !kept.held.is_lost() && kept.held.covers(keys);
        if let Some(kept) = lingering
            .iter_mut()
            .find(serves)
            .filter(|_| !self.bypassed())
        {
            count(&self.0.health.acquisitions);
            kept.was_taken_over = true;
            return Ok(kept.held.clone());
        }
        let in_the_way = lingering.extract_if(.., |kept| kept.held.overlaps(keys));
        Err(in_the_way.map(|kept| kept.held).collect())
    }

    pub(super) fn keep(&self, held: &Arc<Held>, linger: Duration) {
        if linger.is_zero() || held.state().grant.contended {
            return;
        }
        let mut lingering = self.lingering();
        if lingering.len() == LINGERING_MAX {
            lingering.remove(0);
        }
        lingering.push(Kept {
            held: held.clone(),
            was_taken_over: false,
        });
        let (locks, keys, held) = (self.clone(), held.keys(), Arc::downgrade(held));
        // Well before the watchdog would give up on it.
        let latest = Instant::now() + self.0.options.max_hold / 2;
        self.0.active.spawn(async move {
            tokio::time::sleep(linger).await;
            while locks.is_used_again(&held)
                && Instant::now() < latest
                && !locks.is_wanted(&keys).await
            {
                tokio::time::sleep(linger).await;
            }
            locks.lingering().retain(|kept| !kept.is(&held));
        });
    }

    /// Whether it is in use, or was taken over since the last time that this was asked.
    fn is_used_again(&self, held: &Weak<Held>) -> bool {
        let mut lingering = self.lingering();
        let kept = lingering.iter_mut().find(|kept| kept.is(held));
        kept.is_some_and(|kept| std::mem::take(&mut kept.was_taken_over) || kept.is_in_use())
    }

    async fn is_wanted(&self, keys: &[String]) -> bool {
        let Some(backend) = &self.0.backend else {
            return true;
        };
        let started = Instant::now();
        let has_waiters = backend.has_waiters(keys, &self.0.options).await;
        match &has_waiters {
            Ok(Some(_)) => self.note_round_trip(started, keys.len()),
            Ok(None) => {}
            Err(error) => self.mark_down(error),
        }
        !matches!(has_waiters, Ok(Some(false))) || self.bypassed()
    }
}
