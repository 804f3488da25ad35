//! Watches how many Postgres backends each instance has.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Deployment;

/// As docs/operations.md says.
const BACKENDS_MAX: i64 = 30;

const OF_THE_LARGEST_INSTANCE: &str = "
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name LIKE 'stocklock%'
    GROUP BY split_part(application_name, ' ', 2) ORDER BY 1 DESC LIMIT 1";

pub struct BackendWatch {
    most: Arc<AtomicI64>,
    _sampling: AbortOnDropHandle<()>,
}

impl BackendWatch {
    pub fn start(deployment: &Deployment) -> Self {
        let most = Arc::<AtomicI64>::default();
        let (db, seen) = (deployment.db.clone(), most.clone());
        let sampling = tokio::spawn(async move {
            loop {
                // It fails while Postgres is down.
                let count = sqlx::query_scalar(OF_THE_LARGEST_INSTANCE).fetch_one(&db);
                seen.fetch_max(count.await.unwrap_or(0), Relaxed);
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Self {
            most,
            _sampling: AbortOnDropHandle::new(sampling),
        }
    }

    #[track_caller]
    pub fn assert_within_limits(&self) {
        let most = self.most.load(Relaxed);
        assert!((1..=BACKENDS_MAX).contains(&most), "{most} backends");
    }
}
