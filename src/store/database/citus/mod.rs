//! What differs on Citus, where orders and the ledger are on workers.
//!
//! A commit shows on the coordinator first, and on each worker a moment later, or only after
//! recovery if a node fails in between. So a read of orders or of the ledger calls
//! [`wait_for_workers`] first. On plain Postgres, nothing here sends a query once a connection is open.

mod distribute;
mod snapshot;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqlx::{Executor, PgConnection};

pub use distribute::{DEFAULT_SHARDS, distribute};
pub use snapshot::in_one_snapshot;

use super::Pool;

const RECOVERY_INTERVAL: Duration = Duration::from_secs(1);

/// - With one connection to each worker, a transaction has one snapshot and one PREPARE there.
/// - Otherwise an UPDATE of many orders locks whole shards. Stock rows already put writers in order.
const SETTINGS: &str =
    "SET citus.max_adaptive_executor_pool_size = 1; SET citus.enable_deadlock_prevention = off";

/// Whether a server has loaded Citus. That changes only with a restart, and so with new
/// connections, whereas tables may be distributed at any time.
static IS_LOADED: AtomicBool = AtomicBool::new(false);

fn is_loaded() -> bool {
    IS_LOADED.load(Ordering::Relaxed)
}

/// For each new connection.
pub(super) async fn set_up(db: &mut PgConnection) -> sqlx::Result<()> {
    let query = sqlx::query_scalar("SELECT current_setting('citus.version', true) IS NOT NULL");
    if query.fetch_one(&mut *db).await? {
        IS_LOADED.store(true, Ordering::Relaxed);
        db.execute(SETTINGS).await?;
    }
    Ok(())
}

/// Returns once the workers show every commit that the coordinator showed at the call.
/// It fails if a worker is away, or still lacks one after 2 s.
pub async fn wait_for_workers(db: &mut PgConnection) -> sqlx::Result<()> {
    if is_loaded() {
        sqlx::query("SELECT wait_for_workers()").execute(db).await?;
    }
    Ok(())
}

/// As [`wait_for_workers`], before several queries on `pool`.
pub async fn catch_up(pool: &Pool) -> sqlx::Result<()> {
    match is_loaded() {
        true => pool.run(async |db| wait_for_workers(db).await).await,
        false => Ok(()),
    }
}

/// Ends the transactions that a failed node left prepared. Citus alone does so once a minute.
pub(super) async fn keep_recovering(pool: Pool) {
    loop {
        tokio::time::sleep(RECOVERY_INTERVAL).await;
        if is_loaded() {
            // Readiness reports a node that is away.
            let recover = sqlx::query("SELECT recover_workers()");
            let _ = pool.run(async |db| recover.execute(db).await).await;
        }
    }
}
