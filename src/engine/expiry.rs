//! Puts the stock of expired holds back on sale, whichever instance made them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Engine;
use super::task::{LockKey, Task};
use crate::domain::{Command, CommandKind, Map, Transition};
use crate::store::orders;
use crate::txlock::{GroupRequest, LockError, LockRequest};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Less than a group, so that buyers share each commit of a large sweep.
const STEP_SIZE: usize = 1_000;
const HOLDS_MAX: i64 = 1_000_000;
const BUSY_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// Only saves instances from doing the same work; two sweeps at once are safe.
const SWEEP_LOCK_KEY: &str = "inventory-expire-holds";

pub async fn run(engine: Arc<Engine>, shutdown: CancellationToken) {
    let sweeping = async {
        let mut sweeper = Sweeper {
            engine: &engine,
            waiting: Map::default(),
        };
        loop {
            // The event sequencer reports a database that is down.
            let _ = sweeper.sweep().await;
            sleep(POLL_INTERVAL).await;
        }
    };
    shutdown.run_until_cancelled(sweeping).await;
}

struct Sweeper<'a> {
    engine: &'a Engine,
    /// Overdue holds that need a busy lock key. They are left out, so that all others still expire.
    waiting: Map<Uuid, LockKey>,
}

impl Sweeper<'_> {
    async fn sweep(&mut self) -> sqlx::Result<()> {
        let engine = self.engine;
        let overdue = async |db: &mut _| orders::overdue(db, HOLDS_MAX).await;
        let (mut ids, lag) = engine.database.writes.run(overdue).await?;
        engine.metrics.expiry_lag.set(lag);
        self.waiting.retain(|_, key| engine.writes.is_stuck(key));
        ids.retain(|id| !self.waiting.contains_key(id));
        for ids in ids.chunks(STEP_SIZE) {
            let step = async |_lease| {
                self.expire(ids).await;
                Ok::<_, LockError>(())
            };
            if engine
                .locks
                .run(LockRequest::new([SWEEP_LOCK_KEY]), step)
                .await
                .is_err()
            {
                break;
            }
        }
        Ok(())
    }

    /// Returns when the holds have expired, or when one of their lock keys turns out to be busy.
    async fn expire(&mut self, ids: &[Uuid]) {
        let Engine {
            planner, writes, ..
        } = self.engine;
        let requests = ids
            .iter()
            .map(|id| Command::Order(*id, Transition::Expire).into());
        let planned = planner.plan(requests.collect()).await;
        let mut tasks: Vec<Task> = Vec::new();
        for (id, task) in ids.iter().zip(planned) {
            let Ok(task) = task else { continue };
            let busy = task.keys().into_iter().find(|key| writes.is_stuck(key));
            match busy {
                Some(key) => drop(self.waiting.insert(*id, key)),
                None => tasks.push(task),
            }
        }
        let keys = foldhash::HashSet::from_iter(tasks.iter().flat_map(Task::keys));
        let kinds = vec![CommandKind::Expire; tasks.len()];
        let meets_busy_key = async {
            while !keys.iter().any(|key| writes.is_stuck(key)) {
                sleep(BUSY_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            _ = self.engine.run(kinds, tasks.into_iter().map(Ok), Instant::now()) => {}
            () = meets_busy_key => {}
        }
    }
}
