//! The keys that unanswered requests need, numbered so that the scheduler compares no text.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use super::GroupId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Free,
    /// The group has the key, or is trying for it.
    Taken(GroupId),
    /// Somebody else has the key, and the group is in the queue for it.
    Awaited(GroupId),
    /// The group found that somebody else has the key, and goes on without it.
    Parked(GroupId),
}

pub struct KeyState<K> {
    pub key: K,
    pub used: Use,
    /// Unanswered requests that need it.
    pub requests: usize,
    /// How often in a row somebody else had it.
    pub misses: u32,
    pub retry_at: Duration,
    /// The latest scan in which an earlier request was left waiting for it.
    pub blocked_in: u64,
    /// The latest scan and call in which a request that needs it was passed over.
    pub passed_in: (u64, u64),
}

impl<K> KeyState<K> {
    pub fn is_busy(&self, now: Duration) -> bool {
        matches!(self.used, Use::Awaited(_) | Use::Parked(_)) || self.retry_at > now
    }
}

pub struct Keys<K> {
    ids: HashMap<K, KeyId>,
    states: Vec<KeyState<K>>,
    unused: Vec<KeyId>,
    /// The keys with misses.
    pub missed: BTreeSet<KeyId>,
}

impl<K: Clone + Eq + Hash> Keys<K> {
    pub fn new() -> Self {
        Self {
            ids: HashMap::new(),
            states: Vec::new(),
            unused: Vec::new(),
            missed: BTreeSet::new(),
        }
    }

    pub fn find(&self, key: &K) -> Option<KeyId> {
        self.ids.get(key).copied()
    }

    /// Counts one more request on each distinct key.
    pub fn add_request(&mut self, keys: impl Iterator<Item = K>) -> Vec<KeyId> {
        let mut ids: Vec<KeyId> = keys.map(|key| self.id_of(key)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.iter().for_each(|id| self[*id].requests += 1);
        ids
    }

    pub fn remove_request(&mut self, ids: &[KeyId]) {
        for id in ids {
            self[*id].requests -= 1;
            self.forget_if_unused(*id);
        }
    }

    pub fn forget_if_unused(&mut self, id: KeyId) {
        let state = &self.states[id.0 as usize];
        if state.requests == 0 && state.used == Use::Free {
            self.ids.remove(&state.key);
            self.missed.remove(&id);
            self.unused.push(id);
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.missed.is_empty() && self.unused.len() == self.states.len()
    }

    fn id_of(&mut self, key: K) -> KeyId {
        if let Some(id) = self.find(&key) {
            return id;
        }
        let state = KeyState {
            key: key.clone(),
            used: Use::Free,
            requests: 0,
            misses: 0,
            retry_at: Duration::ZERO,
            blocked_in: 0,
            passed_in: (0, 0),
        };
        let id = match self.unused.pop() {
            Some(id) => {
                self[id] = state;
                id
            }
            None => {
                self.states.push(state);
                KeyId(self.states.len() as u32 - 1)
            }
        };
        self.ids.insert(key, id);
        id
    }
}

impl<K> Index<KeyId> for Keys<K> {
    type Output = KeyState<K>;

    fn index(&self, id: KeyId) -> &KeyState<K> {
        &self.states[id.0 as usize]
    }
}

impl<K> IndexMut<KeyId> for Keys<K> {
    fn index_mut(&mut self, id: KeyId) -> &mut KeyState<K> {
        &mut self.states[id.0 as usize]
    }
}
