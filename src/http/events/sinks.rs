//! Replaying and forgetting a sink. `/v1/status` lists them.

use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::operate;
use crate::domain::{Answer, Code, Problem};
use crate::events::Operation;
use crate::http::auth::Admin;
use crate::http::extract::{Id, OptionalJson};
use crate::http::paging::position;
use crate::http::write::OptionalKey;
use crate::http::{Routes, State};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(replay_sink))
        .routes(routes!(delete_sink))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"after": "0"})))]
pub struct Replay {
    /// A cursor of the feed. Without it, the sink goes on from where it is.
    after: Option<String>,
}

impl Replay {
    pub fn of(self, sink: String) -> Result<Operation, Problem> {
        let after = self.after.map(|after| position(Some(&after))).transpose();
        let invalid = |_| Code::InvalidRequest.because("after: must be a cursor of the feed");
        Ok(Operation::ReplaySink(sink, after.map_err(invalid)?))
    }
}

/// Enable a sink, or send it events again
#[utoipa::path(post, path = "/v1/sinks/{name}/replay", tag = "events", security(("api_key" = ["admin"])),
    params(("name" = String, Path, example = "redis"), OptionalKey), request_body = Option<Replay>,
    responses((status = 204, description = "Under way"),
        (status = 410, description = "`cursor_expired`", body = Problem, content_type = "application/problem+json")))]
async fn replay_sink(
    app: State,
    admin: Admin,
    Id(name): Id<String>,
    key: OptionalKey,
    OptionalJson(replay): OptionalJson<Replay>,
) -> Result<Answer, Problem> {
    operate(app, admin, key, replay.of(name)?).await
}

/// Forget a sink that is unattended or disabled
///
/// Retention stops waiting for it. An instance that is set up for it adds it again when it starts.
#[utoipa::path(delete, path = "/v1/sinks/{name}", tag = "events", security(("api_key" = ["admin"])),
    params(("name" = String, Path), OptionalKey),
    responses((status = 204, description = "Forgotten")))]
async fn delete_sink(
    app: State,
    admin: Admin,
    Id(name): Id<String>,
    key: OptionalKey,
) -> Result<Answer, Problem> {
    operate(app, admin, key, Operation::DeleteSink(name)).await
}
