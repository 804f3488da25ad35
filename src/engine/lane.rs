//! Takes one group through the layers below, and deals with what comes back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tower::{Service, ServiceExt};

use super::group::{Group, Setback, Task};
use super::intake::Intake;
use super::job::{Caller, Courier, Job, Passed};
use crate::domain::{Answer, Sku};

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
    let group = Group::probe(skus, patience);
    let busy = match service.oneshot(Arc::new(group)).await {
        Err(Setback::Busy(skus)) => skus,
        _ => Vec::new(),
    };
    Leftovers {
        jobs: Vec::new(),
        busy,
    }
}

/// With an `intake`, the group also takes in what arrives while it waits for its locks.
pub async fn run<S>(
    mut service: S,
    jobs: Vec<Job>,
    patience: Duration,
    courier: Courier,
    mut intake: Option<&mut Intake>,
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
        let (tasks, mut callers): (Vec<Task>, Vec<Caller>) = jobs.into_iter().unzip();
        let group = Arc::new(Group::new(tasks, patience));
        let mut call = pin!(async { service.ready().await?.call(group.clone()).await });
        let result = tokio::select! {
            biased;
            () = group.latecomers_called() => {
                let latecomers = match intake.take() {
                    Some(intake) => intake.latecomers(&group).await,
                    None => Vec::new(),
                };
                let (tasks, more): (Vec<Task>, Vec<Caller>) = latecomers.into_iter().unzip();
                callers.extend(more);
                group.close(tasks);
                call.await
            }
            result = &mut call => result,
        };
        // Once a group is split, later arrivals must stay behind all its parts.
        intake = None;
        let setback = match result {
            Ok(answers) => {
                courier.metrics.group_size.observe(answers.len() as f64);
                courier.deliver(callers, answers.into_iter());
                continue;
            }
            Err(setback) => setback,
        };
        let mut jobs: Vec<Job> = group.tasks().cloned().zip(callers).collect();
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
