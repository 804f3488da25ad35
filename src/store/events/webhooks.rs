//! Webhooks, and the events that their receivers have not accepted.

use serde::Serialize;
use sqlx::FromRow;
use uuid::Uuid;

use crate::domain::{EventType, Map, Time, to_json};
use crate::store::Pool;

/// Not `Debug`, because it holds secrets.
#[derive(FromRow)]
pub struct Webhook {
    pub id: Uuid,
    pub seq: i64,
    pub url: String,
    #[sqlx(json)]
    pub types: Vec<EventType>,
    pub batch_size: i32,
    pub concurrency: Option<i32>,
    pub secret: String,
    /// Present while it still signs.
    pub old_secret: Option<String>,
    pub created_at: Time,
}

impl Webhook {
    /// How many first tries may be open at once.
    pub fn concurrency(&self) -> i32 {
        let default = if self.batch_size == 1 { 16 } else { 1 };
        self.concurrency.unwrap_or(default)
    }
}

#[derive(FromRow)]
pub struct Summary {
    pub id: Uuid,
    #[sqlx(json)]
    pub types: Vec<EventType>,
    pub has_due_retries: bool,
}

#[derive(FromRow)]
pub struct Failure {
    pub position: i64,
    pub event_id: String,
    pub event: String,
    pub state: String,
    pub attempts: i32,
    pub error: Option<String>,
    pub due_at: Option<Time>,
}

/// What to record about an event that was not delivered.
#[derive(Default, Serialize)]
pub struct Undelivered {
    pub position: i64,
    /// 0 if it waits behind an earlier event of its subject.
    pub attempts: i32,
    pub error: Option<String>,
    /// Seconds; none if it waits or is parked.
    pub retry_in: Option<f64>,
    /// Left out if it is recorded already.
    #[serde(flatten)]
    pub copy: Option<EventCopy>,
}

#[derive(Serialize)]
pub struct EventCopy {
    pub subject: String,
    pub event_id: String,
    pub event: String,
}

macro_rules! select_webhooks {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "SELECT id, seq, url, types, batch_size, concurrency, secret, created_at,
                 CASE WHEN old_secret_until > now() THEN old_secret END AS old_secret FROM webhooks ",
            $rest
        ))
    };
}

pub async fn summaries(pool: &Pool) -> sqlx::Result<Vec<Summary>> {
    let query = sqlx::query_as(
        "SELECT id, types, coalesce((SELECT min(due_at) FROM webhook_failures WHERE webhook = id) <= now(),
                                    false) AS has_due_retries
         FROM webhooks",
    );
    pool.run(async |db| query.fetch_all(db).await).await
}

pub async fn get(pool: &Pool, id: Uuid) -> sqlx::Result<Option<Webhook>> {
    let query = select_webhooks!("WHERE id = $1").bind(id);
    pool.run(async |db| query.fetch_optional(db).await).await
}

pub async fn list(pool: &Pool, after: i64, limit: i64) -> sqlx::Result<Vec<Webhook>> {
    let query = select_webhooks!("WHERE seq > $1 ORDER BY seq LIMIT $2");
    let query = query.bind(after).bind(limit);
    pool.run(async |db| query.fetch_all(db).await).await
}

pub async fn count_failures(pool: &Pool, id: Uuid) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT count(*) FROM webhook_failures WHERE webhook = $1");
    pool.run(async |db| query.bind(id).fetch_one(db).await)
        .await
}

/// The position of the first undelivered event of each of `subjects` that has one.
pub async fn first_failures(
    pool: &Pool,
    id: Uuid,
    subjects: &[&str],
) -> sqlx::Result<Map<String, i64>> {
    let query = sqlx::query_as(
        "SELECT subject, min(position) FROM webhook_failures
         WHERE webhook = $1 AND subject = ANY($2) GROUP BY subject",
    );
    let query = query.bind(id).bind(subjects);
    let rows: Vec<(String, i64)> = pool.run(async |db| query.fetch_all(db).await).await?;
    Ok(rows.into_iter().collect())
}

pub async fn failures(
    pool: &Pool,
    id: Uuid,
    state: Option<&str>,
    after: i64,
    limit: i64,
) -> sqlx::Result<Vec<Failure>> {
    let query = sqlx::query_as(
        "SELECT position, event_id, event, state, attempts, error, due_at FROM webhook_failures
         WHERE webhook = $1 AND state = coalesce($2, state) AND position > $3 ORDER BY position LIMIT $4",
    );
    let query = query.bind(id).bind(state).bind(after).bind(limit);
    pool.run(async |db| query.fetch_all(db).await).await
}

pub async fn due(pool: &Pool, id: Uuid, limit: i64) -> sqlx::Result<Vec<Failure>> {
    let query = sqlx::query_as(
        "SELECT position, event_id, event, state, attempts, error, due_at FROM webhook_failures
         WHERE webhook = $1 AND due_at <= now() ORDER BY due_at LIMIT $2",
    );
    let query = query.bind(id).bind(limit);
    pool.run(async |db| query.fetch_all(db).await).await
}

pub async fn record(
    pool: &Pool,
    id: Uuid,
    delivered: &[i64],
    undelivered: &[Undelivered],
) -> sqlx::Result<()> {
    let query = sqlx::query("SELECT record_deliveries($1, $2, $3::json)");
    let query = query.bind(id).bind(delivered).bind(to_json(&undelivered));
    pool.run(async |db| query.execute(db).await.map(drop)).await
}
