//! A group, as the layers below and the work see it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::scheduler::{Scheduler, Started};
use super::{GroupError, GroupOptions, GroupRequest};
use crate::txlock::{InTransaction, LockRequest};

/// How long a lock stays for the next group, and how often we look for others who want it.
const LINGER: Duration = Duration::from_millis(10);
/// The next group is unlikely to need only keys of a group that has more than this.
const LINGER_KEYS_MAX: usize = 16;
/// After a busy key, no lock lingers for this long: another process sells the same things.
const SHARED_FOR: Duration = Duration::from_secs(1);

pub type Reply<R> = Result<<R as GroupRequest>::Response, GroupError<<R as GroupRequest>::Error>>;

pub struct Queued<R: GroupRequest> {
    pub request: Arc<R>,
    pub reply: oneshot::Sender<Reply<R>>,
}

/// What the callers, the dispatcher and the groups share.
pub struct Shared<R: GroupRequest> {
    state: Mutex<State<R>>,
    epoch: Instant,
    /// Wakes the dispatcher.
    pub changed: Notify,
}

pub struct State<R: GroupRequest> {
    pub scheduler: Scheduler<R::Key, Queued<R>>,
    last_busy: Option<Instant>,
}

impl<R: GroupRequest> Shared<R> {
    pub fn new(options: GroupOptions) -> Self {
        let scheduler = Scheduler::new(options);
        Self {
            state: Mutex::new(State {
                scheduler,
                last_busy: None,
            }),
            epoch: Instant::now(),
            changed: Notify::new(),
        }
    }

    /// The state and the time, which is read under the lock so that it never goes back.
    pub fn lock(&self) -> (MutexGuard<'_, State<R>>, Duration) {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        (state, self.epoch.elapsed())
    }

    pub fn instant(&self, time: Duration) -> Instant {
        self.epoch + time
    }
}

/// Requests that share one lock acquisition and one commit. Cheap to clone.
pub struct Group<R: GroupRequest> {
    pub(super) shared: Arc<Shared<R>>,
    pub(super) started: Arc<Started<R::Key>>,
}

impl<R: GroupRequest> Group<R> {
    /// The keys that no other group of this layer has. Its requests need no others.
    pub fn keys(&self) -> &[R::Key] {
        &self.started.keys
    }

    /// How long this group should wait for its turn, if somebody else had one of its keys before.
    /// Any other group should go on without the keys that it cannot have at once.
    pub fn wait(&self) -> Option<Duration> {
        self.started.wait
    }

    /// The key function for a [`LockLayer`](crate::txlock::LockLayer).
    pub fn lock_request(&self) -> LockRequest {
        let keys = self.keys().iter().map(ToString::to_string);
        let request = LockRequest::new(keys).release_in_background();
        if let Some(wait) = self.started.wait {
            return request.wait(wait);
        }
        let last_busy = self.shared.lock().0.last_busy;
        let is_shared = last_busy.is_some_and(|at| at.elapsed() < SHARED_FOR);
        match is_shared || self.keys().len() > LINGER_KEYS_MAX {
            true => request.skip_busy(),
            false => request.skip_busy().linger(LINGER),
        }
    }

    /// Tells the layer that somebody else holds these keys, for example as locked rows. The
    /// requests that need them leave this group and run later.
    pub fn park<'a>(&self, keys: impl IntoIterator<Item = &'a R::Key>) {
        let (mut state, _) = self.shared.lock();
        for key in keys {
            state.scheduler.park(self.started.id, key);
            state.last_busy = Some(Instant::now());
        }
    }

    pub(super) fn park_named(&self, names: &[String]) {
        if !names.is_empty() {
            let names: HashSet<&String> = names.iter().collect();
            let keys = self.keys().iter();
            self.park(keys.filter(|key| names.contains(&key.to_string())));
        }
    }

    /// The requests to run, in arrival order. It may be empty. Each call chooses them anew, and
    /// the work must return one response for each request of its last call.
    ///
    /// Behind a `LockLayer`, use [`InTransaction::requests`], which leaves out the busy keys.
    pub fn requests(&self) -> Vec<Arc<R>> {
        let (mut state, now) = self.shared.lock();
        let queued = state.scheduler.fill(self.started.id, now);
        queued.map(|queued| queued.request.clone()).collect()
    }
}

impl<R: GroupRequest> InTransaction<Group<R>> {
    /// The group's keys, without those that the lock layer found busy.
    pub fn locked_keys(&self) -> Vec<&R::Key> {
        let busy: HashSet<&String> = self.lease.busy_keys().iter().collect();
        let is_locked = |key: &&R::Key| busy.is_empty() || !busy.contains(&key.to_string());
        self.request.keys().iter().filter(is_locked).collect()
    }

    /// As [`Group::requests`], without those that need a key which the lock layer found busy.
    pub fn requests(&self) -> Vec<Arc<R>> {
        self.request.park_named(self.lease.busy_keys());
        self.request.requests()
    }
}

impl<R: GroupRequest> Clone for Group<R> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            started: self.started.clone(),
        }
    }
}

impl<R: GroupRequest> std::fmt::Debug for Group<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Group").field(&self.started.id).finish()
    }
}
