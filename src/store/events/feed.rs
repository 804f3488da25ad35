//! Numbering and reading the outbox.

use sqlx::{FromRow, Row};
use uuid::Uuid;

use crate::domain::Time;
use crate::store::Pool;
use crate::store::begin::synchronous_commit;

/// The events of one commit.
#[derive(FromRow)]
pub struct Commit {
    /// The position of its last event.
    pub position: i64,
    pub at: Time,
    pub batch: Uuid,
    pub event_count: i32,
    pub events: String,
}

/// Commits, and the extent of the feed in the same snapshot.
pub struct Slice {
    pub head: i64,
    pub pruned: i64,
    pub commits: Vec<Commit>,
}

pub async fn head(pool: &Pool) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT head FROM feed");
    pool.run(async |db| query.fetch_one(db).await).await
}

/// Numbers what has committed, and returns the head of the feed.
pub async fn sequence(pool: &Pool) -> sqlx::Result<i64> {
    // One message, and so one transaction. A position that was shown must survive a crash.
    let sql = concat!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT ",
        synchronous_commit!(),
        "; SELECT sequence_events()"
    );
    let rows = pool
        .run(async |db| sqlx::raw_sql(sql).fetch_all(db).await)
        .await?;
    rows.last().ok_or(sqlx::Error::RowNotFound)?.try_get(0)
}

/// The commits after a position, or the oldest. The last of them may pass the limits.
pub async fn read(
    pool: &Pool,
    after: Option<i64>,
    events_max: i64,
    bytes_max: i64,
) -> sqlx::Result<Slice> {
    let query = sqlx::query(
        "SELECT head, pruned_position, position, at, batch, event_count, events FROM feed
         LEFT JOIN read_events(least(coalesce($1, pruned_position), head), $2, $3) ON true",
    );
    let query = query.bind(after).bind(events_max).bind(bytes_max);
    let rows = pool.run(async |db| query.fetch_all(db).await).await?;
    let first = rows.first().ok_or(sqlx::Error::RowNotFound)?;
    let mut commits = Vec::new();
    if first.try_get::<Option<i64>, _>("position")?.is_some() {
        commits = rows
            .iter()
            .map(Commit::from_row)
            .collect::<Result<_, _>>()?;
        commits.sort_unstable_by_key(|commit| commit.position);
    }
    Ok(Slice {
        head: first.try_get("head")?,
        pruned: first.try_get("pruned_position")?,
        commits,
    })
}
