//! Takes one group through the layers below, and deals with what comes back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tower::{Service, ServiceExt};

use super::group::{Group, Setback, Task};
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
    fn deliver(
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

/// The jobs that have no answer yet, in their order, and the SKUs that others hold.
#[derive(Default)]
pub struct Leftovers {
    pub jobs: Vec<Job>,
    pub busy: Vec<Sku>,
}

/// Waits for `skus` alone, so that the other SKUs of the carts that need them stay on sale.
pub async fn probe<S>(service: S, skus: Vec<Sku>, patience: Duration) -> Leftovers
where
    S: Service<Arc<Group>, Response = Vec<Answer>, Error = Setback>,
{
    let group = Group {
        tasks: Vec::new(),
        skus,
        patience,
    };
    let busy = match service.oneshot(Arc::new(group)).await {
        Err(Setback::Busy(skus)) => skus,
        _ => Vec::new(),
    };
    Leftovers {
        jobs: Vec::new(),
        busy,
    }
}

pub async fn run<S>(
    mut service: S,
    jobs: Vec<Job>,
    patience: Duration,
    courier: Courier,
) -> Leftovers
where
    S: Service<Arc<Group>, Response = Vec<Answer>, Error = Setback>,
{
    let mut leftovers = Leftovers::default();
    let mut parts = vec![jobs];
    let (mut passed, mut noted) = (Passed::default(), 0);
    while let Some(mut jobs) = parts.pop() {
        leftovers.jobs[noted..]
            .iter()
            .for_each(|job| passed.note(job));
        leftovers
            .jobs
            .extend(jobs.extract_if(.., |job| !passed.lets_go(job, true)));
        noted = leftovers.jobs.len();
        if jobs.is_empty() {
            continue;
        }
        let (tasks, callers): (Vec<Task>, Vec<Caller>) = jobs.into_iter().unzip();
        let group = Arc::new(Group::new(tasks, patience));
        let result = async { service.ready().await?.call(group.clone()).await }.await;
        let setback = match result {
            Ok(answers) => {
                courier.metrics.group_size.observe(answers.len() as f64);
                courier.deliver(callers, answers.into_iter());
                continue;
            }
            Err(setback) => setback,
        };
        let mut jobs: Vec<Job> = group.tasks.iter().cloned().zip(callers).collect();
        match setback {
            // Halving finds the guilty request, and its neighbours go through.
            Setback::Stuck | Setback::Rejected(_) if jobs.len() > 1 => {
                parts.push(jobs.split_off(jobs.len() / 2));
                parts.push(jobs);
            }
            Setback::Rejected(problem) | Setback::Failed(problem) => {
                courier.refuse(
                    jobs.into_iter().map(|(_, caller)| caller).collect(),
                    problem,
                );
            }
            Setback::Busy(skus) => {
                leftovers.busy.extend(skus);
                leftovers.jobs.append(&mut jobs);
            }
            Setback::Stuck | Setback::CatalogueBusy => {
                for (task, caller) in &mut jobs {
                    caller.set_aside = matches!(setback, Setback::Stuck)
                        || task.request.command.reshapes_catalogue();
                }
                leftovers.jobs.append(&mut jobs);
            }
        }
    }
    leftovers
}
