use std::fmt;

use anyhow::{Context, ensure};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderName, HeaderValue};
use hyper::{Request, Uri};
use reqwest::Url;

use super::Call;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A service to send requests to. Proxy settings in the environment are never used.
#[derive(Clone, Debug)]
pub struct Target {
    url: Url,
    host: HeaderValue,
    authorization: Option<HeaderValue>,
}

impl Target {
    /// `url` is `http` or `https`, and may end in a path under which the service is mounted.
    pub fn new(url: &str, api_key: Option<&str>) -> anyhow::Result<Self> {
        let advice = "the URL must look like http://127.0.0.1:8080 or https://stock.example.com";
        let url = Url::parse(url).context(advice)?;
        ensure!(matches!(url.scheme(), "http" | "https"), advice);
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "the URL must have no credentials and no query; the key goes in STOCKLOCK_API_KEY"
        );
        let authorization = api_key.map(bearer).transpose()?;
        Ok(Self {
            host: url.authority().try_into()?,
            url,
            authorization,
        })
    }

    pub(super) fn is_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(super) fn socket_address(&self) -> String {
        let port = self.url.port_or_known_default().unwrap_or(80);
        format!("{}:{port}", self.url.host_str().unwrap_or_default())
    }

    pub(super) fn request<B>(&self, call: &Call, body: B) -> anyhow::Result<Request<B>> {
        let mut request = Request::new(body);
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = if self.is_tls() {
            Uri::try_from(format!("{self}{}", call.path))?
        } else {
            Uri::try_from([self.prefix(), &call.path].concat())?
        };
        let headers = request.headers_mut();
        headers.insert(HOST, self.host.clone());
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        if !call.body.is_empty() {
            headers.insert(
                CONTENT_TYPE,
                const { HeaderValue::from_static("application/json") },
            );
        }
        if let Some(key) = &call.key {
            headers.insert(IDEMPOTENCY_KEY, key.try_into()?);
        }
        Ok(request)
    }

    fn prefix(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}://{}{}",
            self.url.scheme(),
            self.url.authority(),
            self.prefix()
        )
    }
}

fn bearer(key: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {key}"))
        .context("the API key has a character that a header cannot hold")?;
    value.set_sensitive(true);
    Ok(value)
}
