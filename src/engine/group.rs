//! What passes between the group-commit layer and the layers below it.

use std::time::Duration;

use tokio::sync::{Notify, SetOnce};

use crate::domain::{Order, Problem, Request, Sku};

/// A request, with what the planner has found out about it.
#[derive(Clone)]
pub struct Task {
    pub request: Request,
    /// The order that it acts on, as read before any lock was taken.
    pub order: Option<Box<Order>>,
    /// The SKUs that it needs locked.
    pub skus: Vec<Sku>,
}

/// Requests that share one lock acquisition and one commit.
pub struct Group {
    first: Vec<Task>,
    /// Those that arrived while the group waited for its locks, and need no others.
    latecomers: SetOnce<Vec<Task>>,
    called: Notify,
    /// All that the tasks need, sorted.
    pub skus: Vec<Sku>,
    /// How long to wait for the locks.
    pub patience: Duration,
}

impl Group {
    pub fn new(tasks: Vec<Task>, patience: Duration) -> Self {
        Self {
            skus: distinct(tasks.iter().flat_map(|task| &task.skus)),
            first: tasks,
            latecomers: SetOnce::new(),
            called: Notify::new(),
            patience,
        }
    }

    /// A group that only takes the locks of `skus`, and lets them go again.
    pub fn probe(skus: Vec<Sku>, patience: Duration) -> Self {
        let group = Self {
            skus,
            ..Self::new(Vec::new(), patience)
        };
        group.close(Vec::new());
        group
    }

    pub fn is_probe(&self) -> bool {
        self.first.is_empty()
    }

    /// Says that the wait for the locks is over, and waits for the group's last tasks.
    pub async fn call_latecomers(&self) {
        self.called.notify_one();
        self.latecomers.wait().await;
    }

    pub async fn latecomers_called(&self) {
        self.called.notified().await;
    }

    pub fn close(&self, latecomers: Vec<Task>) {
        let _ = self.latecomers.set(latecomers);
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> + Clone {
        let latecomers = self.latecomers.get().map_or(&[][..], Vec::as_slice);
        self.first.iter().chain(latecomers)
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> + Clone {
        self.tasks().map(|task| &task.request)
    }
}

pub fn distinct<'a>(skus: impl Iterator<Item = &'a Sku>) -> Vec<Sku> {
    let mut skus: Vec<&Sku> = skus.collect();
    skus.sort_unstable();
    skus.dedup();
    skus.into_iter().cloned().collect()
}

/// Why a group has no answers. Nothing was applied, unless the problem is `outcome_unknown`.
#[derive(Debug)]
pub enum Setback {
    /// Others hold these SKUs. If it names none, the group may simply be tried again.
    Busy(Vec<Sku>),
    /// An import holds the catalogue.
    CatalogueBusy,
    /// One of the requests waits on something that has no name here.
    Stuck,
    /// One of the requests cannot be written.
    Rejected(Problem),
    /// No request could have been written.
    Failed(Problem),
}
