//! The requests that the cases send. Each order names a random customer, as real ones do.

use stocklock::loadtest::driver::Call;

/// As random as the UUIDs that clients send.
pub fn new_key() -> String {
    uuid::Uuid::from_u128(rand::random()).to_string()
}

pub fn order(sku: &str) -> String {
    let customer: u64 = rand::random();
    format!(r#"{{"items":[{{"sku":"{sku}","quantity":1}}],"customer":"c-{customer}"}}"#)
}

pub fn order_of_lines(skus: impl IntoIterator<Item = String>) -> String {
    let line = |sku| format!(r#"{{"sku":"{sku}","quantity":1}}"#);
    let lines: Vec<String> = skus.into_iter().map(line).collect();
    let (lines, customer) = (lines.join(","), rand::random::<u64>());
    format!(r#"{{"items":[{lines}],"customer":"c-{customer}"}}"#)
}

pub fn hold(sku: &str) -> String {
    format!(r#"{{"hold_seconds":3600,{}"#, &order(sku)[1..])
}

pub fn place(body: impl Into<hyper::body::Bytes>) -> Call {
    Call::post("/v1/orders", body).key(new_key())
}

pub fn hot_order(_: u64) -> Call {
    place(order("hot"))
}

pub fn batch_of(count: usize, order: impl Fn() -> String) -> Call {
    let keyed = |_| format!(r#"{{"idempotency_key":"{}",{}"#, new_key(), &order()[1..]);
    let orders: Vec<String> = (0..count).map(keyed).collect();
    Call::post(
        "/v1/orders/batch",
        format!(r#"{{"orders":[{}]}}"#, orders.join(",")),
    )
}
