//! The group-commit layer: what arrives during one commit is the next group. There is no timer.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;
use tower::{Layer, Service};

use super::backlog::{Backlog, Side};
use super::group::{Group, Setback, Task};
use super::intake::Intake;
use super::job::{Caller, Courier, Job};
use super::lane;
use super::planner::Planner;
use crate::domain::{Answer, Problem, Request};
use crate::metrics::Metrics;

const QUEUE_CAPACITY: usize = 8_192;
/// How long a request may wait for a place in a full queue.
const ADMISSION_WAIT: Duration = Duration::from_millis(500);
/// A group waits for its locks about as long as a few commits take, within these bounds.
const LEAST_PATIENCE: Duration = Duration::from_millis(50);
const MOST_PATIENCE: Duration = Duration::from_millis(400);
const SIDE_LANE_PAUSE: Duration = Duration::from_millis(50);

pub struct GroupCommitLayer {
    pub planner: Planner,
    pub courier: Courier,
    /// Tracks the dispatcher, which ends when the service is dropped and all are answered.
    pub tasks: TaskTracker,
}

impl<S> Layer<S> for GroupCommitLayer
where
    S: Service<Arc<Group>, Response = Vec<Answer>, Error = Setback, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Service = GroupCommit;

    fn layer(&self, inner: S) -> GroupCommit {
        let (queue, arrivals) = mpsc::channel(QUEUE_CAPACITY);
        let intake = Intake {
            arrivals,
            planner: self.planner.clone(),
            courier: self.courier.clone(),
            backlog: Backlog::default(),
        };
        self.tasks.spawn(dispatch(inner, intake));
        GroupCommit {
            queue,
            metrics: self.courier.metrics.clone(),
        }
    }
}

/// Queues requests for the dispatcher. Once queued, a request runs even if its caller goes away.
#[derive(Clone)]
pub struct GroupCommit {
    queue: mpsc::Sender<Job>,
    metrics: Arc<Metrics>,
}

impl GroupCommit {
    /// Queues all of `requests`, in order, or none. The answers come in the same order.
    pub async fn submit(&self, requests: Vec<Request>) -> Result<Vec<Answer>, Problem> {
        let places =
            tokio::time::timeout(ADMISSION_WAIT, self.queue.reserve_many(requests.len())).await;
        let Ok(Ok(places)) = places else {
            let refusal = Answer::from(Problem::overloaded());
            for request in &requests {
                self.metrics
                    .count_command(request.command.kind(), &refusal, ADMISSION_WAIT);
            }
            return Err(Problem::overloaded());
        };
        let since = Instant::now();
        let replies = (0..requests.len()).rev().zip(places.zip(requests)).map(
            |(followers, (place, request))| {
                let (reply, answer) = oneshot::channel();
                let caller = Caller {
                    reply,
                    since,
                    followers,
                    kind: request.command.kind(),
                    set_aside: false,
                };
                place.send((
                    Task {
                        request,
                        order: None,
                        skus: Vec::new(),
                    },
                    caller,
                ));
                answer
            },
        );
        let replies: Vec<_> = replies.collect();
        let mut answers = Vec::with_capacity(replies.len());
        for reply in replies {
            answers.push(
                reply
                    .await
                    .unwrap_or_else(|_| Problem::outcome_unknown().into()),
            );
        }
        Ok(answers)
    }
}

impl Service<Vec<Request>> for GroupCommit {
    type Response = Vec<Answer>;
    type Error = Problem;
    type Future = BoxFuture<'static, Result<Vec<Answer>, Problem>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Problem>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, requests: Vec<Request>) -> Self::Future {
        let this = self.clone();
        Box::pin(async move { this.submit(requests).await })
    }
}

async fn dispatch<S>(inner: S, mut intake: Intake)
where
    S: Service<Arc<Group>, Response = Vec<Answer>, Error = Setback, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let courier = intake.courier.clone();
    let mut side_lane = pin!(Fuse::terminated());
    let mut side_lane_due = Instant::now();
    let mut patience = LEAST_PATIENCE;
    let mut arrived = None;
    loop {
        intake.admit(arrived.take()).await;
        if let Some(ended) = side_lane.as_mut().now_or_never() {
            side_lane_due = end_side_lane(&mut intake.backlog, ended);
        }
        if side_lane.is_terminated() && side_lane_due <= Instant::now() {
            let (inner, patience) = (inner.clone(), 2 * patience);
            match intake.backlog.take_side() {
                Side::Nothing => {}
                Side::Probe(skus) => {
                    side_lane.set(tokio::spawn(lane::probe(inner, skus, patience)).fuse());
                }
                Side::Jobs(jobs) => {
                    let lane = lane::run(inner, jobs, patience, courier.clone(), None);
                    side_lane.set(tokio::spawn(lane).fuse());
                }
            }
        }
        let jobs = intake.backlog.take_main();
        if !jobs.is_empty() {
            let started = Instant::now();
            let leftovers = lane::run(
                inner.clone(),
                jobs,
                patience,
                courier.clone(),
                Some(&mut intake),
            )
            .await;
            if leftovers.jobs.is_empty() {
                patience = (4 * started.elapsed()).clamp(LEAST_PATIENCE, MOST_PATIENCE);
            }
            intake.backlog.put_back(leftovers);
            continue;
        }

        let retry_waits = side_lane.is_terminated() && intake.backlog.len() > 0;
        tokio::select! {
            Some(job) = intake.arrivals.recv() => arrived = Some(job),
            ended = &mut side_lane, if !side_lane.is_terminated() => {
                side_lane_due = end_side_lane(&mut intake.backlog, ended);
            }
            () = tokio::time::sleep_until(side_lane_due.into()), if retry_waits => {}
            else => return,
        }
    }
}

/// Returns when the side lane may run again.
fn end_side_lane(
    backlog: &mut Backlog,
    ended: Result<lane::Leftovers, tokio::task::JoinError>,
) -> Instant {
    let leftovers = ended.unwrap_or_default();
    let pause = if leftovers.jobs.is_empty() && leftovers.busy.is_empty() {
        Duration::ZERO
    } else {
        SIDE_LANE_PAUSE
    };
    backlog.side_lane_ended(leftovers);
    Instant::now() + pause
}
