//! Decides which requests share a group, and when. It does no I/O and reads no clock.
//!
//! The invariant: **a key is in at most one group at a time.** A group goes through
//! [`start`](Scheduler::start), which gives it keys, [`fill`](Scheduler::fill), which gives it
//! requests once it has the locks, and [`end`](Scheduler::end).
//!
//! A key that somebody else holds is *busy*, and the requests that need it are passed over. The
//! next group tries it again. After that a group waits for it, together with the other keys of
//! those requests. If that fails too, it is waited for alone, so that it holds up no other key.
//!
//! Processes that each hold a part of the keys can run few requests that need several. So when a
//! group with such a request has waited and got its keys, the processes *take turns* for a while:
//! one group at a time waits for the keys of all requests. A wait that fails ends this at once.

mod keys;
mod select;
#[cfg(test)]
mod simulation;

use std::hash::Hash;
use std::time::Duration;

use self::keys::{KeyId, Keys, Use};
use self::select::{Wanted, keep_earliest};
use super::GroupOptions;

/// After this many misses, a group queues for a key instead of trying once.
const MISSES_TO_WAIT: u32 = 2;
/// A key with this many requests is queued for after its first miss.
const HOT_KEY_REQUESTS: usize = 4;
const LOCK_WAIT_MIN: Duration = Duration::from_millis(100);
const LOCK_WAIT_MAX: Duration = Duration::from_secs(1);
const TAKE_TURNS_FOR: Duration = Duration::from_secs(1);
const RETRY_DELAY_MAX: Duration = Duration::from_millis(128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(u64);

/// A group that is to take its locks now.
pub struct Started<K> {
    pub id: GroupId,
    pub keys: Vec<K>,
    /// How long to queue for all the keys. Without it, the group takes those that are free.
    pub wait: Option<Duration>,
}

/// What becomes of a group's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// They leave the queue, to be answered.
    Answer,
    /// They run again.
    Retry,
    /// They run again in groups of half the size. One that was alone is answered.
    Split,
    /// The same, but one that was alone runs again after a pause.
    SplitOrDelay,
}

struct Request<P> {
    payload: P,
    keys: Vec<KeyId>,
    weight: usize,
    /// The requests of one call stand together in the queue.
    call: u64,
    arrived: Duration,
    retry_at: Duration,
    group: Option<GroupId>,
    group_size_max: usize,
}

struct Group {
    id: GroupId,
    keys: Vec<KeyId>,
    weight: usize,
    kind: Kind,
    filled_at: Option<Duration>,
}

/// How a group takes its locks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It takes the keys that are free.
    Free,
    /// It waits for the keys of the requests that need a busy key.
    Contended,
    /// It waits while the processes take turns, so its wait says nothing about busy keys.
    Turn,
    /// It waits for one key that others have waited for in vain.
    Stuck(KeyId),
}

impl Kind {
    fn waits(self) -> bool {
        self != Self::Free
    }

    fn is_stuck(self) -> bool {
        matches!(self, Self::Stuck(_))
    }
}

/// `P` is what a request carries. Times count from any fixed moment.
pub struct Scheduler<K, P> {
    options: GroupOptions,
    keys: Keys<K>,
    /// Every unanswered request, in arrival order.
    queue: Vec<Request<P>>,
    groups: Vec<Group>,
    last_id: u64,
    scans: u64,
    /// The weight that may be ready for a group, and whether `start` has a time set for it.
    ready_weight: usize,
    has_start_time: bool,
    /// Rises at once with the time that a group takes, and falls slowly.
    slow_group_took: Duration,
    takes_turns_until: Duration,
}

impl<K: Clone + Eq + Hash, P> Scheduler<K, P> {
    pub fn new(options: GroupOptions) -> Self {
        Self {
            options,
            keys: Keys::new(),
            queue: Vec::new(),
            groups: Vec::new(),
            last_id: 0,
            scans: 0,
            ready_weight: 0,
            has_start_time: false,
            slow_group_took: Duration::ZERO,
            takes_turns_until: Duration::ZERO,
        }
    }

    pub fn unanswered(&self) -> usize {
        self.queue.len()
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.groups.is_empty()
    }

    /// Whether a group has waited for `key` in vain. Taking turns with others does not count.
    pub fn is_stuck(&self, key: &K) -> bool {
        self.keys
            .find(key)
            .is_some_and(|id| self.keys[id].misses > MISSES_TO_WAIT)
    }

    /// Queues all the requests of one call, or none if there is no room. Otherwise it tells
    /// whether [`Self::start`] has something new to consider.
    pub fn push(
        &mut self,
        requests: impl Iterator<Item = P>,
        needs: impl Fn(&P, &mut Vec<K>) -> usize,
        now: Duration,
    ) -> Option<bool> {
        self.last_id += 1;
        let (first, mut keys) = (self.queue.len(), Vec::new());
        let (mut has_room, mut ready_weight) = (true, self.ready_weight);
        for payload in requests {
            let weight = needs(&payload, &mut keys).max(1);
            let keys = self.keys.add_request(keys.drain(..));
            let states = || keys.iter().map(|id| &self.keys[*id]);
            has_room = self.queue.len() < self.options.queue_max
                && states().all(|key| key.requests <= self.options.queue_per_key_max);
            if states().all(|key| key.used == Use::Free) {
                ready_weight += weight;
            }
            self.queue.push(Request {
                payload,
                keys,
                weight,
                call: self.last_id,
                arrived: now,
                retry_at: now,
                group: None,
                group_size_max: usize::MAX,
            });
            if !has_room {
                break;
            }
        }
        if !has_room {
            for request in self.queue.drain(first..) {
                self.keys.remove_request(&request.keys);
            }
            return None;
        }
        let is_news = ready_weight > self.ready_weight
            && self.groups.len() < self.options.groups_max
            && (!self.has_start_time || ready_weight >= self.options.parallel_weight);
        self.ready_weight = ready_weight;
        Some(is_news)
    }

    /// Removes the requests that have waited too long.
    pub fn expire(&mut self, now: Duration) -> Vec<P> {
        let wait_max = self.options.wait_max;
        let late = (self.queue).partition_point(|request| request.arrived + wait_max <= now);
        self.remove(late, None)
    }

    /// The next group. If there is none, it gives the time at which to ask again, unless only a
    /// push or the end of a group can change the answer.
    pub fn start(&mut self, now: Duration) -> Result<Started<K>, Option<Duration>> {
        let oldest = self.queue.iter().find(|request| request.group.is_none());
        let mut ask_at = oldest.map(|request| request.arrived + self.options.wait_max);
        (self.ready_weight, self.has_start_time) = (0, false);
        if oldest.is_none() || self.groups.len() >= self.options.groups_max.max(1) {
            return Err(ask_at);
        }
        let takes_turns = now < self.takes_turns_until;
        if takes_turns && self.groups.iter().any(|group| !group.kind.is_stuck()) {
            keep_earliest(&mut ask_at, self.takes_turns_until);
            return Err(ask_at);
        }
        if let Some(group) = self.start_waiting(now, takes_turns) {
            return Ok(group);
        }
        let selection = self.select(Wanted::Free, now);
        if let Some(ready_since) = selection.ready_since {
            if takes_turns {
                return Ok(self.add_group(&selection.requests, Kind::Turn));
            }
            // Small groups cost more for each request, so a few requests wait for company.
            let start_at = ready_since + self.options.parallel_delay;
            if self.groups.iter().all(|group| group.kind.waits())
                || selection.weight >= self.options.parallel_weight
                || start_at <= now
            {
                return Ok(self.add_group(&selection.requests, Kind::Free));
            }
            (self.ready_weight, self.has_start_time) = (selection.weight, true);
            keep_earliest(&mut ask_at, start_at);
        }
        if let Some(retry_at) = selection.next_retry {
            keep_earliest(&mut ask_at, retry_at);
        }
        Err(ask_at)
    }

    /// Fewer than half the groups may wait, so that busy keys leave room for free ones.
    fn start_waiting(&mut self, now: Duration, takes_turns: bool) -> Option<Started<K>> {
        let waiting = self
            .groups
            .iter()
            .filter(|group| group.kind.waits())
            .count();
        if waiting >= (self.options.groups_max.saturating_sub(1) / 2).max(1) {
            return None;
        }
        let missed = self.keys.missed.iter().map(|id| (*id, &self.keys[*id]));
        let due = missed.filter(|(_, key)| key.used == Use::Free && key.retry_at <= now);
        let alone = (due.clone())
            .filter(|(_, key)| key.misses > MISSES_TO_WAIT)
            .max_by_key(|(_, key)| key.requests)
            .map(|(id, _)| id);
        if !takes_turns && due.into_iter().any(|(_, key)| key.misses == MISSES_TO_WAIT) {
            let requests = self.select(Wanted::Contended, now).requests;
            if !requests.is_empty() {
                return Some(self.add_group(&requests, Kind::Contended));
            }
        }
        alone.map(|key| self.add_group(&[], Kind::Stuck(key)))
    }

    fn add_group(&mut self, requests: &[usize], kind: Kind) -> Started<K> {
        // The groups ahead in the queue probably take as long as ours do.
        let usual_wait = (4 * self.slow_group_took).clamp(LOCK_WAIT_MIN, LOCK_WAIT_MAX);
        let (key, wait) = match kind {
            Kind::Free => (None, None),
            Kind::Contended | Kind::Turn => (None, Some(usual_wait)),
            Kind::Stuck(key) => (Some(key), Some(LOCK_WAIT_MAX)),
        };
        self.last_id += 1;
        let id = GroupId(self.last_id);
        let needed = requests.iter().flat_map(|place| &self.queue[*place].keys);
        let mut keys = Vec::new();
        for key in needed.chain(&key) {
            let state = &mut self.keys[*key];
            if state.used == Use::Free {
                keys.push(*key);
                state.used = match wait.is_some() && state.misses > 0 {
                    true => Use::Awaited(id),
                    false => Use::Taken(id),
                };
            }
        }
        let names = keys.iter().map(|key| self.keys[*key].key.clone()).collect();
        let weight = self.assign(requests, id);
        self.groups.push(Group {
            id,
            keys,
            weight,
            kind,
            filled_at: None,
        });
        Started {
            id,
            keys: names,
            wait,
        }
    }

    fn assign(&mut self, requests: &[usize], id: GroupId) -> usize {
        let weights = requests.iter().map(|place| {
            self.queue[*place].group = Some(id);
            self.queue[*place].weight
        });
        weights.sum()
    }

    /// Notes that somebody else holds `key`. The group's next `fill` leaves its requests out.
    pub fn park(&mut self, id: GroupId, key: &K) {
        if let Some(key) = self.keys.find(key)
            && [Use::Taken(id), Use::Awaited(id)].contains(&self.keys[key].used)
        {
            self.keys[key].used = Use::Parked(id);
        }
    }

    /// The group's requests, in arrival order: all that can go with the keys that it has now.
    pub fn fill(&mut self, id: GroupId, now: Duration) -> impl Iterator<Item = &P> {
        let mut requests = Vec::new();
        if let Some(index) = self.groups.iter().position(|group| group.id == id) {
            let group = &mut self.groups[index];
            (group.weight, group.filled_at) = (0, Some(now));
            for key in &group.keys {
                if self.keys[*key].used == Use::Awaited(id) {
                    self.keys[*key].used = Use::Taken(id);
                }
            }
            for request in &mut self.queue {
                request.group.take_if(|group| *group == id);
            }
            requests = self.select(Wanted::CoveredBy(id), now).requests;
            self.groups[index].weight = self.assign(&requests, id);
        }
        requests.into_iter().map(|place| &self.queue[place].payload)
    }

    /// Frees the group's keys, and returns the requests that are to be answered, in order.
    pub fn end(&mut self, id: GroupId, ending: Ending, now: Duration) -> Vec<P> {
        let Some(index) = self.groups.iter().position(|group| group.id == id) else {
            return Vec::new();
        };
        let group = self.groups.swap_remove(index);
        if matches!(group.kind, Kind::Contended | Kind::Turn) {
            let is_parked = |key: &KeyId| self.keys[*key].used == Use::Parked(id);
            let has_many_keys = |it: &Request<P>| it.group == Some(id) && it.keys.len() > 1;
            if ending != Ending::Answer || group.keys.iter().any(is_parked) {
                self.takes_turns_until = Duration::ZERO;
            } else if group.kind == Kind::Contended && self.queue.iter().any(has_many_keys) {
                self.takes_turns_until = now + TAKE_TURNS_FOR;
            }
        }
        for key in group.keys {
            self.free(key, now);
        }
        // A group without requests says nothing about how long others take.
        if let Some(filled_at) = group
            .filled_at
            .filter(|_| ending == Ending::Answer && group.weight > 0)
        {
            let took = now.saturating_sub(filled_at);
            self.slow_group_took = took.max((7 * self.slow_group_took + took) / 8);
        }
        let is_member = |request: &&mut Request<P>| request.group == Some(id);
        let size = self.queue.iter_mut().filter(is_member).count();
        if ending == Ending::Answer || (ending == Ending::Split && size == 1) {
            return self.remove(self.queue.len(), Some(id));
        }
        for request in self.queue.iter_mut().filter(is_member) {
            request.group = None;
            if ending != Ending::Retry {
                request.group_size_max = size.div_ceil(2);
            }
            if ending == Ending::SplitOrDelay && size == 1 {
                request.retry_at = now + RETRY_DELAY_MAX;
            }
        }
        Vec::new()
    }

    fn free(&mut self, id: KeyId, now: Duration) {
        let key = &mut self.keys[id];
        if matches!(std::mem::replace(&mut key.used, Use::Free), Use::Parked(_)) {
            key.misses += 1;
            if key.requests >= HOT_KEY_REQUESTS {
                key.misses = key.misses.max(MISSES_TO_WAIT);
            }
            key.retry_at = retry_time(key.misses, now);
            self.keys.missed.insert(id);
        } else if std::mem::take(&mut key.misses) > 0 {
            self.keys.missed.remove(&id);
        }
        self.keys.forget_if_unused(id);
    }

    /// Removes, of the first `count` requests, those that are in `group`.
    fn remove(&mut self, count: usize, group: Option<GroupId>) -> Vec<P> {
        let leaving = (self.queue).extract_if(..count, |request| request.group == group);
        let payloads = leaving.map(|request| {
            self.keys.remove_request(&request.keys);
            request.payload
        });
        payloads.collect()
    }
}

/// The delay doubles with each miss. It ends on a multiple of itself, so that many busy keys are
/// tried again by one group.
fn retry_time(misses: u32, now: Duration) -> Duration {
    if misses <= MISSES_TO_WAIT {
        return now;
    }
    let delay = (1 << misses.min(16)).min(RETRY_DELAY_MAX.as_millis() as u64);
    Duration::from_millis((now.as_millis() as u64 + 1).next_multiple_of(delay))
}
