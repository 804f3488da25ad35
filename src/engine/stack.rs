//! The write path, as a tower stack of the toolkit's three layers.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tower::ServiceBuilder;

use super::cache::StockCache;
use super::execute::{Executed, execute_group};
use super::task::{Task, WorkError, sql_error};
use crate::domain::Outcome;
use crate::metrics::Metrics;
use crate::store::{BEGIN_WRITE, Failure, Pool};
use crate::txlock::{
    Blame, Error, Group, GroupCommit, GroupCommitLayer, GroupOptions, GroupRequest, InTransaction,
    LockLayer, Locks, NotApplied, TransactionLayer, Transactions, TxOptions,
};

/// A retry locks its rows, so it can only conflict again with a request with the same idempotency key.
const ATTEMPTS: u32 = 4;

/// What the work inside a transaction shares with the rest of the instance.
#[derive(Clone)]
pub struct Stack {
    pub pool: Pool,
    pub cache: StockCache,
    pub metrics: Arc<Metrics>,
    pub committed: Arc<Notify>,
}

impl Stack {
    pub fn build(self, locks: Locks, runtime: Handle) -> GroupCommit<Task> {
        let groups = GroupOptions::default();
        let options = TxOptions {
            begin: BEGIN_WRITE.into(),
            keep_connections: groups.groups_max,
            begin_timeout: Duration::from_secs(3),
            work_timeout: Duration::from_secs(5),
            end_timeout: Duration::from_secs(5),
        };
        let transactions = Transactions::with_options(self.pool.0.clone(), options);
        let (ahead, for_errors) = (transactions.clone(), self.clone());
        let lock_request = move |group: &Group<Task>| {
            ahead.begin_ahead();
            group.lock_request()
        };
        ServiceBuilder::new()
            .layer(GroupCommitLayer::new(groups).run_on(runtime))
            .map_err(move |error| for_errors.note_failure(error))
            .layer(LockLayer::new(locks, lock_request))
            .layer(TransactionLayer::new(transactions).retry(ATTEMPTS, WorkError::is_conflict))
            .service_fn(move |call| self.clone().work(call))
    }

    async fn work(self, call: InTransaction<Group<Task>>) -> Result<Vec<Outcome>, WorkError> {
        let executed = execute_group(&call, &self.cache).await;
        let Executed {
            outcomes,
            stocks,
            has_events,
        } = executed.map_err(|error| self.note_conflict(error, call.tx.attempt()))?;
        let size = outcomes.len();
        call.tx.after_commit(async move {
            self.cache.lock().replace(stocks);
            if size > 0 {
                self.metrics.group_size.observe(size as f64);
            }
            if has_events {
                self.committed.notify_one();
            }
            Ok(())
        });
        Ok(outcomes)
    }

    fn note_conflict(&self, error: WorkError, attempt: u32) -> WorkError {
        match &error {
            WorkError::Stale => {
                self.metrics.version_conflicts.inc();
                self.cache.lock().other_writer.set();
            }
            WorkError::IdempotencyKeyUsed => self.cache.lock().repeated_key.set(),
            // The next attempt finds out which rows, and goes on without them.
            WorkError::Sql(error) if attempt == 1 && Failure::of(error) == Failure::Locked => {
                return WorkError::RowLocked;
            }
            _ => {}
        }
        error
    }

    fn note_failure(&self, error: Error<WorkError>) -> Error<WorkError> {
        let blame = Task::blame(&error);
        let is_retried = matches!(
            error,
            Error::Busy(_) | Error::NotApplied(NotApplied::LeaseLost)
        );
        if !is_retried && blame != Blame::BlockedRequest {
            tracing::warn!(%error, "a group failed");
        }
        if !is_retried && blame == Blame::Server {
            // After a failover, the same version may belong to a different row.
            self.cache.lock().stocks.clear();
            self.pool.discard_idle();
            sql_error(&error).inspect(|error| self.pool.note_failure(error));
        }
        error
    }
}
