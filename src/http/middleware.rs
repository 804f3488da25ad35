//! Middleware around the router: request id, tracing, the host check of `dev`, and response metrics.

mod trace;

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

pub use trace::traceparent;

use self::trace::{TRACE, valid_traceparent};
use super::{Access, App};
use crate::domain::Code;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const REQUEST_ID_BYTES_MAX: usize = 128;

pub async fn handle(app: Arc<App>, router: Router, request: Request<Incoming>) -> Response {
    let id = request_id(request.headers());
    let trace = valid_traceparent(request.headers()).map(Arc::<str>::from);
    let span = span(&id, trace.as_deref(), &request);
    let mut response = if matches!(app.access, Access::Open) && !is_local(request.headers()) {
        Code::Forbidden
            .because("`stocklock dev` refuses a foreign Host or Origin")
            .into_response()
    } else {
        let call = router.oneshot(request).instrument(span.clone());
        let Ok(response) = match trace {
            Some(trace) => Box::pin(TRACE.scope(trace, call)).await,
            None => call.await,
        };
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
fn span(id: &HeaderValue, traceparent: Option<&str>, request: &Request<Incoming>) -> Span {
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
        .filter(|id| (1..=REQUEST_ID_BYTES_MAX).contains(&id.len()));
    given
        .cloned()
        .unwrap_or_else(|| rand::random::<u64>().into())
}

/// `dev` needs no API key, so a web page must not reach it, whether across origins or by DNS rebinding.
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
