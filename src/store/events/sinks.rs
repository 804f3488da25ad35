//! Each sink's progress, and the lease of the relay that works on it.

use std::time::Duration;

use sqlx::FromRow;
use uuid::Uuid;

use crate::store::Pool;

/// What a relay records about its sink.
#[derive(Clone, Default, PartialEq, Eq, FromRow)]
pub struct Standing {
    pub position: i64,
    pub epoch: i64,
    pub error: Option<String>,
    pub disabled: bool,
}

#[derive(FromRow)]
pub struct Overview {
    pub name: String,
    #[sqlx(flatten)]
    pub standing: Standing,
    pub attended: bool,
    pub backlog: i64,
    pub lag_seconds: f64,
    pub set_aside: i64,
    pub parked: i64,
}

/// A new sink starts with the oldest event that is kept.
pub async fn register(pool: &Pool, name: &str) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT INTO sinks (name, position) SELECT $1, pruned_position FROM feed
         ON CONFLICT DO NOTHING",
    );
    pool.run(async |db| query.bind(name).execute(db).await.map(drop))
        .await
}

pub async fn claim(
    pool: &Pool,
    name: &str,
    owner: Uuid,
    lease: Duration,
) -> sqlx::Result<Option<Standing>> {
    let query = sqlx::query_as(
        "UPDATE sinks SET owner = $2, lease_until = now() + $3
         WHERE name = $1 AND lease_until <= now() AND NOT disabled
         RETURNING position, epoch, error, disabled",
    );
    let query = query.bind(name).bind(owner).bind(lease);
    pool.run(async |db| query.fetch_optional(db).await).await
}

/// Saves `standing` and sets the lease. False if the sink is no longer this owner's.
pub async fn renew(
    pool: &Pool,
    name: &str,
    owner: Uuid,
    lease: Duration,
    standing: &Standing,
) -> sqlx::Result<bool> {
    let query = sqlx::query(
        "UPDATE sinks SET lease_until = now() + $3, position = $4, error = $5, disabled = $6,
             failing_since = CASE WHEN $5 IS NOT NULL THEN coalesce(failing_since, now()) END
         WHERE name = $1 AND owner = $2 AND NOT disabled",
    );
    let query = query.bind(name).bind(owner).bind(lease);
    let query = query
        .bind(standing.position)
        .bind(&standing.error)
        .bind(standing.disabled);
    let done = pool.run(async |db| query.execute(db).await).await?;
    Ok(done.rows_affected() == 1)
}

/// Every sink, by name.
pub async fn overview(pool: &Pool) -> sqlx::Result<Vec<Overview>> {
    let query = sqlx::query_as(
        "SELECT name, s.position, epoch, error, disabled,
             lease_until > now() - interval '5 seconds' AS attended, head - s.position AS backlog,
             coalesce((SELECT greatest(extract(epoch FROM now() - at), 0)::float8
                       FROM read_events(s.position, 1, 1)), 0) AS lag_seconds, set_aside, parked
         FROM sinks s, feed, LATERAL (
             SELECT count(*) AS set_aside, count(*) FILTER (WHERE state = 'parked') AS parked
             FROM webhook_failures WHERE webhook = (SELECT id FROM webhooks WHERE sink = name)) AS f
         ORDER BY name",
    );
    pool.run(async |db| query.fetch_all(db).await).await
}
