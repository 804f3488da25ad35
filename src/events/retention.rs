//! Removes the idempotency keys of old refusals, and disables sinks that are dead.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Settings;
use crate::store::events::sinks;
use crate::store::{Pool, receipts};
use crate::txlock::outage::Outage;

const STEP_PAUSE: Duration = Duration::from_millis(25);
const REST_MAX: Duration = Duration::from_secs(30);

pub struct Retention {
    pool: Pool,
    keep_keys: Duration,
    sink_limit: Duration,
}

impl Retention {
    pub fn new(pool: Pool, settings: &Settings) -> Self {
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        Self {
            pool,
            keep_keys: seconds(settings.key_retention_seconds),
            sink_limit: seconds(settings.sink_disable_seconds),
        }
    }

    pub async fn run(self) {
        let shortest = self.keep_keys.min(self.sink_limit);
        let mut outage = Outage::of("retention");
        let mut up_since = Instant::now();
        loop {
            // After the service or Postgres was down, every sink looks dead until it is tried.
            let may_disable = up_since.elapsed() >= self.sink_limit.min(REST_MAX);
            let has_more = outage.watch(self.step(may_disable).await);
            if has_more == Some(true) {
                sleep(STEP_PAUSE).await;
                continue;
            }
            sleep(REST_MAX.min(shortest / 4)).await;
            if has_more.is_none() {
                up_since = Instant::now();
            }
        }
    }

    async fn step(&self, may_disable: bool) -> sqlx::Result<bool> {
        if may_disable {
            for sink in sinks::disable_dead_sinks(&self.pool, self.sink_limit).await? {
                tracing::error!(
                    sink,
                    "disabled a dead sink; POST /v1/sinks/{sink}/replay enables it"
                );
            }
        }
        receipts::prune_keys(&self.pool, self.keep_keys).await
    }
}
