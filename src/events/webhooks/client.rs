//! One signed request to a receiver, to the Standard Webhooks specification.

use std::time::Duration;

use base64::Engine;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Certificate, Client, Response, StatusCode, redirect};
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};

use super::Targets;
use crate::events::Settings;
use crate::store::events::webhooks::{Undelivered, Webhook};
use crate::txlock::outage::backoff;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const RETRY_MAX: Duration = Duration::from_secs(6 * 60 * 60);
/// An answer is read only so that its connection can be used again.
const ANSWER_BYTES_MAX: usize = 64 << 10;

pub fn new_secret() -> String {
    let key: [u8; 32] = rand::random();
    format!("whsec_{}", base64::prelude::BASE64_STANDARD.encode(key))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// No request got through, so the event cannot be the cause.
    Unreachable,
    /// A timeout, 408, 429 or 5xx: the receiver or the event.
    Overloaded,
    Rejected,
    /// 410: the receiver wants no more.
    Gone,
}

#[derive(Clone)]
pub struct SendError {
    pub cause: Cause,
    pub reason: String,
    retry_after: Duration,
}

impl SendError {
    fn new(cause: Cause, reason: impl ToString) -> Self {
        Self {
            cause,
            reason: reason.to_string(),
            retry_after: Duration::ZERO,
        }
    }

    fn of_error(error: reqwest::Error) -> Self {
        let cause = if error.is_connect() {
            Cause::Unreachable
        } else {
            Cause::Overloaded
        };
        // A URL can hold a token.
        Self::new(
            cause,
            format!("{:#}", anyhow::Error::from(error.without_url())),
        )
    }

    fn of_answer(answer: &Response) -> Self {
        let cause = match answer.status() {
            StatusCode::GONE => Cause::Gone,
            status if matches!(status.as_u16(), 408 | 429 | 500..) => Cause::Overloaded,
            _ => Cause::Rejected,
        };
        Self {
            retry_after: RETRY_MAX.min(retry_after(answer).unwrap_or_default()),
            ..Self::new(cause, format!("the receiver answered {}", answer.status()))
        }
    }
}

/// The header holds seconds or a date.
fn retry_after(answer: &Response) -> Option<Duration> {
    let text = answer.headers().get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
    (date.to_utc() - chrono::Utc::now()).to_std().ok()
}

/// `SSL_CERT_FILE` replaces the system's authorities, but is usually set only for a private Redis.
fn hidden_system_roots() -> Vec<Certificate> {
    let is_set = |name| std::env::var_os(name).is_some();
    if !is_set("SSL_CERT_FILE") || is_set("SSL_CERT_DIR") {
        return Vec::new();
    }
    let load = |dir| rustls_native_certs::load_certs_from_paths(None, Some(dir)).certs;
    let roots = openssl_probe::candidate_cert_dirs().flat_map(load);
    // One that cannot be an authority would fail the whole client.
    let usable = roots.filter(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
    Vec::from_iter(usable.filter_map(|root| Certificate::from_der(&root).ok()))
}

#[derive(Clone)]
pub struct WebhookClient {
    client: Client,
    targets: Targets,
    attempts_max: i32,
}

impl WebhookClient {
    pub fn new(settings: &Settings, targets: Targets) -> reqwest::Result<Self> {
        crate::choose_tls_provider();
        let timeout = Duration::from_secs(settings.webhook_timeout_seconds.into());
        // A proxy or a redirect would reach an address that nobody checked.
        let client = Client::builder()
            .tls_certs_merge(hidden_system_roots())
            .no_proxy()
            .redirect(redirect::Policy::none())
            .dns_resolver(targets.clone())
            .timeout(timeout)
            .connect_timeout(timeout / 2)
            .user_agent(concat!("stocklock/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            client: client.build()?,
            targets,
            attempts_max: settings.webhook_attempts,
        })
    }

    /// Sends `events`, each an id and its JSON: one, or several if the webhook takes batches.
    pub async fn send(&self, hook: &Webhook, events: &[(&str, &str)]) -> Result<(), SendError> {
        let unreachable = |why: String| SendError::new(Cause::Unreachable, why);
        let url = self.targets.parse(&hook.url).map_err(unreachable)?;
        let (media_type, id, body) = match events {
            [(id, json)] if hook.batch_size == 1 => (
                "application/cloudevents+json",
                id.to_string(),
                json.to_string(),
            ),
            _ => {
                let jsons: Vec<&str> = events.iter().map(|(_, json)| *json).collect();
                let body = format!("[{}]", jsons.join(","));
                let id = blake3::hash(body.as_bytes()).to_string();
                ("application/cloudevents-batch+json", id, body)
            }
        };
        let now = chrono::Utc::now().timestamp();
        let secrets = [&hook.secret].into_iter().chain(&hook.old_secret);
        let signatures: Result<Vec<String>, _> = secrets
            .map(|secret| standardwebhooks::Webhook::new(secret)?.sign(&id, now, body.as_bytes()))
            .collect();
        let signatures = signatures.map_err(|error| unreachable(error.to_string()))?;
        let request = self
            .client
            .post(url)
            .header(CONTENT_TYPE, media_type)
            .header(HEADER_WEBHOOK_ID, id)
            .header(HEADER_WEBHOOK_TIMESTAMP, now)
            .header(HEADER_WEBHOOK_SIGNATURE, signatures.join(" "))
            .body(body);
        let mut answer = request.send().await.map_err(SendError::of_error)?;
        let mut bytes = 0;
        while bytes < ANSWER_BYTES_MAX
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            bytes += chunk.len();
        }
        if answer.status().is_success() {
            return Ok(());
        }
        Err(SendError::of_answer(&answer))
    }

    /// Schedules the next try of an event that has failed `attempts` times, or parks it.
    pub fn schedule_retry(&self, position: i64, attempts: i32, error: &SendError) -> Undelivered {
        let delay = backoff(FIRST_RETRY, RETRY_MAX, attempts as usize).max(error.retry_after);
        Undelivered {
            position,
            attempts,
            error: Some(error.reason.clone()),
            retry_in: (attempts < self.attempts_max).then_some(delay.as_secs_f64()),
            copy: None,
        }
    }
}
