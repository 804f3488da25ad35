//! Each sink's progress, and the lease of the relay that works on it.

use std::time::Duration;

use foldhash::HashSet;
use serde::Serialize;
use sqlx::FromRow;
use uuid::Uuid;

use crate::domain::to_json;
use crate::store::Pool;

/// An SQL condition: a relay has renewed the sink's lease lately. A lease that ends far in the
/// future is from before the clock stepped back.
macro_rules! is_attended {
    () => {
        "(lease_until BETWEEN now() - interval '5 seconds' AND now() + interval '10 seconds')"
    };
}

pub(super) use is_attended;

/// What a relay records about its sink.
#[derive(Clone, Default, PartialEq, Eq, FromRow, Serialize)]
pub struct SinkRecord {
    pub position: i64,
    pub epoch: i64,
    pub error: Option<String>,
    pub disabled: bool,
}

#[derive(FromRow)]
pub struct Claimed {
    pub name: String,
    #[sqlx(flatten)]
    pub record: SinkRecord,
}

#[derive(Serialize)]
pub struct Renewal {
    pub name: String,
    pub owner: Uuid,
    /// Ends the lease instead.
    pub is_released: bool,
    #[serde(flatten)]
    pub record: SinkRecord,
}

#[derive(FromRow)]
pub struct Overview {
    pub name: String,
    #[sqlx(flatten)]
    pub record: SinkRecord,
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

/// Takes the leases of those of `names` that are free. A lease that ends later than any could is
/// from before the clock stepped back, and is free too.
pub async fn claim(
    pool: &Pool,
    names: &[&str],
    owner: Uuid,
    lease: Duration,
) -> sqlx::Result<Vec<Claimed>> {
    let query = sqlx::query_as(
        "UPDATE sinks SET owner = $2, lease_until = now() + $3
         WHERE name = ANY(ARRAY(
             SELECT name FROM sinks WHERE name = ANY($1) AND NOT disabled
                 AND (lease_until <= now() OR lease_until > now() + 2 * $3)
             FOR NO KEY UPDATE SKIP LOCKED))
         RETURNING name, position, epoch, error, disabled",
    );
    let query = query.bind(names).bind(owner).bind(lease);
    pool.run(async |db| query.fetch_all(db).await).await
}

/// Saves each record and sets its lease. Returns the sinks that were still their owner's.
pub async fn renew(
    pool: &Pool,
    renewals: &[Renewal],
    lease: Duration,
) -> sqlx::Result<HashSet<String>> {
    let query = sqlx::query_scalar(
        "UPDATE sinks s SET position = r.position, error = r.error, disabled = r.disabled,
             lease_until = CASE WHEN is_released THEN now() ELSE now() + $2 END,
             failing_since = CASE WHEN r.error IS NOT NULL THEN least(failing_since, now()) END
         FROM json_to_recordset($1::json) AS r(name text, owner uuid, is_released boolean,
                                               position bigint, error text, disabled boolean)
         WHERE s.name = r.name AND s.owner = r.owner AND NOT s.disabled
         RETURNING s.name",
    );
    let query = query.bind(to_json(&renewals)).bind(lease);
    let names = pool.run(async |db| query.fetch_all(db).await).await?;
    Ok(names.into_iter().collect())
}

/// Every sink, by name.
pub async fn overview(pool: &Pool) -> sqlx::Result<Vec<Overview>> {
    let query = sqlx::query_as(concat!(
        "SELECT name, s.position, epoch, error, disabled, ",
        is_attended!(),
        " AS attended, head - s.position AS backlog,
             coalesce((SELECT greatest(extract(epoch FROM now() - at), 0)::float8
                       FROM read_events(s.position, 1, 1)), 0) AS lag_seconds, set_aside, parked
         FROM sinks s, feed, LATERAL (
             SELECT count(*) AS set_aside, count(*) FILTER (WHERE state = 'parked') AS parked
             FROM webhook_failures WHERE webhook = (SELECT id FROM webhooks WHERE sink = name)) AS f
         ORDER BY name",
    ));
    pool.run(async |db| query.fetch_all(db).await).await
}
