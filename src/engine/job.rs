//! A request on its way through the engine, and the caller that waits for its answer.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::group::Task;
use crate::domain::{Answer, Problem, Sku};
use crate::metrics::Metrics;

/// Whoever waits for a request's answer.
pub struct Caller {
    pub reply: oneshot::Sender<Answer>,
    /// The same for all requests of one call.
    pub since: Instant,
    /// How many requests come after this one in its call.
    pub followers: usize,
    pub kind: usize,
    /// Its request held up a group, so it must keep out of the main lane.
    pub set_aside: bool,
}

pub type Job = (Task, Caller);

/// The jobs that were passed over. A later job of the same call must not pass one on a SKU.
#[derive(Default)]
pub struct Passed(HashSet<(Instant, Sku)>);

impl Passed {
    pub fn note(&mut self, (task, caller): &Job) {
        if caller.followers > 0 {
            self.0
                .extend(task.skus.iter().map(|sku| (caller.since, sku.clone())));
        }
    }

    /// Whether the next job in line may go. If not, it counts as passed over.
    pub fn lets_go(&mut self, job @ (task, caller): &Job, is_ready: bool) -> bool {
        let is_passed = |sku: &Sku| self.0.contains(&(caller.since, sku.clone()));
        let goes = is_ready && (self.0.is_empty() || !task.skus.iter().any(is_passed));
        if !goes {
            self.note(job);
        }
        goes
    }
}

/// Gives callers their answers.
#[derive(Clone)]
pub struct Courier {
    pub metrics: Arc<Metrics>,
    /// Where the callers run.
    pub runtime: Handle,
}

impl Courier {
    /// Waking the callers one by one from here would hold up the next group.
    pub fn deliver(
        &self,
        callers: Vec<Caller>,
        answers: impl Iterator<Item = Answer> + Send + 'static,
    ) {
        let metrics = self.metrics.clone();
        self.runtime.spawn(async move {
            let now = Instant::now();
            for (caller, answer) in callers.into_iter().zip(answers) {
                metrics.count_command(caller.kind, &answer, now - caller.since);
                // A caller that has gone learns the answer by sending its key again.
                let _ = caller.reply.send(answer);
            }
        });
    }

    pub fn refuse(&self, callers: Vec<Caller>, problem: Problem) {
        self.deliver(callers, std::iter::repeat(problem.into()));
    }
}
