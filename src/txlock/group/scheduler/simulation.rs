//! Drives the scheduler through seeded runs with thousands of keys, keys that others hold, bad
//! requests, failed groups and heavy calls. It is woken exactly as the dispatcher would wake it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Ending, GroupOptions, Scheduler, Started};

const KEYS: u32 = 3_000;
/// Others hold some of these keys for seconds at a time.
const SHARED_KEYS: u32 = 1_000;
const ARRIVALS_UNTIL_MS: u64 = 3_000;
/// The slowest group takes 25 ms. A bystander waits for one, and its own may fail and be halved.
const BYSTANDER_WAIT_MAX_MS: u64 = 150;

struct Sent {
    keys: Vec<u32>,
    weight: usize,
    call: usize,
    at: u64,
    is_bad: bool,
    /// No other request ever names its key.
    is_bystander: bool,
    /// It, or an earlier request of its call, has been found to need a key that others hold.
    may_be_passed: bool,
}

struct Running {
    started: Started<u32>,
    due: u64,
    gives_up: u64,
    requests: Option<Vec<usize>>,
}

struct Simulation {
    scheduler: Scheduler<u32, usize>,
    options: GroupOptions,
    random: StdRng,
    now: u64,
    ask_at: Option<Duration>,
    is_woken: bool,
    sent: Vec<Sent>,
    /// The unanswered requests of each key.
    waiting: BTreeMap<u32, BTreeSet<usize>>,
    held_until: BTreeMap<u32, u64>,
    running: Vec<Running>,
    seen: BTreeMap<&'static str, usize>,
}

impl Simulation {
    fn time(&self) -> Duration {
        Duration::from_millis(self.now)
    }

    fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn is_held(&self, key: &u32) -> bool {
        self.held_until.get(key).is_some_and(|end| *end > self.now)
    }

    fn arrive(&mut self) {
        if self.now % 700 == 1 {
            let end = self.now + self.random.random_range(50..2_500);
            let first = self.random.random_range(0..3) * 300;
            self.held_until
                .extend((first..first + 400).map(|key| (key, end)));
        }
        for _ in 0..self.random.random_range(0..3) {
            let unused = KEYS + self.sent.len() as u32;
            match self.random.random_range(0..200) {
                0 => self.call(60, 40, SHARED_KEYS..SHARED_KEYS + 200),
                1..4 => self.call(30, 2, 0..20),
                4..20 => self.call(1, 1, unused..unused + 1),
                20..80 => self.call(1, 1, 0..3),
                _ => self.call(1, 3, 0..KEYS),
            }
        }
    }

    fn call(&mut self, count: usize, lines_max: usize, keys: std::ops::Range<u32>) {
        let first = self.sent.len();
        for _ in 0..count {
            let lines = self.random.random_range(1..=lines_max);
            let is_bystander = keys.start >= KEYS;
            let request = Sent {
                keys: (0..lines)
                    .map(|_| self.random.random_range(keys.clone()))
                    .collect(),
                weight: lines * if count > 1 { 3 } else { 1 },
                call: first,
                at: self.now,
                is_bad: !is_bystander && self.random.random_bool(0.002),
                is_bystander,
                may_be_passed: false,
            };
            self.sent.push(request);
        }
        let (sent, now) = (&self.sent, self.time());
        let needs = |request: &usize, keys: &mut Vec<u32>| {
            keys.extend(&sent[*request].keys);
            sent[*request].weight
        };
        let Some(is_news) = self.scheduler.push(first..sent.len(), needs, now) else {
            assert!(!sent[first].is_bystander, "a bystander found no room");
            return self.note("refused");
        };
        self.is_woken |= is_news;
        for (request, Sent { keys, .. }) in sent.iter().enumerate().skip(first) {
            for key in keys {
                let waiting = self.waiting.entry(*key).or_default();
                waiting.insert(request);
                assert!(waiting.len() <= self.options.queue_per_key_max);
            }
        }
        assert!(self.scheduler.unanswered() <= self.options.queue_max);
    }

    fn answered(&mut self, request: usize) {
        let sent = &self.sent[request];
        for key in BTreeSet::from_iter(&sent.keys) {
            assert!(
                self.waiting.get_mut(key).unwrap().remove(&request),
                "answered twice"
            );
        }
        let waited = self.now - sent.at;
        assert!(
            !sent.is_bystander || waited <= BYSTANDER_WAIT_MAX_MS,
            "a bystander was answered after {waited} ms"
        );
    }

    fn dispatch(&mut self) {
        if !std::mem::take(&mut self.is_woken) && self.ask_at.is_none_or(|at| at > self.time()) {
            return;
        }
        for request in self.scheduler.expire(self.time()) {
            assert!(self.now - self.sent[request].at >= self.options.wait_max.as_millis() as u64);
            self.note("expired");
            self.answered(request);
        }
        self.ask_at = loop {
            let started = match self.scheduler.start(self.time()) {
                Ok(started) => started,
                Err(ask_at) => break ask_at,
            };
            let mut taken = self.running.iter().flat_map(|other| &other.started.keys);
            let keys = BTreeSet::from_iter(&started.keys);
            assert!(
                taken.all(|key| !keys.contains(key)),
                "a key is in two groups"
            );
            self.running.push(Running {
                due: self.now + self.random.random_range(1..=3),
                gives_up: self.now + started.wait.map_or(0, |wait| wait.as_millis() as u64),
                started,
                requests: None,
            });
            assert!(self.running.len() <= self.options.groups_max);
            if self.running.len() > 2 {
                self.note("parallel");
            }
        };
    }

    /// Returns the group if it goes on.
    fn take_locks(&mut self, mut group: Running) -> Option<Running> {
        let id = group.started.id;
        let busy: Vec<u32> = group
            .started
            .keys
            .iter()
            .copied()
            .filter(|key| self.is_held(key))
            .collect();
        if !busy.is_empty() && self.now < group.gives_up {
            return Some(group);
        }
        busy.iter().for_each(|key| self.scheduler.park(id, key));
        if !busy.is_empty() && group.started.wait.is_some() {
            self.note("gave up");
            self.end(&group, Ending::Retry);
            return None;
        }
        let requests: Vec<usize> = self.scheduler.fill(id, self.time()).copied().collect();
        self.check_group(&group, &requests, &busy);
        let weight: usize = requests
            .iter()
            .map(|request| self.sent[*request].weight)
            .sum();
        assert!(weight <= 2 * self.options.group_weight_max);
        group.due = self.now + 2 + weight as u64 / 100;
        group.requests = Some(requests);
        Some(group)
    }

    fn check_group(&mut self, group: &Running, requests: &[usize], busy: &[u32]) {
        assert!(requests.is_sorted());
        for request in requests {
            let sent = &self.sent[*request];
            let mut has_passed = false;
            for key in &sent.keys {
                assert!(group.started.keys.contains(key) && !busy.contains(key));
                let earlier = self.waiting[key].range(..request);
                for passed in earlier.filter(|earlier| !requests.contains(earlier)) {
                    let passed = &self.sent[*passed];
                    assert!(
                        passed.may_be_passed && passed.call != sent.call,
                        "out of order on {key}"
                    );
                    has_passed = true;
                }
            }
            if has_passed {
                self.note("passed");
            }
        }
    }

    /// Marks the requests on a key that others hold, and the rest of their calls.
    fn mark_passable(&mut self) {
        // The scheduler learns only at its next try that a key has been released.
        let keys = &self.scheduler.keys;
        let is_missed = |key| keys.find(key).is_some_and(|id| keys[id].misses > 0);
        let was_held = |key| self.held_until.contains_key(key) && is_missed(key);
        let held = self
            .waiting
            .iter()
            .filter(|(key, _)| self.is_held(key) || was_held(key));
        for first in Vec::from_iter(held.flat_map(|(_, requests)| requests).copied()) {
            let call = self.sent[first].call;
            let rest = self.sent[first..]
                .iter_mut()
                .take_while(|it| it.call == call);
            rest.for_each(|sent| sent.may_be_passed = true);
        }
    }

    fn commit(&mut self, group: &Running, requests: &[usize]) {
        let has_bad = requests.iter().any(|request| self.sent[*request].is_bad);
        let ending = match has_bad {
            true => Ending::Split,
            false if self.random.random_bool(0.02) => Ending::Retry,
            false => Ending::Answer,
        };
        let answered = self.end(group, ending);
        if ending == Ending::Answer || (has_bad && requests.len() == 1) {
            assert_eq!(answered, requests);
            self.note(if has_bad { "failed alone" } else { "committed" });
        } else {
            assert_eq!(answered, [0; 0]);
        }
    }

    fn end(&mut self, group: &Running, ending: Ending) -> Vec<usize> {
        let answered = self.scheduler.end(group.started.id, ending, self.time());
        answered.iter().for_each(|request| self.answered(*request));
        self.is_woken = true;
        answered
    }

    fn run(seed: u64) -> BTreeMap<&'static str, usize> {
        let options = GroupOptions {
            group_weight_max: 1_000,
            queue_max: 4_000,
            queue_per_key_max: 150,
            wait_max: Duration::from_secs(2),
            ..GroupOptions::default()
        };
        let mut run = Self {
            scheduler: Scheduler::new(options.clone()),
            options,
            random: StdRng::seed_from_u64(seed),
            now: 0,
            ask_at: None,
            is_woken: false,
            sent: Vec::new(),
            waiting: BTreeMap::new(),
            held_until: BTreeMap::new(),
            running: Vec::new(),
            seen: BTreeMap::new(),
        };
        while run.now < ARRIVALS_UNTIL_MS || !run.scheduler.is_idle() {
            assert!(
                run.now < ARRIVALS_UNTIL_MS + 3_200,
                "a request was never answered"
            );
            run.now += 1;
            if run.now < ARRIVALS_UNTIL_MS {
                run.arrive();
            }
            run.mark_passable();
            for group in std::mem::take(&mut run.running) {
                let goes_on = match group.requests.clone() {
                    _ if group.due > run.now => Some(group),
                    None => run.take_locks(group),
                    Some(requests) => {
                        run.commit(&group, &requests);
                        None
                    }
                };
                run.running.extend(goes_on);
            }
            run.dispatch();
            run.waiting.retain(|_, requests| !requests.is_empty());
        }
        assert!(run.waiting.is_empty() && run.scheduler.keys.is_empty());
        run.seen
    }
}

#[test]
fn order_exclusion_and_bounds_hold_in_seeded_runs() {
    let mut seen = BTreeSet::new();
    for seed in 0..4 {
        seen.extend(Simulation::run(seed).into_keys());
    }
    let all = [
        "committed",
        "expired",
        "failed alone",
        "gave up",
        "parallel",
        "passed",
        "refused",
    ];
    assert_eq!(Vec::from_iter(seen), all, "the runs are too tame");
}

#[test]
fn a_key_is_stuck_only_after_a_wait_has_failed() {
    let (mut scheduler, now) = (Scheduler::new(GroupOptions::default()), Duration::ZERO);
    let needs = |_: &usize, keys: &mut Vec<u32>| {
        keys.push(7);
        1
    };
    scheduler.push(0..10, needs, now).unwrap();
    for waits in [false, true] {
        let group = scheduler.start(now).ok().unwrap();
        assert_eq!(
            (group.wait.is_some(), scheduler.is_stuck(&7)),
            (waits, false)
        );
        scheduler.park(group.id, &7);
        scheduler.end(group.id, Ending::Retry, now);
    }
    assert!(scheduler.is_stuck(&7));
}

#[test]
fn processes_take_turns_after_a_good_wait_and_until_a_failed_one() {
    let (mut scheduler, now) = (Scheduler::new(GroupOptions::default()), Duration::ZERO);
    let needs = |first: &u32, keys: &mut Vec<u32>| {
        keys.extend([*first, first + 1]);
        2
    };
    let mut run = |carts: &[u32], busy: Option<u32>| {
        scheduler.push(carts.iter().copied(), needs, now).unwrap();
        let group = scheduler.start(now).ok().unwrap();
        busy.iter().for_each(|key| scheduler.park(group.id, key));
        let ending = match (busy, group.wait) {
            (Some(_), Some(_)) => Ending::Retry,
            _ => Ending::Answer,
        };
        let size = scheduler.fill(group.id, now).count();
        scheduler.end(group.id, ending, now);
        (group.wait.is_some(), size)
    };
    assert_eq!(run(&[0; 4], Some(0)), (false, 0));
    assert_eq!(run(&[], None), (true, 4));
    assert_eq!(run(&[10, 20], None), (true, 2));
    assert_eq!(run(&[30, 40], Some(30)), (true, 1));
    assert_eq!(run(&[], None), (false, 2));
}
