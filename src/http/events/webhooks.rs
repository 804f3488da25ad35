//! The webhook routes.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::operate;
use super::sinks::Replay;
use crate::domain::{Answer, Problem, Time};
use crate::events::{NewWebhook, Operation, Rotation, Secret, WebhookView, no_such_webhook};
use crate::http::auth::Admin;
use crate::http::extract::{Id, Json, OptionalJson, Query};
use crate::http::paging::{Limit, Page, position};
use crate::http::respond::ok;
use crate::http::write::OptionalKey;
use crate::http::{Routes, State};
use crate::store::events::webhooks::{self, Failure, Webhook};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(get_webhook, delete_webhook))
        .routes(routes!(rotate_webhook_secret))
        .routes(routes!(replay_webhook))
        .routes(routes!(list_webhook_failures))
        .routes(routes!(discard_webhook_failure))
}

/// Create a webhook
///
/// It gets the events from now on. Keep the `secret`, which is not shown again.
#[utoipa::path(post, path = "/v1/webhooks", tag = "events", security(("api_key" = ["admin"])),
    params(OptionalKey), request_body = NewWebhook,
    responses((status = 201, description = "The webhook, with its secret", body = WebhookView)))]
async fn create_webhook(
    app: State,
    admin: Admin,
    key: OptionalKey,
    Json(new): Json<NewWebhook>,
) -> Result<Answer, Problem> {
    operate(app, admin, key, Operation::CreateWebhook(new)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct WebhookQuery {
    after: Option<String>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

/// List webhooks
#[utoipa::path(get, path = "/v1/webhooks", tag = "events", security(("api_key" = ["admin"])),
    params(WebhookQuery),
    responses((status = 200, description = "Webhooks, oldest first", body = Page<WebhookView>)))]
async fn list_webhooks(
    app: State,
    _: Admin,
    Query(WebhookQuery { after, limit }): Query<WebhookQuery>,
) -> Result<Answer, Problem> {
    let (reads, after) = (&app.engine.database.reads, position(after.as_deref())?);
    let found = webhooks::list(reads, after, limit.to_fetch()).await?;
    let sinks = app.events.status().await?.sinks;
    Ok(limit.page(
        &found,
        |hook| WebhookView::new(hook, &sinks),
        |hook| hook.seq.to_string(),
    ))
}

async fn find(app: &State, id: Uuid) -> Result<Webhook, Problem> {
    let hook = webhooks::get(&app.engine.database.reads, id).await?;
    hook.ok_or_else(no_such_webhook)
}

/// Read a webhook and its delivery state
#[utoipa::path(get, path = "/v1/webhooks/{id}", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path)),
    responses((status = 200, description = "The webhook", body = WebhookView)))]
async fn get_webhook(app: State, _: Admin, Id(id): Id<Uuid>) -> Result<Answer, Problem> {
    let (hook, status) = (find(&app, id).await?, app.events.status().await?);
    Ok(ok(&WebhookView::new(&hook, &status.sinks)))
}

/// Delete a webhook
#[utoipa::path(delete, path = "/v1/webhooks/{id}", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), OptionalKey),
    responses((status = 204, description = "Deleted, with the events that it had set aside")))]
async fn delete_webhook(
    app: State,
    admin: Admin,
    Id(id): Id<Uuid>,
    key: OptionalKey,
) -> Result<Answer, Problem> {
    operate(app, admin, key, Operation::DeleteWebhook(id)).await
}

/// Give a webhook a new secret
#[utoipa::path(post, path = "/v1/webhooks/{id}/rotate", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), OptionalKey), request_body = Option<Rotation>,
    responses((status = 200, description = "The new secret", body = Secret)))]
async fn rotate_webhook_secret(
    app: State,
    admin: Admin,
    Id(id): Id<Uuid>,
    key: OptionalKey,
    OptionalJson(rotation): OptionalJson<Rotation>,
) -> Result<Answer, Problem> {
    operate(app, admin, key, Operation::RotateSecret(id, rotation)).await
}

/// Retry a webhook's failures now
///
/// Also enables the webhook if it is disabled. With `after`, it reads the feed again from there.
#[utoipa::path(post, path = "/v1/webhooks/{id}/replay", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), OptionalKey), request_body = Option<Replay>,
    responses((status = 204, description = "Under way"),
        (status = 410, description = "`cursor_expired`", body = Problem, content_type = "application/problem+json")))]
async fn replay_webhook(
    app: State,
    admin: Admin,
    Id(id): Id<Uuid>,
    key: OptionalKey,
    OptionalJson(replay): OptionalJson<Replay>,
) -> Result<Answer, Problem> {
    operate(app, admin, key, replay.of(id.to_string())?).await
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum FailureState {
    Retrying,
    Parked,
    Waiting,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FailureQuery {
    #[param(inline)]
    state: Option<FailureState>,
    #[serde(default)]
    #[param(value_type = i64, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct WebhookFailure<'a> {
    position: i64,
    /// `parked` has used up its attempts; `waiting` is behind an earlier event of its subject.
    #[schema(inline, value_type = FailureState)]
    state: &'a str,
    attempts: i32,
    error: Option<&'a str>,
    next_attempt_at: Option<Time>,
    #[schema(value_type = Object)]
    event: Option<&'a RawValue>,
}

fn show(failure: &Failure) -> WebhookFailure<'_> {
    WebhookFailure {
        position: failure.position,
        state: &failure.state,
        attempts: failure.attempts,
        error: failure.error.as_deref(),
        next_attempt_at: failure.due_at,
        event: serde_json::from_str(&failure.event).ok(),
    }
}

/// List the events that a webhook has set aside
#[utoipa::path(get, path = "/v1/webhooks/{id}/failures", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), FailureQuery),
    responses((status = 200, description = "Events, oldest first", body = Page<WebhookFailure>)))]
async fn list_webhook_failures(
    app: State,
    _: Admin,
    Id(id): Id<Uuid>,
    Query(query): Query<FailureQuery>,
) -> Result<Answer, Problem> {
    find(&app, id).await?;
    let state = query.state.map(|state| match state {
        FailureState::Retrying => "retrying",
        FailureState::Parked => "parked",
        FailureState::Waiting => "waiting",
    });
    let (reads, after) = (
        &app.engine.database.reads,
        position(query.after.as_deref())?,
    );
    let found = webhooks::failures(reads, id, state, after, query.limit.to_fetch()).await?;
    Ok(query.limit.page(&found, show, |it| it.position.to_string()))
}

/// Give up on one event
///
/// The later events of its subject then go on.
#[utoipa::path(delete, path = "/v1/webhooks/{id}/failures/{position}", tag = "events", security(("api_key" = ["admin"])),
    params(("id" = Uuid, Path), ("position" = i64, Path), OptionalKey),
    responses((status = 204, description = "Discarded")))]
async fn discard_webhook_failure(
    app: State,
    admin: Admin,
    Id((id, position)): Id<(Uuid, i64)>,
    key: OptionalKey,
) -> Result<Answer, Problem> {
    operate(app, admin, key, Operation::DiscardFailure(id, position)).await
}
