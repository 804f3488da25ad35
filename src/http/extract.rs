//! Extractors whose every rejection is a problem that names its cause.

use std::time::Duration;

use axum::body::{BodyDataStream, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_TYPE, EXPECT};
use axum::http::request::Parts;
use futures_util::StreamExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use uuid::Uuid;

use crate::domain::{self, Code, Problem, Sku};

/// Above 100 lines of the longest SKUs with every character escaped.
const MOST_JSON_BYTES: usize = 256 << 10;
const BODY_WAIT: Duration = Duration::from_secs(10);
const DISCARD_WAIT: Duration = Duration::from_millis(500);
/// A large body gets one more second for each of these.
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;

pub async fn read_body(request: Request, most_bytes: usize) -> Result<Bytes, Problem> {
    let awaits_permission = request.headers().contains_key(EXPECT);
    let declared = request.body().size_hint().lower();
    let mut chunks = request.into_body().into_data_stream();
    if declared <= most_bytes as u64 {
        let wait = BODY_WAIT + Duration::from_secs((most_bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        let late = |_| Code::RequestTimeout.because("the body did not arrive in time");
        if let Some(bytes) = timeout(wait, collect(&mut chunks, most_bytes))
            .await
            .map_err(late)??
        {
            return Ok(bytes);
        }
    }
    if !awaits_permission {
        // Closing on a client that is still sending would reset the connection before it reads why.
        let _ = timeout(DISCARD_WAIT, async {
            while let Some(Ok(_)) = chunks.next().await {}
        })
        .await;
    }
    Err(Code::TooLarge.because(format!("the body may have at most {most_bytes} bytes")))
}

/// `None` if there is more than `most_bytes`.
async fn collect(chunks: &mut BodyDataStream, most_bytes: usize) -> Result<Option<Bytes>, Problem> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::MalformedRequest.because("the body was cut short"))?;
        if bytes.len() + chunk.len() > most_bytes {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes.into()))
}

/// The media type in lower case, and the text of its parameters.
pub fn content_type(headers: &HeaderMap) -> (String, &str) {
    let value = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let (media_type, parameters) = value.split_once(';').unwrap_or((value, ""));
    (media_type.trim().to_ascii_lowercase(), parameters)
}

/// A body that is JSON by its type, or else empty.
pub async fn read_json(request: Request, most_bytes: usize) -> Result<Bytes, Problem> {
    let (media_type, _) = content_type(request.headers());
    let is_json = media_type == "application/json" || media_type.ends_with("+json");
    let body = read_body(request, most_bytes).await?;
    if !body.is_empty() && !is_json {
        return Err(
            Code::UnsupportedMediaType.because("send the header `Content-Type: application/json`")
        );
    }
    Ok(body)
}

pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        domain::parse(&read_json(request, MOST_JSON_BYTES).await?).map(Self)
    }
}

/// As [`Json`], but the body may be left out.
pub struct OptionalJson<T>(pub T);

impl<T: DeserializeOwned + Default, S: Sync> FromRequest<S> for OptionalJson<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = read_json(request, MOST_JSON_BYTES).await?;
        Ok(Self(if body.is_empty() {
            T::default()
        } else {
            domain::parse(&body)?
        }))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = parts.uri.query().unwrap_or_default();
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(
            query.as_bytes(),
        ))
        .map(Self)
        .map_err(|error| Code::InvalidRequest.because(format!("query parameter {error}")))
    }
}

/// The route's one path parameter. A value that cannot be one names nothing, so it is a 404.
pub struct Id<T>(pub T);

pub type SkuPath = Id<Sku>;
pub type OrderPath = Id<Uuid>;

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(id)) => Ok(Self(id)),
            Err(why) => {
                Err(Code::NotFound.because(format!("nothing has this name: {}", why.body_text())))
            }
        }
    }
}
