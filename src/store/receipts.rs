//! Removing old idempotency keys.

use std::time::Duration;

use super::Pool;

/// Forgets old refusals that had no effect. Returns whether there may be more.
pub async fn prune_keys(pool: &Pool, keep: Duration) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar("SELECT prune_keys($1)").bind(keep);
    pool.run(async |db| query.fetch_one(db).await).await
}
