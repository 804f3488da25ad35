//! One signed request to a receiver, to the Standard Webhooks specification.

use std::time::Duration;

use base64::Engine;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, redirect};
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};

use super::Targets;
use crate::events::Settings;
use crate::events::outage::backoff;
use crate::store::events::webhooks::{Undelivered, Webhook};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 60 * 60);
/// An answer is read only so that its connection can be used again.
const MOST_ANSWER_BYTES: usize = 64 << 10;

pub fn new_secret() -> String {
    let key: [u8; 32] = rand::random();
    format!("whsec_{}", base64::prelude::BASE64_STANDARD.encode(key))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// No request got through, so the event cannot be the cause.
    Unreachable,
    /// A timeout, 408, 429 or 5xx: the receiver or the event.
    Struggling,
    Rejected,
    /// 410: the receiver wants no more.
    Gone,
}

#[derive(Clone)]
pub struct Miss {
    pub fault: Fault,
    pub reason: String,
    retry_after: Duration,
}

impl Miss {
    fn new(fault: Fault, reason: impl ToString) -> Self {
        Self {
            fault,
            reason: reason.to_string(),
            retry_after: Duration::ZERO,
        }
    }

    fn of_error(error: reqwest::Error) -> Self {
        let fault = if error.is_connect() {
            Fault::Unreachable
        } else {
            Fault::Struggling
        };
        // A URL can hold a token.
        Self::new(
            fault,
            format!("{:#}", anyhow::Error::from(error.without_url())),
        )
    }

    fn of_answer(answer: &Response) -> Self {
        let fault = match answer.status() {
            StatusCode::GONE => Fault::Gone,
            status if matches!(status.as_u16(), 408 | 429 | 500..) => Fault::Struggling,
            _ => Fault::Rejected,
        };
        let seconds = answer.headers().get(RETRY_AFTER);
        let seconds = seconds.and_then(|it| it.to_str().ok()?.parse().ok());
        Self {
            retry_after: LONGEST_RETRY.min(Duration::from_secs(seconds.unwrap_or(0))),
            ..Self::new(fault, format!("the receiver answered {}", answer.status()))
        }
    }
}

#[derive(Clone)]
pub struct Courier {
    client: Client,
    targets: Targets,
    most_attempts: i32,
}

impl Courier {
    pub fn new(settings: &Settings, targets: Targets) -> reqwest::Result<Self> {
        crate::choose_tls_provider();
        let timeout = Duration::from_secs(settings.webhook_timeout_seconds.into());
        // A proxy or a redirect would reach an address that nobody checked.
        let client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .dns_resolver(targets.clone())
            .timeout(timeout)
            .connect_timeout(timeout / 2)
            .user_agent(concat!("stocklock/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            client: client.build()?,
            targets,
            most_attempts: settings.webhook_attempts,
        })
    }

    /// Sends `events`, each an id and its JSON: one, or several if the webhook takes batches.
    pub async fn send(&self, hook: &Webhook, events: &[(&str, &str)]) -> Result<(), Miss> {
        let unreachable = |why: String| Miss::new(Fault::Unreachable, why);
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
        let mut answer = request.send().await.map_err(Miss::of_error)?;
        let mut bytes = 0;
        while bytes < MOST_ANSWER_BYTES
            && let Ok(Some(chunk)) = answer.chunk().await
        {
            bytes += chunk.len();
        }
        if answer.status().is_success() {
            return Ok(());
        }
        Err(Miss::of_answer(&answer))
    }

    /// Schedules the next try of an event that has failed `attempts` times, or parks it.
    pub fn after_miss(&self, position: i64, attempts: i32, miss: &Miss) -> Undelivered {
        let delay = backoff(FIRST_RETRY, LONGEST_RETRY, attempts as usize).max(miss.retry_after);
        Undelivered {
            position,
            attempts,
            error: Some(miss.reason.clone()),
            retry_in: (attempts < self.most_attempts).then_some(delay.as_secs_f64()),
            copy: None,
        }
    }
}
