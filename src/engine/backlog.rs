//! The requests that wait for a group, and the choice of which go next.
//!
//! The main lane takes all that nobody is known to hold up. The side lane retries the rest now
//! and then, so a busy key defers only the requests that need it.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashSet;

use super::group::{Group, distinct};
use super::job::{Caller, Job, Passed};
use super::lane::Leftovers;
use crate::domain::Sku;

pub const LARGEST_GROUP: usize = 2_000;
/// Bounds a group of large carts by its SKUs as well.
const MOST_SKUS: usize = 8_000;
const MOST_WAITING: usize = 8_192;
/// Longer than a frozen instance can hold a key.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// What the side lane is to do.
pub enum Side {
    Nothing,
    /// Find out whether these SKUs are still busy.
    Probe(Vec<Sku>),
    Jobs(Vec<Job>),
}

#[derive(Default)]
pub struct Backlog {
    /// In arrival order.
    jobs: Vec<Job>,
    /// Held by another instance or transaction when last tried.
    busy: HashSet<Sku>,
    in_side_lane: HashSet<Sku>,
    /// The side lane's latest run is a probe, and has found nothing busy.
    probe_passed: bool,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn extend(&mut self, jobs: impl Iterator<Item = Job>) {
        self.jobs.extend(jobs);
    }

    /// Removes the callers who have waited too long, and the latest if too many wait.
    pub fn shed(&mut self) -> Vec<Caller> {
        let late = self
            .jobs
            .partition_point(|(_, caller)| caller.since.elapsed() > LONGEST_WAIT);
        let mut shed: Vec<Job> = self.jobs.drain(..late).collect();
        // Those that can go now are not a backlog: a busy SKU must not crowd out the others.
        let mut room = MOST_WAITING;
        if self.jobs.len() > room {
            let jobs = std::mem::take(&mut self.jobs);
            let mut passed = Passed::default();
            for job in jobs {
                if passed.lets_go(&job, self.is_free(&job)) {
                    self.jobs.push(job);
                } else if room > 0 {
                    room -= 1;
                    self.jobs.push(job);
                } else {
                    shed.push(job);
                }
            }
        }
        shed.into_iter().map(|(_, caller)| caller).collect()
    }

    /// How many new requests the next group has room for.
    pub fn room(&self) -> usize {
        let mut passed = Passed::default();
        let can_go = |job: &&Job| passed.lets_go(job, self.is_free(job));
        LARGEST_GROUP.saturating_sub(self.jobs.iter().filter(can_go).count())
    }

    pub fn take_main(&mut self) -> Vec<Job> {
        self.take(LARGEST_GROUP, Self::is_free)
    }

    /// The next jobs of the main lane, up to the first that needs a lock which `group` lacks.
    pub fn take_covered(&mut self, group: &Group) -> Vec<Job> {
        let mut in_turn = true;
        let room = LARGEST_GROUP.saturating_sub(group.tasks().count());
        self.take(room, |backlog, job| {
            let is_locked = |sku| group.skus.binary_search(sku).is_ok();
            backlog.is_free(job) && {
                in_turn = in_turn && job.0.skus.iter().all(is_locked);
                in_turn
            }
        })
    }

    pub fn take_side(&mut self) -> Side {
        let held_up = || self.jobs.iter().filter(|job| self.is_held_up(job));
        if held_up().next().is_none() {
            self.busy.clear();
            self.probe_passed = false;
            return Side::Nothing;
        }
        let skus = distinct(held_up().flat_map(|(task, _)| &task.skus));
        let (busy, free): (Vec<Sku>, Vec<Sku>) =
            skus.into_iter().partition(|sku| self.busy.contains(sku));
        self.probe_passed = !(self.probe_passed || busy.is_empty() || free.is_empty());
        if self.probe_passed {
            self.in_side_lane.extend(busy.iter().cloned());
            return Side::Probe(busy);
        }
        let mut jobs = self.take(LARGEST_GROUP, Self::is_held_up);
        for (task, caller) in &mut jobs {
            caller.set_aside = false;
            self.in_side_lane.extend(task.skus.iter().cloned());
        }
        if jobs.is_empty() {
            Side::Nothing
        } else {
            Side::Jobs(jobs)
        }
    }

    pub fn side_lane_ended(&mut self, leftovers: Leftovers) {
        self.probe_passed &= leftovers.busy.is_empty();
        // After a probe that passed, the side lane runs the jobs: it is the more patient.
        for sku in self.in_side_lane.drain().filter(|_| !self.probe_passed) {
            self.busy.remove(&sku);
        }
        self.put_back(leftovers);
    }

    pub fn put_back(&mut self, Leftovers { jobs, busy }: Leftovers) {
        self.busy.extend(busy);
        if !jobs.is_empty() {
            self.jobs.splice(..0, jobs);
            self.jobs
                .sort_by_key(|(_, caller)| (caller.since, Reverse(caller.followers)));
        }
    }

    fn is_held_up(&self, (task, caller): &Job) -> bool {
        caller.set_aside || task.skus.iter().any(|sku| self.busy.contains(sku))
    }

    fn is_free(&self, job: &Job) -> bool {
        !self.is_held_up(job) && !job.0.skus.iter().any(|sku| self.in_side_lane.contains(sku))
    }

    fn take(&mut self, most: usize, mut wanted: impl FnMut(&Self, &Job) -> bool) -> Vec<Job> {
        let mut jobs = std::mem::take(&mut self.jobs);
        let (mut count, mut skus, mut passed) = (0, 0, Passed::default());
        let mut taken = Vec::with_capacity(jobs.len().min(most));
        taken.extend(jobs.extract_if(.., |job| {
            if count == most || skus >= MOST_SKUS {
                return false;
            }
            let take = passed.lets_go(job, wanted(self, job));
            if take {
                count += 1;
                skus += job.0.skus.len();
            }
            take
        }));
        self.jobs = jobs;
        taken
    }
}
