//! Answers and problems as HTTP responses.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, ETAG, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::domain::{Answer, Problem, to_json};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let media_type = if self.is_success() {
            "application/json"
        } else {
            "application/problem+json"
        };
        let mut response = Response::new(Body::from(self.body));
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        *response.status_mut() = status;
        let mut set = |name, value| {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value))
        };
        set(CONTENT_TYPE, media_type);
        if self.replayed {
            set(REPLAYED, "true");
        }
        match status {
            StatusCode::SERVICE_UNAVAILABLE => set(RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => set(WWW_AUTHENTICATE, "Bearer"),
            _ => None,
        };
        let etag = self.etag.map(|tag| format!("\"{tag}\"").try_into());
        if let Some(Ok(etag)) = etag {
            response.headers_mut().insert(ETAG, etag);
        }
        response
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        Answer::from(self).into_response()
    }
}

pub fn ok(body: &impl Serialize) -> Answer {
    Answer::new(200, to_json(body))
}
