//! The SKUs of a run.

use serde_json::json;

use crate::support::{Api, Reply};

/// `pair` takes two of `hall`; `seat`, `mug@c` and some of the numbered items take one.
pub const BUSY_SKUS: [&str; 9] = [
    "hall", "seat", "pair", "rare", "shirt", "mug@a", "mug@b", "mug@c", CHOICE,
];
pub const CHOICE: &str = "mug";
pub const MEMBERS: [&str; 3] = ["mug@a", "mug@b", "mug@c"];
/// Gets returns, and is never ordered.
pub const QUARANTINE: &str = "quarantine";
pub const LIMITED: [&str; 2] = ["rare", CHOICE];
pub const CUSTOMER_LIMIT: i64 = 4;

pub fn units_of_hall(sku: &str) -> i64 {
    match sku {
        "pair" => 2,
        "seat" | "mug@c" => 1,
        _ => (sku.starts_with("item-") && sku.ends_with("07")).into(),
    }
}

pub fn item(number: usize) -> String {
    format!("item-{number}")
}

/// Creates the busy SKUs, and `items` more with little stock.
pub async fn create(api: &Api, items: usize) {
    for sku in BUSY_SKUS.into_iter().chain([QUARANTINE]) {
        let limit = LIMITED.contains(&sku).then_some(CUSTOMER_LIMIT);
        let mut stock = json!({"sku": sku, "max_per_customer": limit});
        match sku {
            CHOICE => stock["choose_from"] = json!(MEMBERS),
            _ => stock["total"] = 50.into(),
        }
        if units_of_hall(sku) > 0 {
            stock["draws_from"] = json!([{"sku": "hall", "quantity": units_of_hall(sku)}]);
        }
        api.post("/v1/stock", stock).await.expect(201);
    }
    if items > 0 {
        let row = |sku: String| format!("{sku},8,{}\n", ["", "hall"][units_of_hall(&sku) as usize]);
        let rows: String = (0..items).map(item).map(row).collect();
        let import = api.request(reqwest::Method::POST, "/v1/imports/stock");
        let import = import.header("content-type", "text/csv");
        Reply::to(import.body(format!("sku,total,draws_from\n{rows}")))
            .await
            .expect(200);
    }
}
