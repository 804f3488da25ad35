//! An operator's changes to sinks and webhooks, under an optional idempotency key.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::feed::check_cursor;
use super::webhooks::new_secret;
use super::{Events, SinkStatus};
use crate::domain::{Answer, Code, EventType, IdempotencyKey, Problem, Time, to_json};
use crate::store::events::changes::{self, Change};
use crate::store::events::webhooks::Webhook;
use crate::store::{Failure, load};

const BATCH_SIZE_MAX: i32 = 1_000;
const CONCURRENCY_MAX: i32 = 256;
const DAY: u32 = 24 * 60 * 60;
const OVERLAP_MAX: u32 = 30 * DAY;

/// The variant names are part of the stored fingerprint: do not rename them.
#[derive(Serialize)]
pub enum Operation {
    CreateWebhook(NewWebhook),
    DeleteWebhook(Uuid),
    RotateSecret(Uuid, Rotation),
    DiscardFailure(Uuid, i64),
    ReplaySink(String, Option<i64>),
    DeleteSink(String),
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"url": "https://example.com/stocklock", "types": ["order.confirmed"]})))]
pub struct NewWebhook {
    url: String,
    /// Without any, every type.
    types: Option<Vec<EventType>>,
    /// Above 1, each request is an array of up to this many events.
    #[schema(minimum = 1, maximum = 1000, default = 1)]
    batch_size: Option<i32>,
    /// How many requests may be open at once. By default 16, or 1 for batches.
    #[schema(minimum = 1, maximum = 256)]
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<i32>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"overlap_seconds": 86400})))]
pub struct Rotation {
    /// For how long requests carry the old secret's signature too.
    #[schema(maximum = 2592000, default = 86400)]
    overlap_seconds: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct Secret {
    /// The key of the signatures. It is not shown again.
    secret: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
pub struct WebhookView<'a> {
    id: Uuid,
    url: &'a str,
    types: &'a [EventType],
    batch_size: i32,
    concurrency: i32,
    created_at: Time,
    /// Only in the answer to its creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<&'a str>,
    /// In every other answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<&'a SinkStatus>,
}

impl<'a> WebhookView<'a> {
    pub fn new(hook: &'a Webhook, sinks: &'a [SinkStatus]) -> Self {
        let name = hook.id.to_string();
        Self {
            id: hook.id,
            url: &hook.url,
            types: &hook.types,
            batch_size: hook.batch_size,
            concurrency: hook.concurrency(),
            created_at: hook.created_at,
            secret: None,
            delivery: sinks.iter().find(|sink| sink.name == name),
        }
    }
}

pub fn no_such_webhook() -> Problem {
    Code::NotFound.because("there is no webhook with this id")
}

fn invalid(detail: String) -> Problem {
    Code::InvalidRequest.because(detail)
}

impl Events {
    pub async fn operate(
        &self,
        operation: Operation,
        key: Option<IdempotencyKey>,
    ) -> Result<Answer, Problem> {
        if let Some(first) = self.first_answer(key).await? {
            return Ok(first);
        }
        match self.perform(operation, key).await {
            // A concurrent repeat may have got there first.
            Err(problem) => self.first_answer(key).await.ok().flatten().ok_or(problem),
            answer => answer,
        }
    }

    async fn first_answer(&self, key: Option<IdempotencyKey>) -> sqlx::Result<Option<Answer>> {
        let Some(key) = key else { return Ok(None) };
        let pool = &self.feed.reads;
        let receipts = pool
            .run(async |db| load::receipts(db, &[key.id]).await)
            .await?;
        Ok(receipts.get(&key.id).map(|it| it.replay(key, None)))
    }

    async fn perform(
        &self,
        operation: Operation,
        key: Option<IdempotencyKey>,
    ) -> Result<Answer, Problem> {
        let done = || Answer::new(204, String::new());
        let (hook, secret);
        let (change, answer, missing) = match &operation {
            Operation::CreateWebhook(new) => {
                hook = self.new_webhook(new).await?;
                // What committed before this call is not the new webhook's.
                self.feed.sequence().await?;
                let view = WebhookView {
                    secret: Some(&hook.secret),
                    ..WebhookView::new(&hook, &[])
                };
                let answer = Answer::new(201, to_json(&view));
                (Change::AddWebhook(&hook), answer, no_such_webhook())
            }
            Operation::DeleteWebhook(id) => (Change::RemoveWebhook(*id), done(), no_such_webhook()),
            Operation::RotateSecret(id, rotation) => {
                let overlap = rotation.overlap_seconds.unwrap_or(DAY);
                if overlap > OVERLAP_MAX {
                    return Err(invalid(format!(
                        "overlap_seconds: must be at most {OVERLAP_MAX}"
                    )));
                }
                secret = Secret {
                    secret: new_secret(),
                };
                let overlap = Duration::from_secs(overlap.into());
                let change = Change::RotateSecret(*id, &secret.secret, overlap);
                (
                    change,
                    Answer::new(200, to_json(&secret)),
                    no_such_webhook(),
                )
            }
            Operation::DiscardFailure(id, position) => {
                let missing = Code::NotFound.because("this webhook has no such event set aside");
                (Change::DiscardFailure(*id, *position), done(), missing)
            }
            Operation::ReplaySink(name, after) => {
                let position = self.position_of(name).await?;
                let extent = self.feed.query(None, 1).await?;
                check_cursor(after.unwrap_or(position), extent.pruned, extent.head)?;
                let missing =
                    Code::CursorExpired.because("retention has just removed these events");
                (Change::Replay(name, *after), done(), missing)
            }
            Operation::DeleteSink(name) => {
                self.position_of(name).await?;
                let detail = "name: only a sink that is unattended or disabled can be deleted";
                (Change::RemoveIdleSink(name), done(), invalid(detail.into()))
            }
        };
        match changes::apply(&self.pool, change, key, &answer).await {
            Ok(true) => Ok(answer),
            Ok(false) => Err(missing),
            Err(error) if Failure::of(&error) == Failure::Conflict => Err(Problem::overloaded()),
            Err(error @ (sqlx::Error::Database(_) | sqlx::Error::PoolTimedOut)) => {
                Err(error.into())
            }
            Err(_) => Err(Problem::outcome_unknown()),
        }
    }

    async fn position_of(&self, name: &str) -> Result<i64, Problem> {
        let sinks = self.status().await?.sinks;
        let sink = sinks.iter().find(|sink| sink.name == name);
        sink.map(|sink| sink.position)
            .ok_or_else(|| Code::NotFound.because("there is no such sink or webhook"))
    }

    async fn new_webhook(&self, new: &NewWebhook) -> Result<Webhook, Problem> {
        let batch_size = new.batch_size.unwrap_or(1);
        for (field, value, max) in [
            ("batch_size", batch_size, BATCH_SIZE_MAX),
            ("concurrency", new.concurrency.unwrap_or(1), CONCURRENCY_MAX),
        ] {
            if !(1..=max).contains(&value) {
                return Err(invalid(format!("{field}: must be from 1 to {max}")));
            }
        }
        let url = self.targets.validate(&new.url).await;
        let mut types = new.types.clone().unwrap_or_default();
        types.sort_by_key(|it| it.name());
        types.dedup();
        Ok(Webhook {
            id: Uuid::new_v4(),
            seq: 0,
            url: url.map_err(|why| invalid(format!("url: {why}")))?.into(),
            types,
            batch_size,
            concurrency: new.concurrency,
            secret: new_secret(),
            old_secret: None,
            created_at: chrono::Utc::now().into(),
        })
    }
}
