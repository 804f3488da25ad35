//! What every request passes before the router: a request id, the `dev` guard and a count.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::http::header::{CONNECTION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use tower::ServiceExt;
use tracing::{Instrument, Span};

use super::{Access, App};
use crate::domain::Code;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const LONGEST_REQUEST_ID: usize = 128;

pub async fn handle(app: Arc<App>, router: Router, request: Request<Incoming>) -> Response {
    let id = request_id(request.headers());
    let span = span(&id, &request);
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
    if app.draining.load(Ordering::Relaxed) {
        // The client's next request then goes through the load balancer again.
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    response
}

/// A span costs time, so above the debug level only a traced request gets one.
fn span(id: &HeaderValue, request: &Request<Incoming>) -> Span {
    let traceparent = request.headers().get(TRACEPARENT);
    let traceparent = traceparent.and_then(|value| value.to_str().ok());
    let traceparent = traceparent.filter(|value| value.len() <= LONGEST_REQUEST_ID);
    if traceparent.is_none() && !tracing::span_enabled!(tracing::Level::DEBUG) {
        return Span::none();
    }
    let id = String::from_utf8_lossy(id.as_bytes());
    let (method, path) = (request.method(), request.uri().path());
    tracing::error_span!("request", id = &*id, traceparent, %method, path)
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
