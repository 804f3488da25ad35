//! The W3C `traceparent` header, which a request passes on to its events.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

tokio::task_local! {
    /// Set only while a request that has one is handled.
    pub static TRACE: Arc<str>;
}

/// The `traceparent` of the request that is being handled.
pub fn traceparent() -> Option<Arc<str>> {
    TRACE.try_with(Arc::clone).ok()
}

/// As W3C Trace Context says, an invalid header is ignored, and so is the tail of a later version.
pub fn valid_traceparent(headers: &HeaderMap) -> Option<&str> {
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
