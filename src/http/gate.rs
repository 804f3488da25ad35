//! A concurrency limit for expensive calls, with a limit on the wait.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::{Code, Problem};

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

    /// Postgres goes on with a query whose client has gone, so `work` keeps its place until it
    /// ends. `limit` frees the place if its connection has gone silent.
    pub async fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = sqlx::Result<T>> + Send + 'static,
    ) -> Result<T, Problem> {
        let permit = self.enter().await?;
        let running = tokio::spawn(async move {
            let _permit = permit;
            tokio::time::timeout(limit, work).await
        });
        let ended = running.await.map_err(|_| Problem::internal_error())?;
        let too_long = |_| Code::Unavailable.because("the database took too long");
        Ok(ended.map_err(too_long)??)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_keeps_its_place_without_its_caller_but_not_past_the_limit() {
        let gate = Gate::new(1, 60);
        let endless = gate.run(
            Duration::from_millis(5),
            std::future::pending::<sqlx::Result<()>>(),
        );
        assert!(endless.now_or_never().is_none());
        assert_eq!(gate.permits.available_permits(), 0);
        assert_eq!(
            gate.run(Duration::from_secs(60), async { Ok(7) })
                .await
                .ok(),
            Some(7)
        );
    }
}
