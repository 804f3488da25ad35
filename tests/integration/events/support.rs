//! What the event tests share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use redis::FromRedisValue;
use reqwest::Method;
use serde_json::{Value, json};
use stocklock::embedded::Redis;
use stocklock::txlock::RedisHandle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::servers::eventually;
use crate::support::{Api, Deployment, Reply, order_of};

pub const STREAM: &str = "stocklock:events";

pub fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap()
}

pub fn sequence(event: &Value) -> i64 {
    text(event, "sequence").parse().unwrap()
}

pub async fn feed(api: &Api) -> Vec<Value> {
    api.all("/v1/events?limit=1000").await
}

/// The feed confirms exactly the orders that exist.
pub async fn assert_feed_matches_orders(api: &Api) {
    let events = api.all("/v1/events?limit=1000&type=order.confirmed").await;
    let orders = api.all("/v1/orders?limit=1000").await;
    assert_eq!(
        BTreeSet::from_iter(events.iter().map(|event| text(event, "subject"))),
        BTreeSet::from_iter(orders.iter().map(|order| text(order, "id")))
    );
    api.assert_audit_is_clean().await;
}

/// Places `count` orders in one call.
pub async fn buy_many(api: &Api, sku: &str, count: usize) {
    let order = |_| {
        let mut order = order_of(sku, 1);
        order["idempotency_key"] = json!(uuid::Uuid::new_v4());
        order
    };
    let orders = json!({"orders": Vec::from_iter((0..count).map(order))});
    api.post("/v1/orders/batch", orders).await.expect(200);
}

pub async fn sink(api: &Api, name: &str) -> Value {
    let status = api.get("/v1/status").await.expect(200);
    let mut sinks = status["sinks"].as_array().unwrap().iter();
    sinks.find(|sink| sink["name"] == name).unwrap().clone()
}

pub async fn until_sink(api: &Api, name: &str, field: &str, value: Value) {
    let what = format!("the sink {name} has {field} {value}");
    eventually(&what, async || sink(api, name).await[field] == value).await;
}

pub async fn caught_up(api: &Api, name: &str) {
    until_sink(api, name, "backlog", json!(0)).await;
}

/// The status of the one command queue that the instance reads.
pub async fn queue_status(api: &Api) -> Value {
    api.get("/v1/status").await.expect(200)["queues"][0].clone()
}

pub async fn until_queue_error(api: &Api, words: &str) {
    let what = format!("the queue fails with: {words}");
    eventually(&what, async || fails_with(&queue_status(api).await, words)).await;
}

pub async fn until_sink_error(api: &Api, name: &str, words: &str) {
    let what = format!("the sink {name} fails with: {words}");
    eventually(&what, async || fails_with(&sink(api, name).await, words)).await;
}

fn fails_with(status: &Value, words: &str) -> bool {
    status["state"] == "failing" && text(status, "error").contains(words)
}

pub async fn until_stream_is_the_feed(deployment: &Deployment, api: &Api) {
    let expected = feed(api).await;
    let is_long_enough = async || entries(deployment, STREAM).await.len() >= expected.len();
    eventually("the stream has every event", is_long_enough).await;
    assert_eq!(entries(deployment, STREAM).await, expected);
}

pub async fn redis<T: FromRedisValue>(deployment: &Deployment, words: &[&str]) -> T {
    let handle = RedisHandle::open(&deployment.redis.url()).unwrap();
    let mut handle = handle.with_timeout(std::time::Duration::from_secs(30));
    let mut command = redis::Cmd::new();
    command.arg(words).query_async(&mut handle).await.unwrap()
}

/// The JSON in the first field of each entry.
pub async fn entries(deployment: &Deployment, stream: &str) -> Vec<Value> {
    let entries: Vec<(String, Vec<String>)> =
        redis(deployment, &["XRANGE", stream, "-", "+"]).await;
    let parse = |(_, fields): (_, Vec<String>)| serde_json::from_str(&fields[1]).unwrap();
    entries.into_iter().map(parse).collect()
}

/// Buyers who keep ordering, whatever the answers, until the sale ends or is dropped.
pub struct Sale {
    sold: Arc<AtomicUsize>,
    stop: CancellationToken,
    buyers: JoinSet<()>,
}

impl Sale {
    pub fn start(instances: &[&Api], sku: &str) -> Self {
        let (sold, stop) = (Arc::<AtomicUsize>::default(), CancellationToken::new());
        let mut buyers = JoinSet::new();
        for api in instances.iter().cycle().take(4) {
            let (api, order) = (Api::clone(api), order_of(sku, 1));
            let (sold, stop) = (sold.clone(), stop.clone());
            buyers.spawn(async move {
                while !stop.is_cancelled() {
                    let key = uuid::Uuid::new_v4().to_string();
                    let request = api.request(Method::POST, "/v1/orders").json(&order);
                    let reply = Reply::try_to(request.header("idempotency-key", key)).await;
                    let is_sold = reply.is_ok_and(|reply| reply.status == 201);
                    sold.fetch_add(is_sold.into(), Ordering::Relaxed);
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                }
            });
        }
        Self { sold, stop, buyers }
    }

    pub async fn sells_more(&self) {
        let target = self.sold.load(Ordering::Relaxed) + 20;
        let has_sold = async || self.sold.load(Ordering::Relaxed) >= target;
        eventually("more is sold", has_sold).await;
    }

    pub async fn end(self) {
        self.stop.cancel();
        self.buyers.join_all().await;
    }
}

/// The first delivery of each event, which is what a consumer acts on.
pub fn without_repeats(mut events: Vec<Value>) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    events.retain(|event| seen.insert(text(event, "id").to_owned()));
    events
}

pub async fn delete(api: &Api, path: &str) -> Reply {
    Reply::to(api.request(Method::DELETE, path)).await
}

/// A queued command that buys one unit.
pub fn place(key: impl ToString, sku: &str) -> String {
    json!({"idempotency_key": key.to_string(), "place": order_of(sku, 1)}).to_string()
}

/// Makes the user that docs/events.md shows, with `more` rules, and returns its URL.
pub fn documented_user(redis: &Redis, more: &[&str]) -> String {
    let page = include_str!("../../../docs/events.md");
    let (_, rest) = page.split_once("```text\nACL").unwrap();
    let rules = rest.split("```").next().unwrap().split_whitespace();
    let words = ["ACL"].into_iter().chain(rules).chain(more.iter().copied());
    redis.query::<()>(&Vec::from_iter(words)).unwrap();
    format!("redis://stocklock:PASSWORD@127.0.0.1:{}", redis.port())
}
