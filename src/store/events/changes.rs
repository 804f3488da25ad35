//! An operator's changes to sinks. Each commits together with the receipt of its idempotency key.

use std::time::Duration;

use sqlx::types::Json;
use uuid::Uuid;

use super::sinks::is_attended;
use super::webhooks::Webhook;
use crate::domain::{Answer, IdempotencyKey};
use crate::store::Pool;
use crate::store::begin::synchronous_commit;

pub enum Change<'a> {
    /// The webhook gets the events that follow the head of the feed.
    AddWebhook(&'a Webhook),
    RemoveWebhook(Uuid),
    /// The new secret, and for how long the old one signs too.
    RotateSecret(Uuid, &'a str, Duration),
    DiscardFailure(Uuid, i64),
    /// Enables a sink, retries what it has parked, and perhaps sets its position.
    Replay(&'a str, Option<i64>),
    /// Only a sink that no relay works on.
    RemoveIdleSink(&'a str),
}

/// Returns false, with nothing changed, if there is nothing to apply it to.
/// A key that is already used fails the statement on the primary key.
pub async fn apply(
    pool: &Pool,
    change: Change<'_>,
    key: Option<IdempotencyKey>,
    answer: &Answer,
) -> sqlx::Result<bool> {
    // The clauses define `done`, and their own parameters start at $5.
    macro_rules! statement {
        ($clauses:expr $(, $value:expr)*) => {
            sqlx::query_scalar(concat!("WITH ", $clauses, ", receipt AS (
                    INSERT INTO receipts (id, fingerprint, answer_status, answer, created_at)
                    SELECT $1, $2, $3, $4, now() FROM done WHERE $1 IS NOT NULL)
                SELECT EXISTS (SELECT FROM done), ", synchronous_commit!()))
                .bind(key.map(|key| key.id))
                .bind(key.map(|key| key.fingerprint))
                .bind(answer.status.cast_signed())
                .bind(&answer.body)
                $(.bind($value))*
        };
    }
    let query = match change {
        Change::AddWebhook(hook) => statement!(
            "sink AS (INSERT INTO sinks (name, position) SELECT $5::text, head FROM feed FOR SHARE RETURNING name),
             done AS (INSERT INTO webhooks (id, sink, url, types, batch_size, secret, created_at, concurrency)
                      SELECT $5, name, $6, $7, $8, $9, $10, $11 FROM sink RETURNING 1)",
            hook.id, &hook.url, Json(&hook.types), hook.batch_size, &hook.secret, hook.created_at, hook.concurrency
        ),
        Change::RemoveWebhook(id) => statement!(
            "done AS (DELETE FROM sinks WHERE name = $5::text RETURNING 1)",
            id
        ),
        Change::RotateSecret(id, secret, overlap) => statement!(
            "done AS (UPDATE webhooks SET secret = $6, old_secret = secret, old_secret_until = now() + $7
                      WHERE id = $5 RETURNING 1)",
            id, secret, overlap
        ),
        Change::DiscardFailure(id, position) => statement!(
            "done AS MATERIALIZED (SELECT 1 WHERE record_deliveries($5, ARRAY[$6], '[]') > 0)",
            id,
            position
        ),
        Change::Replay(name, after) => statement!(
            "done AS (
                 UPDATE sinks SET disabled = false, failing_since = NULL, error = NULL,
                     position = coalesce($6, position), epoch = epoch + ($6 IS NOT NULL)::int,
                     owner = NULL, lease_until = now()
                 FROM (SELECT head, pruned_position FROM feed FOR SHARE) AS f
                 WHERE name = $5 AND coalesce($6, position) BETWEEN pruned_position AND head RETURNING name),
             retried AS (
                 UPDATE webhook_failures SET attempts = 0, due_at = now()
                 WHERE state <> 'waiting' AND webhook = (SELECT id FROM webhooks JOIN done ON sink = name))",
            name, after
        ),
        Change::RemoveIdleSink(name) => statement!(
            concat!(
                "done AS (DELETE FROM sinks WHERE name = $5 AND (disabled OR NOT ",
                is_attended!(),
                ") RETURNING 1)"
            ),
            name
        ),
    };
    pool.run(async |db| query.fetch_one(db).await).await
}
