//! What every request passes before the router: a request id, the `dev` guard and a count.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower::ServiceExt;
use tracing::Instrument;

use super::{Access, App};
use crate::domain::Code;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const LONGEST_REQUEST_ID: usize = 128;

pub async fn handle(app: Arc<App>, router: Router, request: Request<Incoming>) -> Response {
    let id = request_id(request.headers());
    let span = tracing::debug_span!("request", ?id, method = %request.method(), path = request.uri().path());
    let mut response = if matches!(app.access, Access::Open) && !is_local(request.headers()) {
        Code::Forbidden
            .because("`stocklock dev` refuses a foreign Host or Origin")
            .into_response()
    } else {
        let Ok(response) = router.oneshot(request).instrument(span.clone()).await;
        response
    };
    let status = response.status().as_u16();
    tracing::debug!(parent: &span, status, "answered");
    app.engine.metrics.count_response(status);
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

fn request_id(headers: &HeaderMap) -> HeaderValue {
    let given = headers
        .get(REQUEST_ID)
        .filter(|id| (1..=LONGEST_REQUEST_ID).contains(&id.len()));
    given
        .cloned()
        .unwrap_or_else(|| rand::random::<u64>().into())
}

/// `dev` has no key, so a web page must not reach it, whether across origins or by DNS rebinding.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers
        .get(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok())
    else {
        return false;
    };
    let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
    let is_loopback =
        host.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback());
    let is_own = |origin: &HeaderValue| {
        origin.as_bytes().strip_prefix(b"http://") == Some(host.as_str().as_bytes())
    };
    is_loopback && headers.get(ORIGIN).is_none_or(is_own)
}
