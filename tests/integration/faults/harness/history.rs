//! The record of a run, and the sending that makes it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::Method;
use serde_json::Value;

use super::nemesis::Addresses;
use crate::support::Reply;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub key: String,
    pub body: Value,
}

/// A request and its final answer.
#[derive(Clone, Debug)]
pub struct Operation {
    pub request: Request,
    pub first_sent: DateTime<Utc>,
    pub answered: DateTime<Utc>,
    pub attempts: usize,
    pub status: u16,
    pub answer: Value,
    /// What the same request got when it was sent to another instance at the same time.
    pub twin: Option<(u16, Value)>,
    /// The key of the order before it, in a batch that was answered at the first attempt.
    pub follows: Option<String>,
}

impl Request {
    pub fn post(path: impl Into<String>, key: String, body: Value) -> Self {
        Self {
            method: Method::POST,
            path: path.into(),
            key,
            body,
        }
    }

    /// Resends, to each instance in turn, until the outcome is known.
    pub async fn resolve(&self, addresses: &Addresses, first_instance: usize) -> Operation {
        let first_sent = Utc::now();
        for attempt in (0..).take_while(|_| (Utc::now() - first_sent).num_seconds() < 90) {
            let api = addresses.lock().unwrap()[(first_instance + attempt) % 3].clone();
            let mut request = api
                .request(self.method.clone(), &self.path)
                .header("idempotency-key", &self.key);
            // An impatient client, whose resend may overtake its first attempt.
            request = request
                .timeout(Duration::from_secs(2 + attempt as u64))
                .json(&self.body);
            let is_unsettled = |result: &Value| result["status"] == 503;
            match Reply::try_to(request).await {
                Ok(reply)
                    if reply.status != 503
                        && !reply["results"]
                            .as_array()
                            .is_some_and(|all| all.iter().any(is_unsettled)) =>
                {
                    return Operation {
                        request: self.clone(),
                        first_sent,
                        answered: Utc::now(),
                        attempts: attempt + 1,
                        status: reply.status,
                        answer: reply.json,
                        twin: None,
                        follows: None,
                    };
                }
                _ => tokio::time::sleep(Duration::from_millis(30)).await,
            }
        }
        panic!("{self:?} was never answered");
    }
}

impl Operation {
    pub fn is_placement(&self) -> bool {
        self.request.path == "/v1/orders"
    }

    /// A batch as the orders in it.
    pub fn unbatched(self) -> Vec<Self> {
        let orders = self.request.body["orders"].as_array().unwrap().iter();
        let mut previous = None;
        let one = |(order, result): (&Value, &Value)| {
            let mut body = order.clone();
            let key = body
                .as_object_mut()
                .unwrap()
                .remove("idempotency_key")
                .unwrap()
                .as_str()
                .unwrap()
                .to_owned();
            Self {
                follows: previous.replace(key.clone()).filter(|_| self.attempts == 1),
                request: Request::post("/v1/orders", key, body),
                status: result["status"].as_u64().unwrap() as u16,
                answer: result["body"].clone(),
                twin: None,
                ..self
            }
        };
        orders
            .zip(self.answer["results"].as_array().unwrap())
            .map(one)
            .collect()
    }
}
