//! What operators see of the sinks, and the disabling of dead ones.

use std::time::Duration;

use sqlx::FromRow;

use crate::store::Pool;
use crate::txlock::outbox::SinkRecord;

/// An SQL condition: a relay has renewed the sink's lease lately. A lease that ends far in the
/// future is from before the clock stepped back.
macro_rules! is_attended {
    () => {
        "(lease_until BETWEEN now() - interval '5 seconds' AND now() + interval '10 seconds')"
    };
}

pub(super) use is_attended;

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
