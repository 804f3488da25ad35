//! What every request passes before the router: a request id, its trace, the `dev` guard and a count.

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

tokio::task_local! {
    /// Set only while a request that has one is handled.
    static TRACE: Arc<str>;
}

/// The `traceparent` of the request that is being handled.
pub fn traceparent() -> Option<Arc<str>> {
    TRACE.try_with(Arc::clone).ok()
}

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

/// As W3C Trace Context says, an invalid header is ignored, and so is the tail of a later version.
fn valid_traceparent(headers: &HeaderMap) -> Option<&str> {
    let text = headers.get(TRACEPARENT)?.to_str().ok()?;
    let (known, tail) = text.split_at_checked(55)?;
    let [version, trace, parent, flags] = Vec::from_iter(known.split('-'))[..] else {
        return None;
    };
    let is_hex = |field: &str, length| {
        field.len() == length
            && field
                .bytes()
                .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.bytes().any(|it| it != b'0');
    let is_valid = is_hex(version, 2)
        && version != "ff"
        && is_id(trace, 32)
        && is_id(parent, 16)
        && is_hex(flags, 2)
        && (tail.is_empty() || version != "00" && tail.starts_with('-'));
    is_valid.then_some(known)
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
