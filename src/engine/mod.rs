//! Runs commands: group commit over the lock and the transaction, and hold expiry.

mod backlog;
mod expiry;
mod group;
mod group_commit;
mod intake;
mod job;
mod lane;
mod levels;
mod memory;
mod planner;
mod settle;
mod stack;
mod thread;

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use thread::WriteThread;

use self::group_commit::{GroupCommit, GroupCommitLayer};
use self::job::Courier;
use self::memory::Memory;
use self::planner::Planner;
use crate::domain::{Answer, Key, Problem, Request};
use crate::metrics::Metrics;
use crate::store::Database;
use crate::txlock::Locks;

pub struct Engine {
    pub database: Database,
    pub locks: Locks,
    pub metrics: Arc<Metrics>,
    /// Wakes the one task that waits for this instance to commit events.
    pub committed: Arc<Notify>,
    writes: GroupCommit,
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
        let (metrics, committed) = (Arc::<Metrics>::default(), Arc::<Notify>::default());
        let courier = Courier {
            metrics: metrics.clone(),
            runtime: Handle::current(),
        };
        let _on_the_write_thread = thread.runtime.enter();
        let groups = GroupCommitLayer {
            planner: Planner {
                pool: database.writes.clone(),
                memory: Memory::default(),
            },
            courier,
            tasks: tasks.clone(),
        };
        let engine = Arc::new(Self {
            writes: stack::build(groups, locks.clone(), committed.clone()),
            runtime: thread.runtime.clone(),
            database,
            locks,
            metrics,
            committed,
        });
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

    /// The idempotency key `key` of `client`, bound to `request`.
    pub fn key(
        &self,
        client: &str,
        key: &str,
        request: &impl serde::Serialize,
    ) -> Result<Key, Problem> {
        Key::derive(&self.database.installation.key_secret, client, key, request)
    }

    pub async fn submit(&self, request: Request) -> Answer {
        let answer = self
            .submit_all(vec![request])
            .await
            .and_then(|mut answers| answers.pop().ok_or_else(Problem::outcome_unknown));
        answer.unwrap_or_else(Answer::from)
    }

    /// Runs up to 1,000 requests in order, and gives their answers in that order.
    pub async fn submit_all(&self, requests: Vec<Request>) -> Result<Vec<Answer>, Problem> {
        self.writes.submit(requests).await
    }
}
