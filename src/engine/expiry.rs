//! Puts the stock of expired holds back on sale, whichever instance made them.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::domain::{Answer, Command, Problem, Transition};
use crate::store::orders;
use crate::txlock::{LockError, LockRequest};

const PAUSE: Duration = Duration::from_millis(200);
/// Half a group, so that buyers share each commit of a large sweep.
const STEP: usize = 1_000;
/// Only saves instances from doing the same work; two sweeps at once are safe.
const SWEEP_KEY: &str = "inventory-expire-holds";

pub async fn run(engine: Arc<Engine>, shutdown: CancellationToken) {
    let sweeping = async {
        loop {
            if !step(&engine).await.unwrap_or(false) {
                tokio::time::sleep(PAUSE).await;
            }
        }
    };
    shutdown.run_until_cancelled(sweeping).await;
}

/// Returns whether more holds may be overdue.
async fn step(engine: &Engine) -> Result<bool, Problem> {
    let overdue = engine
        .database
        .writes
        .run(async |db| orders::overdue(db, STEP as i64).await)
        .await?;
    let lag = overdue.first().map(|(_, seconds)| *seconds);
    engine.metrics.expiry_lag.set(lag.unwrap_or_default());
    if overdue.is_empty() {
        return Ok(false);
    }
    let requests = overdue
        .iter()
        .map(|(id, _)| Command::Order(*id, Transition::Expire).into())
        .collect();
    let sweep = |_lease| async { Ok::<_, LockError>(engine.submit_all(requests).await) };
    match engine.locks.run(LockRequest::new([SWEEP_KEY]), sweep).await {
        Ok(answers) => Ok(overdue.len() == STEP && answers?.iter().all(Answer::is_success)),
        Err(_) => Ok(false),
    }
}
