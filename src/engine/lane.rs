//! Takes one group through the layers below, and deals with what comes back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tower::{Service, ServiceExt};

use super::group::{Group, Setback, Task};
use crate::domain::{Answer, Problem, Sku};
use crate::metrics::Metrics;

/// Whoever waits for a request's answer.
pub struct Caller {
    pub reply: oneshot::Sender<Answer>,
    pub since: Instant,
    pub kind: usize,
    /// Its request held up a group, so it must keep out of the main lane.
    pub set_aside: bool,
}

impl Caller {
    pub fn answer(self, answer: Answer, metrics: &Metrics) {
        metrics.count_command(self.kind, &answer, self.since.elapsed());
        // A caller that has gone learns the answer by sending its key again.
        let _ = self.reply.send(answer);
    }
}

pub type Job = (Task, Caller);

pub fn refuse_all(callers: impl IntoIterator<Item = Caller>, problem: Problem, metrics: &Metrics) {
    let answer = Answer::from(problem);
    callers
        .into_iter()
        .for_each(|caller| caller.answer(answer.clone(), metrics));
}

/// The jobs that have no answer yet, in their order, and the SKUs that others hold.
#[derive(Default)]
pub struct Leftovers {
    pub jobs: Vec<Job>,
    pub busy: Vec<Sku>,
}

pub async fn run<S>(
    mut service: S,
    jobs: Vec<Job>,
    patience: Duration,
    metrics: Arc<Metrics>,
) -> Leftovers
where
    S: Service<Arc<Group>, Response = Vec<Answer>, Error = Setback>,
{
    let mut leftovers = Leftovers::default();
    let mut parts = vec![jobs];
    while let Some(jobs) = parts.pop() {
        let (tasks, callers): (Vec<Task>, Vec<Caller>) = jobs.into_iter().unzip();
        let group = Arc::new(Group::new(tasks, patience));
        let result = async { service.ready().await?.call(group.clone()).await }.await;
        let setback = match result {
            Ok(answers) => {
                metrics.group_size.observe(answers.len() as f64);
                for (caller, answer) in callers.into_iter().zip(answers) {
                    caller.answer(answer, &metrics);
                }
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
                refuse_all(
                    jobs.into_iter().map(|(_, caller)| caller),
                    problem,
                    &metrics,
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
