//! Emits `stock.sold_out` and the like for SKUs whose pools or members changed, on any instance.
//!
//! The commit that changes a pool queues its name. A row leaves the queue only after the checks
//! that it needs have committed, and a check that runs twice emits nothing the second time.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::domain::{Code, Command, Problem, Sku};
use crate::store::level_checks;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After this long, another step takes over the rows of one that died or waits for a busy SKU.
const LEASE: Duration = Duration::from_secs(5);
const STEP_SIZE: usize = 500;
/// Bounds the steps that wait for busy SKUs, and so leaves room in the queue for buyers.
const STEPS_MAX: usize = 8;

pub async fn run(engine: Arc<Engine>, shutdown: CancellationToken) {
    let checking = async {
        let mut steps = JoinSet::new();
        loop {
            while steps.try_join_next().is_some() {}
            if steps.len() >= STEPS_MAX {
                steps.join_next().await;
            }
            // A step that fails leaves its rows in the queue, and the cause is logged where it arose.
            let rows = take(&engine).await.unwrap_or_default();
            let is_full = rows.len() == STEP_SIZE;
            if !rows.is_empty() {
                steps.spawn(step(engine.clone(), rows));
            }
            if is_full {
                let _ = timeout(POLL_INTERVAL, steps.join_next()).await;
            } else {
                sleep(POLL_INTERVAL).await;
            }
        }
    };
    shutdown.run_until_cancelled(checking).await;
}

async fn take(engine: &Engine) -> Result<Vec<(i64, Vec<Sku>)>, Problem> {
    let pool = &engine.database.events;
    Ok(pool
        .run(async |db| level_checks::take(db, LEASE, STEP_SIZE as i64).await)
        .await?)
}

async fn step(engine: Arc<Engine>, rows: Vec<(i64, Vec<Sku>)>) -> Result<(), Problem> {
    let pool = &engine.database.events;
    let (ids, changed): (Vec<i64>, Vec<Vec<Sku>>) = rows.into_iter().unzip();
    let mut changed = changed.concat();
    changed.sort_unstable();
    changed.dedup();
    let needed = pool
        .run(async |db| level_checks::needed(db, &changed).await)
        .await?;
    let mut is_done = true;
    for skus in needed.chunks(STEP_SIZE) {
        let checks = skus
            .iter()
            .map(|sku| Command::CheckLevel(sku.clone()).into());
        let answers = engine.submit_all(checks.collect()).await?;
        // Only these errors can go away on a retry.
        let temporary = [Code::Overloaded, Code::Unavailable, Code::OutcomeUnknown];
        is_done &= !answers
            .iter()
            .any(|answer| answer.code.is_some_and(|code| temporary.contains(&code)));
    }
    if is_done {
        pool.run(async |db| level_checks::remove(db, &ids).await)
            .await?;
    }
    Ok(())
}
