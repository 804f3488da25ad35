//! One small step each of removing what is old.

use std::time::Duration;

use crate::store::Pool;

/// Returns whether there may be more.
pub async fn prune_events(pool: &Pool, keep: Duration) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar("SELECT prune_events($1)").bind(keep);
    pool.run(async |db| query.fetch_one(db).await).await
}

/// Disables and names the sinks that have failed, or had no relay, while an event waited that long.
pub async fn disable_dead_sinks(pool: &Pool, limit: Duration) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "UPDATE sinks s SET disabled = true, error = coalesce(error, 'no instance relays to it')
         WHERE NOT disabled AND least(failing_since, lease_until) < now() - $1
           AND (SELECT at FROM read_events(s.position, 1, 1)) < now() - $1
         RETURNING name",
    );
    pool.run(async |db| query.bind(limit).fetch_all(db).await)
        .await
}
