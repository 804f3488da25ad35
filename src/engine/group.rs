//! What passes between the group-commit layer and the layers below it.

use std::time::Duration;

use crate::domain::{Order, Problem, Request, Sku};

/// A request, with what the planner has found out about it.
#[derive(Clone)]
pub struct Task {
    pub request: Request,
    /// The order that it acts on, as read before any lock was taken.
    pub order: Option<Order>,
    /// The SKUs that it needs locked.
    pub skus: Vec<Sku>,
}

/// Requests that share one lock acquisition and one commit.
pub struct Group {
    pub tasks: Vec<Task>,
    /// All that the tasks need, sorted.
    pub skus: Vec<Sku>,
    /// How long to wait for the locks.
    pub patience: Duration,
}

impl Group {
    pub fn new(tasks: Vec<Task>, patience: Duration) -> Self {
        let skus = distinct(tasks.iter().flat_map(|task| &task.skus));
        Self {
            tasks,
            skus,
            patience,
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> + Clone {
        self.tasks.iter().map(|task| &task.request)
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
