//! One snapshot of all nodes, which Citus itself does not offer.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{Connection, PgConnection};

use super::{is_loaded, wait_for_workers};
use crate::store::{Failure, Pool};

/// Every write of an order or of the ledger also writes `stock`, and keeps that table's lock until
/// the workers have committed. Writes queue behind this lock, so it does not wait long.
const PAUSE_WRITES: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 200; \
    SET LOCAL idle_in_transaction_session_timeout = 2500";
const PAUSE_ATTEMPTS: u32 = 60;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(800);
const READ_ATTEMPTS: u32 = 3;

/// Runs `read` in a transaction that starts with `begin`, which must ask for REPEATABLE READ.
pub async fn in_one_snapshot<T>(
    pool: &Pool,
    begin: &'static str,
    read: impl Fn(&mut PgConnection) -> BoxFuture<'_, sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let mut db = pool.connect().await?;
    for _ in 0..READ_ATTEMPTS {
        let before = placements(&mut db).await?;
        let mut snapshot = db.begin_with(begin).await?;
        if before.is_some() {
            start_on_all_nodes(pool, &mut snapshot).await?;
        }
        let result = read(&mut snapshot).await;
        snapshot.rollback().await?;
        // A shard that has moved is not in its new worker's snapshot.
        if placements(&mut db).await? == before {
            db.close().await?;
            return result;
        }
    }
    Err(std::io::Error::other("shards keep moving between the Citus workers").into())
}

/// Where the shards are, or `None` if there are none.
async fn placements(db: &mut PgConnection) -> sqlx::Result<Option<String>> {
    if !is_loaded() {
        return Ok(None);
    }
    let query = sqlx::query_scalar("SELECT shard_placements()");
    query.fetch_one(db).await
}

/// Takes each node's snapshot while no write is under way.
async fn start_on_all_nodes(pool: &Pool, snapshot: &mut PgConnection) -> sqlx::Result<()> {
    let mut attempt = 1;
    loop {
        let started = pool.run(async |db| {
            let mut pause = db.begin_with(PAUSE_WRITES).await?;
            let lock = sqlx::query("LOCK TABLE stock IN SHARE MODE");
            lock.execute(&mut *pause).await?;
            wait_for_workers(&mut pause).await?;
            // It asks every worker, which starts the snapshot there.
            wait_for_workers(snapshot).await?;
            pause.commit().await
        });
        match started.await {
            Err(error) if Failure::of(&error) == Failure::Locked && attempt < PAUSE_ATTEMPTS => {
                attempt += 1;
                tokio::time::sleep(BETWEEN_ATTEMPTS).await;
            }
            other => return other,
        }
    }
}
