//! The REST API, through real instances.

mod accountability;
mod audit;
mod batch;
mod choices;
mod choosing;
mod commands;
mod contract;
mod counts;
mod csv;
mod edit_races;
mod edits;
mod holds;
mod idempotency;
mod levels;
mod lists;
mod refunds;
mod rules;
mod sale_state;
mod sell_out;
mod shipments;
mod stock;
mod transfers;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Reply};

fn items(lines: &[(&str, i64)]) -> Value {
    let item = |(sku, quantity): &(&str, i64)| json!({"sku": sku, "quantity": quantity});
    lines.iter().map(item).collect()
}

/// The items of an order, as in `mug:2 cap:1`.
fn taken(order: &Reply) -> String {
    let items = order["items"].as_array().unwrap().iter();
    let items = items.map(|item| format!("{}:{}", item["sku"].as_str().unwrap(), item["quantity"]));
    Vec::from_iter(items).join(" ")
}

async fn create_all(api: &Api, skus: impl IntoIterator<Item = Value>) {
    for new in skus {
        api.post("/v1/stock", new).await.expect(201);
    }
}

async fn set(api: &Api, sku: &str, patch: Value) {
    api.patch(&format!("/v1/stock/{sku}"), patch)
        .await
        .expect(200);
}

async fn hold(api: &Api, customer: Option<&str>, lines: &[(&str, i64)]) -> Reply {
    let order = json!({"items": items(lines), "customer": customer, "hold_seconds": 600});
    api.post("/v1/orders", order).await
}

async fn edit(api: &Api, order: &Reply, body: Value) -> Reply {
    let request = api.request(Method::PATCH, &order.order_path(""));
    let key = uuid::Uuid::new_v4().to_string();
    Reply::to(request.header("idempotency-key", key).json(&body)).await
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert!(
        reply.status == status && reply.text.contains(cause),
        "{cause}: {}",
        reply.text
    );
}
