//! A concurrency limit for expensive calls, with a limit on the wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::Problem;

pub struct Gate {
    permits: Arc<Semaphore>,
    wait_max: Duration,
}

impl Gate {
    pub fn new(permits: usize, wait_seconds_max: u64) -> Self {
        Self {
            permits: Semaphore::new(permits).into(),
            wait_max: Duration::from_secs(wait_seconds_max),
        }
    }

    pub async fn enter(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let permit =
            tokio::time::timeout(self.wait_max, self.permits.clone().acquire_owned()).await;
        permit
            .ok()
            .and_then(Result::ok)
            .ok_or_else(Problem::overloaded)
    }
}
