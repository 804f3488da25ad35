//! Puts the stock of expired holds back on sale, whichever instance made them.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Engine;
use crate::domain::{Answer, Command, Problem, Transition};
use crate::store::orders;
use crate::txlock::{LockError, LockRequest};

const PAUSE: Duration = Duration::from_millis(200);
/// Half a group, so that buyers share each commit of a large sweep.
const STEP: usize = 1_000;
/// Leaves room in the queue for buyers.
const MOST_DEFERRED: usize = 4 * STEP;
/// Only saves instances from doing the same work; two sweeps at once are safe.
const SWEEP_KEY: &str = "inventory-expire-holds";

/// The orders that were handed to the engine, and the wait for their answers.
type Sweep = (Vec<Uuid>, JoinHandle<Result<Vec<Answer>, Problem>>);

pub async fn run(engine: Arc<Engine>, shutdown: CancellationToken) {
    let sweeping = async {
        let mut deferred = Vec::new();
        loop {
            if !step(&engine, &mut deferred).await.unwrap_or(false) {
                sleep(PAUSE).await;
            }
        }
    };
    shutdown.run_until_cancelled(sweeping).await;
}

/// Returns whether more holds may be overdue. A sweep that waits for a busy SKU is left to
/// itself in `deferred`, so that other SKUs' holds still expire.
async fn step(engine: &Arc<Engine>, deferred: &mut Vec<Sweep>) -> Result<bool, Problem> {
    deferred.retain(|(_, sweep)| !sweep.is_finished());
    let skipped: Vec<Uuid> = deferred.iter().flat_map(|(ids, _)| ids).copied().collect();
    let pool = &engine.database.writes;
    let (ids, lag) = pool
        .run(async |db| orders::overdue(db, &skipped, STEP as i64).await)
        .await?;
    engine.metrics.expiry_lag.set(lag);
    if ids.is_empty() || skipped.len() >= MOST_DEFERRED {
        return Ok(false);
    }
    let sweep = async |_lease| {
        let expire = |id: &Uuid| Command::Order(*id, Transition::Expire).into();
        let (engine, requests) = (engine.clone(), ids.iter().map(expire).collect());
        let mut sweep = tokio::spawn(async move { engine.submit_all(requests).await });
        let may_go_on = match timeout(PAUSE, &mut sweep).await {
            Ok(ended) => matches!(ended, Ok(Ok(answers)) if answers.iter().all(Answer::is_success)),
            Err(_) => {
                deferred.push((ids.clone(), sweep));
                true
            }
        };
        Ok::<_, LockError>(may_go_on && ids.len() == STEP)
    };
    Ok(engine
        .locks
        .run(LockRequest::new([SWEEP_KEY]), sweep)
        .await
        .unwrap_or(false))
}
