//! Bounds how many calls of a costly kind are under way.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::Problem;

pub struct Gate {
    places: Arc<Semaphore>,
    longest_wait: Duration,
}

impl Gate {
    pub fn new(places: usize, longest_wait_seconds: u64) -> Self {
        Self {
            places: Semaphore::new(places).into(),
            longest_wait: Duration::from_secs(longest_wait_seconds),
        }
    }

    pub async fn enter(&self) -> Result<OwnedSemaphorePermit, Problem> {
        let place =
            tokio::time::timeout(self.longest_wait, self.places.clone().acquire_owned()).await;
        place
            .ok()
            .and_then(Result::ok)
            .ok_or_else(Problem::overloaded)
    }
}
