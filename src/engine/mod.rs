//! Runs commands through group commit, the lock and the transaction, and expires holds.

mod cache;
mod execute;
mod expiry;
mod levels;
mod planner;
mod refusals;
mod stack;
mod task;
mod thread;

use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use refusals::Refusals;
pub use thread::WriteThread;

use self::planner::Planner;
use self::stack::Stack;
use self::task::{Task, WorkError};
use crate::domain::{Answer, Code, CommandKind, IdempotencyKey, Outcome, Problem, Request};
use crate::metrics::Metrics;
use crate::store::Database;
use crate::txlock::{GroupCommit, GroupError, Locks};

pub struct Engine {
    pub database: Database,
    pub locks: Locks,
    pub metrics: Arc<Metrics>,
    /// Wakes the one task that waits for this instance to commit events.
    pub committed: Arc<Notify>,
    planner: Planner,
    writes: GroupCommit<Task>,
    runtime: Handle,
}

impl Engine {
    /// `tasks` is empty again once `shutdown` is cancelled, the engine is dropped, and all that
    /// was queued is answered.
    pub fn start(
        database: Database,
        locks: Locks,
        thread: &WriteThread,
        tasks: &TaskTracker,
        shutdown: &CancellationToken,
    ) -> Arc<Self> {
        let runtime = thread.runtime.clone();
        let stack = Stack {
            pool: database.writes.clone(),
            cache: Default::default(),
            metrics: Arc::default(),
            committed: Arc::default(),
        };
        let engine = Arc::new(Self {
            metrics: stack.metrics.clone(),
            committed: stack.committed.clone(),
            planner: Planner::new(&stack.pool, &stack.cache, &runtime),
            writes: stack.build(locks.clone(), runtime.clone()),
            runtime,
            database,
            locks,
        });
        tasks.spawn(engine.writes.stopped());
        let _on_the_write_thread = thread.runtime.enter();
        tasks.spawn(expiry::run(engine.clone(), shutdown.clone()));
        tasks.spawn(levels::run(engine.clone(), shutdown.clone()));
        engine
    }

    /// Asks on the write thread, as a connection belongs to the runtime that opens it.
    pub async fn lock_is_healthy(&self) -> bool {
        let locks = self.locks.clone();
        self.runtime
            .spawn(async move { locks.check().await })
            .await
            .unwrap_or(false)
    }

    /// Requests that are waiting or running.
    pub fn queue_depth(&self) -> usize {
        self.writes.unanswered()
    }

    /// The idempotency key `key` of `client`, bound to `request`.
    pub fn key(
        &self,
        client: &str,
        key: &str,
        request: &impl serde::Serialize,
    ) -> Result<IdempotencyKey, Problem> {
        IdempotencyKey::derive(&self.database.installation.key_secret, client, key, request)
    }

    pub async fn submit(&self, request: Request) -> Answer {
        let (kind, since) = (request.command.kind(), Instant::now());
        match self.planner.plan_from_cache(request) {
            Ok(task) => {
                let answer = answer(self.writes.submit_one(task).await);
                self.metrics.count_command(kind, &answer, since.elapsed());
                answer
            }
            Err(request) => {
                // Boxed, so that the future of a plain order stays small.
                let answers = Box::pin(self.submit_all(vec![*request])).await;
                let answer =
                    answers.and_then(|mut all| all.pop().ok_or_else(Problem::outcome_unknown));
                answer.unwrap_or_else(Answer::from)
            }
        }
    }

    /// Runs up to 1,000 requests in order, and gives their answers in that order. It fails with
    /// `overloaded` if the queue took none of them.
    pub async fn submit_all(&self, requests: Vec<Request>) -> Result<Vec<Answer>, Problem> {
        let kinds = Vec::from_iter(requests.iter().map(|request| request.command.kind()));
        let since = Instant::now();
        let planned = self.planner.plan(requests).await;
        let answers = self.run(kinds, planned, since).await;
        let is_overloaded = |answer: &Answer| answer.code == Some(Code::Overloaded);
        if !answers.is_empty() && answers.iter().all(is_overloaded) {
            return Err(Problem::overloaded());
        }
        Ok(answers)
    }

    /// Runs the tasks that could be planned, and counts every answer.
    async fn run(
        &self,
        kinds: Vec<CommandKind>,
        planned: impl IntoIterator<Item = Result<Task, Problem>>,
        since: Instant,
    ) -> Vec<Answer> {
        let (tasks, refusals) = Refusals::split(planned);
        let results = self.writes.submit(tasks).await;
        let answers = Vec::from_iter(refusals.merge(results.into_iter().map(answer)));
        let took = since.elapsed();
        for (kind, answer) in kinds.into_iter().zip(&answers) {
            self.metrics.count_command(kind, answer, took);
        }
        answers
    }
}

fn answer(result: Result<Outcome, GroupError<WorkError>>) -> Answer {
    match result {
        Ok(outcome) => outcome.answer(),
        Err(error) => Problem::from(error).into(),
    }
}
