//! Hands one command to the engine, under the request's idempotency key.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use utoipa::IntoParams;

use super::App;
use super::auth::Client;
use super::middleware::traceparent;
use crate::domain::{Answer, Code, Command, Origin, Problem, Request};

/// The `Idempotency-Key` header of a write that needs one.
#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct RequiredKey(
    /// Unique to this request. A repeat gets the first answer and has no second effect.
    #[param(min_length = 1, max_length = 255)]
    pub String,
);

/// The `Idempotency-Key` header of a write that may have one.
#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct OptionalKey(
    /// Unique to this request. A repeat gets the first answer and has no second effect.
    #[param(min_length = 1, max_length = 255, nullable = false)]
    pub Option<String>,
);

impl<S: Sync> FromRequestParts<S> for OptionalKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut values = parts.headers.get_all("idempotency-key").iter();
        let Some(value) = values.next() else {
            return Ok(Self(None));
        };
        if values.any(|other| other != value) {
            return Err(Code::MalformedRequest.because("Idempotency-Key: send only one"));
        }
        let key = str::from_utf8(value.as_bytes())
            .map_err(|_| Code::MalformedRequest.because("Idempotency-Key: must be UTF-8"))?;
        // A quoted header value has the escapes of a JSON string.
        let unquoted = key
            .starts_with('"')
            .then(|| serde_json::from_str(key).ok())
            .flatten();
        Ok(Self(Some(unquoted.unwrap_or_else(|| key.to_owned()))))
    }
}

impl<S: Sync> FromRequestParts<S> for RequiredKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let OptionalKey(key) = OptionalKey::from_request_parts(parts, state).await?;
        let detail =
            "send an Idempotency-Key header that is unique to this request, such as a UUID";
        let missing = || Code::IdempotencyKeyRequired.because(detail);
        key.filter(|key| !key.is_empty())
            .map(Self)
            .ok_or_else(missing)
    }
}

pub fn request(
    app: &App,
    client: &Client,
    key: Option<String>,
    command: Command,
) -> Result<Request, Problem> {
    let key = key
        .map(|key| app.engine.key(&client.name, &key, &command))
        .transpose()?;
    Ok(Request {
        command,
        key,
        origin: origin(client),
    })
}

pub fn origin(client: &Client) -> Origin {
    Origin {
        client: Some(client.name.clone()),
        traceparent: traceparent(),
    }
}

pub async fn submit(
    app: Arc<App>,
    client: Client,
    key: Option<String>,
    command: Command,
) -> Answer {
    match request(&app, &client, key, command) {
        Ok(request) => app.engine.submit(request).await,
        Err(problem) => problem.into(),
    }
}
