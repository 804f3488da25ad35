//! A client of the REST API.

use std::ops::Index;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Api {
    pub url: String,
    key: String,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub json: Value,
}

pub fn order_of(sku: &str, quantity: i64) -> Value {
    json!({"items": [{"sku": sku, "quantity": quantity}]})
}

impl Api {
    pub fn new(url: &str, key: &str) -> Self {
        stocklock::choose_tls_provider();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        Self {
            url: url.into(),
            key: key.into(),
            client,
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self {
            key: key.into(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    /// Posts under a new idempotency key.
    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.post_keyed(path, &uuid::Uuid::new_v4().to_string(), body)
            .await
    }

    pub async fn post_keyed(&self, path: &str, key: &str, body: Value) -> Reply {
        Reply::to(
            self.request(Method::POST, path)
                .header("idempotency-key", key)
                .json(&body),
        )
        .await
    }

    /// Orders one unit, and resends under the same key until the answer is not a 503.
    pub async fn buy_insistently(&self, sku: &str, key: &str) -> Reply {
        let mut last = None;
        crate::servers::eventually("the order is answered", async || {
            last.insert(self.post_keyed("/v1/orders", key, order_of(sku, 1)).await)
                .status
                != 503
        })
        .await;
        last.unwrap()
    }

    /// The value of a metric that has no labels.
    pub async fn metric(&self, name: &str) -> f64 {
        let (text, prefix) = (
            self.get("/metrics").await.text,
            format!("stocklock_{name} "),
        );
        text.lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
            .unwrap()
    }

    pub async fn create(&self, sku: &str, total: i64) {
        self.post("/v1/stock", json!({"sku": sku, "total": total}))
            .await
            .expect(201);
    }

    pub async fn buy(&self, sku: &str, quantity: i64) -> Reply {
        self.post("/v1/orders", order_of(sku, quantity)).await
    }

    /// `[total, available, held, sold, shipped]`
    pub async fn counters(&self, sku: &str) -> [i64; 5] {
        let stock = self.get(&format!("/v1/stock/{sku}")).await.expect(200);
        ["total", "available", "held", "sold", "shipped"].map(|name| stock[name].as_i64().unwrap())
    }

    /// Every entry of a list, or of the feed as far as it goes now. `path` has a query.
    pub async fn all(&self, path: &str) -> Vec<Value> {
        let (mut entries, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}{after}")).await.expect(200);
            let data = page["data"].as_array().unwrap();
            entries.extend_from_slice(data);
            match page["next"].as_str() {
                Some(next) if !data.is_empty() => after = format!("&after={next}"),
                _ => return entries,
            }
        }
    }

    pub async fn assert_audit_is_clean(&self) {
        assert_eq!(
            self.get("/v1/audit").await.json,
            json!({"ok": true, "problems": []})
        );
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self {
            status,
            headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        })
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn expect_problem(self, status: u16, code: &str) -> Self {
        assert_eq!(
            (self.status, self["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self
    }

    pub fn is_replay(&self) -> bool {
        self.headers
            .get("idempotent-replayed")
            .is_some_and(|value| value == "true")
    }

    /// The path of the order in this reply, followed by `action`.
    pub fn order_path(&self, action: &str) -> String {
        format!("/v1/orders/{}{action}", self["id"].as_str().unwrap())
    }
}

impl Index<&str> for Reply {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.json[field]
    }
}
