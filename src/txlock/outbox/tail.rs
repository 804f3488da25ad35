//! The newest commits, read and parsed once for all readers in this instance.
//!
//! A waiting reader is woken only by an event that it wants, so its filter costs almost nothing.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::batch::{Batch, Commit, Types};

/// About a second of the fastest sale. A reader that is further behind asks Postgres.
const BYTES_MAX: usize = 16 << 20;
/// For how long a commit is kept, and the tail is filled after its last reader has gone.
const AGE_MAX: Duration = Duration::from_secs(5);

pub struct Tail(Mutex<State>);

struct State {
    /// Without a gap, the last of them at `end`. Each has the time when it was added.
    commits: VecDeque<(Arc<Commit>, Instant)>,
    end: i64,
    bytes: usize,
    waiters: Vec<Waiter>,
    last_wait: Option<Instant>,
}

struct Waiter {
    after: i64,
    types: Types,
    wake: oneshot::Sender<i64>,
}

/// The end of a wait.
#[derive(Debug, PartialEq)]
pub struct Waited {
    /// The reader wants no event up to this position, and can skip to it.
    pub position: i64,
    /// Whether there is something to read after that position.
    pub is_ready: bool,
}

impl Tail {
    pub fn new(head: i64) -> Self {
        Self(Mutex::new(State {
            commits: VecDeque::new(),
            end: head,
            bytes: 0,
            waiters: Vec::new(),
            last_wait: None,
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn end(&self) -> i64 {
        self.state().end
    }

    /// Whether anybody has waited here lately.
    pub fn has_readers(&self) -> bool {
        let last_wait = self.state().last_wait;
        last_wait.is_some_and(|at| at.elapsed() < AGE_MAX)
    }

    /// Empties the tail. Waiting readers fetch what it leaves out from Postgres.
    pub fn restart_at(&self, position: i64) {
        let mut state = self.state();
        let end = std::mem::replace(&mut state.end, position);
        (state.commits, state.bytes) = (VecDeque::new(), 0);
        for waiter in state.waiters.extract_if(.., |it| it.after < position) {
            let _ = waiter.wake.send(waiter.after.max(end.min(position)));
        }
    }

    /// Adds the commits that follow the tail's end, and wakes the readers that want them.
    pub fn extend(&self, batch: Batch) {
        let mut state = self.state();
        if batch.after != state.end {
            return;
        }
        for commit in batch.commits {
            let wants = |it: &mut Waiter| commit.end > it.after && commit.has_any(&it.types);
            for waiter in state.waiters.extract_if(.., wants) {
                let _ = waiter.wake.send(waiter.after.max(commit.after()));
            }
            (state.end, state.bytes) = (commit.end, state.bytes + commit.bytes());
            state.commits.push_back((commit, Instant::now()));
        }
        state.trim();
    }

    /// Whole commits with about `count` events after `after`, if the tail has the first of them.
    pub fn read(&self, after: i64, count: i64, bytes_max: usize) -> Option<Batch> {
        let state = self.state();
        if !(state.start()..state.end).contains(&after) {
            return None;
        }
        let (mut commits, mut bytes) = (Vec::new(), 0);
        for commit in state.commits_after(after) {
            commits.push(commit.clone());
            bytes += commit.bytes();
            if commit.end >= after + count || bytes >= bytes_max {
                break;
            }
        }
        Some(Batch {
            after,
            head: state.end,
            pruned: 0,
            commits,
        })
    }

    /// Waits up to `limit` for an event of `types` that follows `after`.
    pub async fn wait(&self, after: i64, types: &Types, limit: Duration) -> Waited {
        let ready = |position| Waited {
            position,
            is_ready: true,
        };
        let (wake, mut woken) = oneshot::channel();
        {
            let mut state = self.state();
            state.last_wait = Some(Instant::now());
            state.trim();
            if after < state.start() {
                return ready(after);
            }
            if let Some(commit) = state.commits_after(after).find(|it| it.has_any(types)) {
                return ready(after.max(commit.after()));
            }
            // Only when the list would grow, so that a wait costs the same with any number of them.
            if state.waiters.len() == state.waiters.capacity() {
                state.waiters.retain(|waiter| !waiter.wake.is_closed());
            }
            let types = types.clone();
            state.waiters.push(Waiter { after, types, wake });
        }
        if let Ok(Ok(position)) = timeout(limit, &mut woken).await {
            return ready(position);
        }
        // Under the lock, so that no wanted event is added between these two looks.
        let state = self.state();
        woken.try_recv().map(ready).unwrap_or(Waited {
            position: after.max(state.end),
            is_ready: false,
        })
    }
}

impl State {
    fn start(&self) -> i64 {
        self.commits.front().map_or(self.end, |it| it.0.after())
    }

    fn commits_after(&self, after: i64) -> impl Iterator<Item = &Arc<Commit>> {
        let first = self.commits.partition_point(|it| it.0.end <= after);
        self.commits.range(first..).map(|it| &it.0)
    }

    fn trim(&mut self) {
        while let Some((oldest, added)) = self.commits.front()
            && (added.elapsed() > AGE_MAX || (self.bytes > BYTES_MAX && self.commits.len() > 1))
        {
            self.bytes -= oldest.bytes();
            self.commits.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::txlock::outbox::sql as stored;

    const BRIEFLY: Duration = Duration::from_millis(5);

    /// Adds a commit of one event with `bytes` of data.
    fn add(tail: &Tail, event_type: &str, bytes: usize) {
        let after = tail.end();
        let commit = stored::Commit {
            position: after + 1,
            at: chrono::Utc::now(),
            batch: uuid::Uuid::nil(),
            event_count: 1,
            events: format!("{event_type}\tgig\t1\t{}\n", "0".repeat(bytes)),
        };
        let slice = stored::Slice {
            head: after + 1,
            pruned: 0,
            commits: vec![commit],
        };
        tail.extend(Batch::new(uuid::Uuid::nil(), Some(after), slice));
    }

    /// What a reader of `order.held` at position 10 is told, if `meanwhile` happens while it waits.
    async fn wait_during(meanwhile: impl FnOnce(&Tail)) -> (i64, bool) {
        let (tail, types) = (Tail::new(10), Types::new(&["order.held"]));
        let wait = tail.wait(10, &types, BRIEFLY);
        let (waited, ()) = tokio::join!(biased; wait, async { meanwhile(&tail) });
        (waited.position, waited.is_ready)
    }

    #[tokio::test]
    async fn a_reader_skips_unwanted_events_even_when_they_have_left_the_tail() {
        let unwanted = |tail: &Tail| {
            (0..3).for_each(|_| add(tail, "order.confirmed", BYTES_MAX / 2));
            assert!(tail.read(10, 1, 1).is_none());
        };
        assert_eq!(wait_during(unwanted).await, (13, false));
        let then_wanted = |tail: &Tail| {
            unwanted(tail);
            add(tail, "order.held", 1);
            add(tail, "order.confirmed", 1);
        };
        assert_eq!(wait_during(then_wanted).await, (13, true));
    }

    #[tokio::test]
    async fn a_reader_skips_nothing_that_the_tail_has_not_seen() {
        assert_eq!(wait_during(|tail| tail.restart_at(20)).await, (10, true));
        let (tail, all) = (Tail::new(10), Types::default());
        let behind = tail.wait(9, &all, BRIEFLY).await;
        assert_eq!((behind.position, behind.is_ready), (9, true));
    }
}
