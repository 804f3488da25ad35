//! Finding orders, and the summaries that make that quick.

pub mod ledger;
pub mod list;
pub mod rollup;
pub mod sales;
pub mod times;

use sqlx::PgConnection;
use uuid::Uuid;

/// Holds that are due to expire, the longest overdue first, and by how many seconds that one is.
pub async fn overdue(db: &mut PgConnection, limit: i64) -> sqlx::Result<(Vec<Uuid>, f64)> {
    sqlx::query_as(
        "SELECT coalesce(array_agg(id ORDER BY expires_at), '{}'), coalesce(date_part('epoch', now() - min(expires_at)), 0)
         FROM (SELECT id, expires_at FROM receipts WHERE status = 'held' AND expires_at <= now()
               ORDER BY expires_at LIMIT $1) AS overdue",
    )
    .bind(limit)
    .fetch_one(db)
    .await
}
