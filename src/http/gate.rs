//! Bounds how many calls of a costly kind are under way.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::domain::Problem;

pub struct Gate {
    places: Semaphore,
    longest_wait: Duration,
}

impl Gate {
    pub fn new(places: usize, longest_wait_seconds: u64) -> Self {
        Self {
            places: Semaphore::new(places),
            longest_wait: Duration::from_secs(longest_wait_seconds),
        }
    }

    pub async fn enter(&self) -> Result<SemaphorePermit<'_>, Problem> {
        let place = tokio::time::timeout(self.longest_wait, self.places.acquire()).await;
        place
            .ok()
            .and_then(Result::ok)
            .ok_or_else(Problem::overloaded)
    }
}
