//! Moves requests from the queue into the backlog, planned.

use tokio::sync::mpsc;

use super::backlog::Backlog;
use super::group::{Group, Task};
use super::job::{Caller, Courier, Job};
use super::planner::Planner;
use crate::domain::Problem;
use crate::store::Halves;

pub struct Intake {
    pub arrivals: mpsc::Receiver<Job>,
    pub planner: Planner,
    pub courier: Courier,
    pub backlog: Backlog,
}

impl Intake {
    /// Admits `first`, and as much of the queue as a group has room for.
    pub async fn admit(&mut self, first: Option<Job>) {
        let Self {
            arrivals,
            planner,
            courier,
            backlog,
        } = self;
        let waiting = arrivals.len();
        let room = backlog.room().min(waiting);
        let mut arrived = (
            Vec::<Task>::with_capacity(room + 1),
            Vec::<Caller>::with_capacity(room + 1),
        );
        let queued = std::iter::from_fn(|| arrivals.try_recv().ok());
        arrived.extend(first.into_iter().chain(queued.take(room)));
        let (mut tasks, mut callers) = arrived;
        let mut parts = Halves::of(tasks.len());
        while let Some(size) = parts.next_size() {
            match planner.plan(&mut tasks[..size]).await {
                Ok(()) => backlog.extend(tasks.drain(..size).zip(callers.drain(..size))),
                Err(error) if parts.split(size, &error) => {}
                Err(error) => {
                    tasks.drain(..size);
                    courier.refuse(callers.drain(..size).collect(), error.into());
                }
            }
        }
        let shed = backlog.shed();
        if !shed.is_empty() {
            courier.refuse(shed, Problem::overloaded());
        }
        let depth = arrivals.len() + backlog.len();
        courier.metrics.queue_depth.set(depth as i64);
    }

    /// The jobs that can join `group` now that it has its locks.
    pub async fn latecomers(&mut self, group: &Group) -> Vec<Job> {
        self.admit(None).await;
        self.backlog.take_covered(group)
    }
}
