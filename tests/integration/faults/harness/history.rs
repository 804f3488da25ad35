//! The record of a run, and the sending that makes it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::Method;
use serde_json::{Value, json};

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

    pub fn patch(path: String, key: String, body: Value) -> Self {
        Self {
            method: Method::PATCH,
            ..Self::post(path, key, body)
        }
    }

    /// The order that it changes, and how.
    pub fn order_action(&self) -> Option<(&str, &str)> {
        let rest = self.path.strip_prefix("/v1/orders/")?;
        Some(rest.split_once('/').unwrap_or((rest, "edit")))
    }

    pub fn adjusted_sku(&self) -> Option<&str> {
        let rest = self.path.strip_prefix("/v1/stock/")?;
        rest.strip_suffix("/adjustments")
    }

    /// The same request as an entry of `POST /v1/commands`, if there is such a command.
    pub fn as_command(&self) -> Option<Value> {
        let mut body = self.body.clone();
        let name = if let Some((id, action)) = self.order_action() {
            body["order_id"] = id.into();
            (action != "extend").then(|| action.trim_end_matches('s'))?
        } else if let Some(sku) = self.adjusted_sku() {
            body["sku"] = sku.into();
            "adjust"
        } else {
            (self.path == "/v1/orders").then_some("place")?
        };
        Some(json!({"idempotency_key": self.key, name: body}))
    }

    /// Sends orders for one SKU as a batch.
    pub async fn resolve_as_batch(
        orders: Vec<Self>,
        addresses: &Addresses,
        instance: usize,
    ) -> Vec<Operation> {
        let keyed = |order: &Self| {
            let mut body = order.body.clone();
            body["idempotency_key"] = order.key.as_str().into();
            body
        };
        let body = json!({"orders": Vec::from_iter(orders.iter().map(keyed))});
        let batch = Self::post("/v1/orders/batch", "batch".into(), body);
        let mut operations = batch.resolve(addresses, instance).await.split(orders);
        let mut previous = None;
        for operation in operations.iter_mut().filter(|it| it.attempts == 1) {
            operation.follows = previous.replace(operation.request.key.clone());
        }
        operations
    }

    pub async fn resolve_as_commands(
        requests: Vec<Self>,
        addresses: &Addresses,
        instance: usize,
    ) -> Vec<Operation> {
        let commands = Vec::from_iter(requests.iter().map(Self::as_command));
        let batch = Self::post(
            "/v1/commands",
            "batch".into(),
            json!({"commands": commands}),
        );
        batch.resolve(addresses, instance).await.split(requests)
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

    /// A batch as the requests in it.
    fn split(self, requests: Vec<Request>) -> Vec<Self> {
        let results = self.answer["results"].as_array();
        let results = results.unwrap_or_else(|| panic!("{}", self.answer));
        assert_eq!(results.len(), requests.len());
        let one = |(request, result): (Request, &Value)| Self {
            request,
            status: result["status"].as_u64().unwrap() as u16,
            answer: result["body"].clone(),
            twin: None,
            follows: None,
            ..self
        };
        requests.into_iter().zip(results).map(one).collect()
    }
}
