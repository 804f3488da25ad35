//! The outbox's statements. Each is its own transaction.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{FromRow, Postgres, Row, query, query::Query};
use uuid::Uuid;

use super::connections::{Connections, Statement};

/// The events of one commit.
pub struct Commit {
    /// The position of its last event.
    pub position: i64,
    pub at: DateTime<Utc>,
    pub batch: Uuid,
    pub event_count: i32,
    pub events: String,
}

/// When Postgres started. After a failover it is another time, and commits may be lost.
pub type ServerStart = DateTime<Utc>;

/// The position of the latest event, on one run of one server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Head {
    pub position: i64,
    pub server: ServerStart,
}

impl FromRow<'_, PgRow> for Head {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let (position, server) = FromRow::from_row(row)?;
        Ok(Self { position, server })
    }
}

/// Commits, and the extent of the feed in the same snapshot.
pub struct Slice {
    pub head: i64,
    pub pruned: i64,
    pub commits: Vec<Commit>,
}

/// What a relay records about its sink, in the table `sinks`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SinkRecord {
    /// The sink has every event up to this one.
    pub position: i64,
    /// Counts the times that an operator has set the position.
    pub epoch: i64,
    /// Why the last try failed.
    pub error: Option<String>,
    /// A disabled sink gets nothing, and pruning does not wait for it.
    pub disabled: bool,
}

impl FromRow<'_, PgRow> for SinkRecord {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            position: row.try_get("position")?,
            epoch: row.try_get("epoch")?,
            error: row.try_get("error")?,
            disabled: row.try_get("disabled")?,
        })
    }
}

pub struct Renewal {
    pub name: String,
    pub owner: Uuid,
    /// The position means nothing on another server.
    pub server: ServerStart,
    /// Ends the lease instead.
    pub is_released: bool,
    pub record: SinkRecord,
}

async fn fetch(
    pool: &dyn Connections,
    query: Query<'static, Postgres, PgArguments>,
) -> sqlx::Result<Vec<PgRow>> {
    pool.fetch(Statement::prepared(query)).await
}

fn last(rows: &[PgRow]) -> sqlx::Result<&PgRow> {
    rows.last().ok_or(sqlx::Error::RowNotFound)
}

/// Postgres has no nanoseconds, and sqlx refuses a duration with any.
fn interval(time: Duration) -> Duration {
    time - Duration::from_nanos((time.subsec_nanos() % 1_000).into())
}

pub async fn installation_and_head(pool: &dyn Connections) -> sqlx::Result<(Uuid, Head)> {
    let query = query("SELECT head, pg_postmaster_start_time(), id FROM installation, feed");
    let rows = fetch(pool, query).await?;
    Ok((last(&rows)?.try_get("id")?, Head::from_row(last(&rows)?)?))
}

/// Numbers what has committed, and returns the head of the feed.
pub async fn sequence(pool: &dyn Connections) -> sqlx::Result<Head> {
    // A position that was shown must survive a crash. `remote_apply` waits for more than `on`.
    let sql = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') <> 'remote_apply';
        SELECT sequence_events(), pg_postmaster_start_time()";
    Head::from_row(last(&pool.fetch(Statement::text(sql)).await?)?)
}

/// The commits after a position, or the oldest. The last of them may pass the limits.
pub async fn read(
    pool: &dyn Connections,
    after: Option<i64>,
    events_max: i64,
    bytes_max: i64,
) -> sqlx::Result<Slice> {
    let query = query(
        "SELECT head, pruned_position, position, at, batch, event_count, events FROM feed
         LEFT JOIN read_events(least(coalesce($1, pruned_position), head), $2, $3) ON true",
    );
    let rows = fetch(pool, query.bind(after).bind(events_max).bind(bytes_max)).await?;
    let mut commits = Vec::new();
    for row in &rows {
        if let Some(position) = row.try_get("position")? {
            commits.push(Commit {
                position,
                at: row.try_get("at")?,
                batch: row.try_get("batch")?,
                event_count: row.try_get("event_count")?,
                events: row.try_get("events")?,
            });
        }
    }
    commits.sort_unstable_by_key(|commit| commit.position);
    Ok(Slice {
        head: last(&rows)?.try_get("head")?,
        pruned: last(&rows)?.try_get("pruned_position")?,
        commits,
    })
}

/// Removes a few old events, and returns whether there may be more.
pub async fn prune(pool: &dyn Connections, keep: Duration) -> sqlx::Result<bool> {
    let query = query("SELECT prune_events($1)").bind(interval(keep));
    last(&fetch(pool, query).await?)?.try_get(0)
}

/// A new sink starts with the oldest event that is kept.
pub async fn register(pool: &dyn Connections, name: &str) -> sqlx::Result<()> {
    let query = query(
        "INSERT INTO sinks (name, position) SELECT $1, pruned_position FROM feed
         ON CONFLICT DO NOTHING",
    );
    fetch(pool, query.bind(name)).await.map(drop)
}

/// Takes the leases of those of `names` that are free. A lease that ends later than any could is
/// from before the clock stepped back, and is free too.
pub async fn claim(
    pool: &dyn Connections,
    names: &[&str],
    owner: Uuid,
    server: ServerStart,
    lease: Duration,
) -> sqlx::Result<Vec<(String, SinkRecord)>> {
    let query = query(
        "UPDATE sinks SET owner = $2, lease_until = now() + $3
         WHERE name = ANY(ARRAY(
             SELECT name FROM sinks WHERE name = ANY($1) AND NOT disabled AND pg_postmaster_start_time() = $4
                 AND (lease_until <= now() OR lease_until > now() + 2 * $3)
             FOR NO KEY UPDATE SKIP LOCKED))
         RETURNING name, position, epoch, error, disabled",
    );
    let query = query.bind(names).bind(owner).bind(lease).bind(server);
    let rows = fetch(pool, query).await?;
    let claimed = |row: &PgRow| Ok((row.try_get("name")?, SinkRecord::from_row(row)?));
    rows.iter().map(claimed).collect()
}

/// Saves each record and sets its lease. Returns the sinks that were still their owner's.
pub async fn renew(
    pool: &dyn Connections,
    renewals: &[Renewal],
    lease: Duration,
) -> sqlx::Result<HashSet<String>> {
    let query = query(
        "UPDATE sinks s SET position = r.position, error = r.error, disabled = r.disabled,
             lease_until = CASE WHEN is_released THEN now() ELSE now() + $2 END,
             failing_since = CASE WHEN r.error IS NOT NULL THEN least(failing_since, now()) END
         FROM json_to_recordset($1::json) AS r(name text, owner uuid, server timestamptz, is_released boolean,
                                               position bigint, error text, disabled boolean)
         WHERE s.name = r.name AND s.owner = r.owner AND NOT s.disabled AND r.server = pg_postmaster_start_time()
         RETURNING s.name",
    );
    let json = serde_json::Value::from_iter(renewals.iter().map(|it| {
        serde_json::json!({
            "name": it.name, "owner": it.owner, "server": it.server, "is_released": it.is_released,
            "position": it.record.position, "error": it.record.error, "disabled": it.record.disabled,
        })
    }));
    let rows = fetch(pool, query.bind(json.to_string()).bind(lease)).await?;
    rows.iter().map(|row| row.try_get(0)).collect()
}
