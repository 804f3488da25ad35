use std::borrow::Cow;
use std::fmt;

use hyper::body::Bytes;
use hyper::{Method, StatusCode};

/// A request, without the parts that come from its [`Target`](super::Target).
#[derive(Clone, Debug)]
pub struct Call {
    pub(super) method: Method,
    pub(super) path: Cow<'static, str>,
    pub(super) key: Option<String>,
    pub(super) body: Bytes,
}

impl Call {
    /// A GET of an already percent-encoded path.
    pub fn get(path: impl Into<Cow<'static, str>>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            key: None,
            body: Bytes::new(),
        }
    }

    /// A POST of JSON, or of nothing if `body` is empty.
    pub fn post(path: impl Into<Cow<'static, str>>, body: impl Into<Bytes>) -> Self {
        Self {
            method: Method::POST,
            body: body.into(),
            ..Self::get(path)
        }
    }

    /// A PATCH of JSON.
    pub fn patch(path: impl Into<Cow<'static, str>>, body: impl Into<Bytes>) -> Self {
        Self {
            method: Method::PATCH,
            ..Self::post(path, body)
        }
    }

    /// Adds an `Idempotency-Key`.
    #[must_use]
    pub fn key(mut self, key: String) -> Self {
        self.key = Some(key);
        self
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// A complete response.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The HTTP status.
    pub status: StatusCode,
    /// The whole body.
    pub body: Bytes,
}

impl fmt::Display for Answer {
    /// The status and the start of the body, safe to print in a terminal.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = String::from_utf8_lossy(&self.body);
        let start: String = body.chars().filter(|c| !c.is_control()).take(300).collect();
        write!(f, "{} {start}", self.status)
    }
}
