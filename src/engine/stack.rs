//! The write path, as a tower stack.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::Notify;
use tower::{ServiceBuilder, ServiceExt};

use super::group::{Group, Setback};
use super::group_commit::{GroupCommit, GroupCommitLayer};
use super::memory::Memory;
use super::settle::{Settled, Unsettled, settle};
use crate::domain::{Answer, Code, Problem, Sku};
use crate::metrics::Metrics;
use crate::store::{BEGIN_WRITE, Failure, Pool, load};
use crate::txlock::{
    Error, InTransaction, LockLayer, LockRequest, Locks, NotApplied, TransactionLayer,
    Transactions, TxOptions,
};

const KEY_PREFIX: &str = "inventory-deduct-";
/// While no other instance sells the same SKUs, groups share one acquisition for this long.
const LINGER: Duration = Duration::from_millis(20);
/// A retry locks its rows, so it can only lose again to a request with the same idempotency key.
const ATTEMPTS: u32 = 4;

/// What the work inside a transaction shares with the rest of the instance.
#[derive(Clone)]
struct Shared {
    pool: Pool,
    memory: Memory,
    metrics: Arc<Metrics>,
    committed: Arc<Notify>,
}

pub fn build(groups: GroupCommitLayer, locks: Locks, committed: Arc<Notify>) -> GroupCommit {
    let shared = Shared {
        pool: groups.planner.pool.clone(),
        memory: groups.planner.memory.clone(),
        metrics: groups.courier.metrics.clone(),
        committed,
    };
    let options = TxOptions {
        begin: BEGIN_WRITE.into(),
        keep_connections: 2,
        begin_timeout: Duration::from_secs(3),
        work_timeout: Duration::from_secs(5),
        end_timeout: Duration::from_secs(5),
    };
    let transactions = Transactions::with_options(shared.pool.0.clone(), options);
    let memory = shared.memory.clone();
    let keys = move |group: &Arc<Group>| {
        let keys = group
            .skus
            .iter()
            .map(|sku| [KEY_PREFIX, sku.as_str()].concat());
        let is_shared = memory.lock().other_writer.happened();
        LockRequest::new(keys)
            .wait(group.patience)
            .linger(if is_shared { Duration::ZERO } else { LINGER })
    };
    let for_work = shared.clone();
    let once_per_group = ServiceBuilder::new()
        .layer(LockLayer::new(locks, keys))
        .layer(TransactionLayer::new(transactions).retry(ATTEMPTS, is_conflict))
        .service_fn(move |call| for_work.clone().work(call));
    ServiceBuilder::new()
        .layer(groups)
        .service_fn(move |group: Arc<Group>| {
            let (shared, call) = (
                shared.clone(),
                once_per_group.clone().oneshot(group.clone()),
            );
            call.or_else(move |error| async move { Err(shared.diagnose(error, &group).await) })
        })
}

fn is_conflict(error: &Unsettled) -> bool {
    match error {
        Unsettled::Stale | Unsettled::KeyInUse => true,
        Unsettled::Sql(error) => Failure::of(error) == Failure::Conflict,
        Unsettled::CatalogueBusy | Unsettled::Broken(_) => false,
    }
}

impl Shared {
    async fn work(self, call: InTransaction<Arc<Group>>) -> Result<Vec<Answer>, Unsettled> {
        let InTransaction {
            request: group,
            tx,
            lease,
            ..
        } = call;
        if !lease.is_uncontended() {
            group.call_latecomers().await;
        }
        let settled = settle(
            &mut *tx.connection().await?,
            &group,
            &self.memory,
            tx.attempt() > 1,
        )
        .await;
        let Settled {
            answers,
            stocks,
            has_events,
        } = settled.inspect_err(|error| match error {
            Unsettled::Stale => {
                self.metrics.version_conflicts.inc();
                self.memory.lock().other_writer.note();
            }
            Unsettled::KeyInUse => self.memory.lock().repeated_key.note(),
            _ => {}
        })?;
        tx.after_commit(async move {
            self.memory.lock().remember(stocks);
            if has_events {
                self.committed.notify_one();
            }
            Ok(())
        });
        Ok(answers)
    }

    async fn diagnose(&self, error: Error<Unsettled>, group: &Group) -> Setback {
        let error = match error {
            Error::Busy(keys) => {
                let skus = keys
                    .iter()
                    .filter_map(|key| Sku::new(key.strip_prefix(KEY_PREFIX)?).ok());
                return Setback::Busy(skus.collect());
            }
            Error::NotApplied(NotApplied::LeaseLost) => return Setback::Busy(Vec::new()),
            Error::Inner(Unsettled::CatalogueBusy) => return Setback::CatalogueBusy,
            Error::Inner(Unsettled::Broken(error)) => return Setback::Rejected(error.into()),
            Error::Inner(error) if is_conflict(&error) => return Setback::Stuck,
            Error::Inner(Unsettled::Sql(error)) if Failure::of(&error) == Failure::Locked => {
                return match self
                    .pool
                    .run(async |db| load::locked_by_others(db, &group.skus).await)
                    .await
                {
                    Ok(skus) if !skus.is_empty() => Setback::Busy(skus),
                    _ => Setback::Stuck,
                };
            }
            other => other,
        };
        tracing::warn!(%error, requests = group.tasks().count(), "a group failed");
        // After a failover, the rows may have a different past.
        self.memory.lock().stocks.clear();
        let not_applied = Code::Unavailable
            .because("the database did not take this request; nothing was changed");
        match error {
            Error::Unknown(_) => Setback::Failed(Problem::outcome_unknown()),
            Error::Inner(Unsettled::Sql(error))
            | Error::NotApplied(NotApplied::RolledBack(error))
                if Failure::of(&error) == Failure::Rejected =>
            {
                Setback::Rejected(error.into())
            }
            Error::NotApplied(NotApplied::Panicked) => Setback::Rejected(
                Code::InternalError
                    .because("the service failed on this request; nothing was changed"),
            ),
            _ => {
                self.pool.discard_idle();
                Setback::Failed(not_applied)
            }
        }
    }
}
