//! The extent of the event feed.

use crate::store::Pool;

/// The position of the latest event that is numbered.
pub async fn head(pool: &Pool) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT head FROM feed");
    pool.run(async |db| query.fetch_one(db).await).await
}
