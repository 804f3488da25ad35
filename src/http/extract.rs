//! Extractors whose every rejection is a problem that names its cause.

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::body::read_json;
use crate::domain::{self, Code, Problem, Sku};

/// Enough for 100 lines of the longest SKUs with every character escaped.
const JSON_BYTES_MAX: usize = 256 << 10;

pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        domain::parse(read_json(request, JSON_BYTES_MAX).await?.as_ref()).map(Self)
    }
}

/// As [`Json`], but the body may be left out.
pub struct OptionalJson<T>(pub T);

impl<T: DeserializeOwned + Default, S: Sync> FromRequest<S> for OptionalJson<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = read_json(request, JSON_BYTES_MAX).await?;
        Ok(Self(if body.as_ref().is_empty() {
            T::default()
        } else {
            domain::parse(body.as_ref())?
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

/// The route's one path parameter. No resource can have an invalid id, so that is a 404.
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
