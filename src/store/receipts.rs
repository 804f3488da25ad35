//! Removing old idempotency keys.

use std::time::Duration;

use super::Pool;

/// Forgets keys that placed no order. Returns whether there may be more.
pub async fn prune_keys(pool: &Pool, keep: Duration) -> sqlx::Result<bool> {
    let query = sqlx::query(
        "DELETE FROM receipts WHERE id = ANY(ARRAY(
             SELECT id FROM (SELECT id, created_at FROM receipts WHERE status IS NULL
                             ORDER BY status, seq LIMIT 1000) AS oldest
             WHERE created_at < now() - $1))",
    );
    // Planned afresh, as the table may have been empty the first time.
    let query = query.bind(keep).persistent(false);
    let done = pool.run(async |db| query.execute(db).await).await?;
    Ok(done.rows_affected() > 0)
}
