//! Each SKU's movements, against which adjustments, counts and transfers are checked.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::history::Operation;
use super::replay::{number, text, time};
use crate::support::{Api, rush};

/// A movement that changed the shelf, and was no count.
struct ShelfChange {
    version: i64,
    at: DateTime<Utc>,
    /// Its units, and those of the earlier ones.
    sum: i64,
}

#[derive(Default)]
pub struct Ledger {
    /// By the key of a request: each SKU that it moved, and by how much it changed `total`.
    by_reason: HashMap<String, Vec<(String, i64)>>,
    shelves: HashMap<String, Vec<ShelfChange>>,
}

impl Ledger {
    pub async fn read(api: &Api, skus: impl Iterator<Item = &str>) -> Self {
        let skus = Vec::from_iter(skus);
        let path = |n: usize| format!("/v1/stock/{}/movements?limit=1000", skus[n]);
        let movements = rush(skus.len(), async |n| api.all(&path(n)).await).await;
        let mut ledger = Self::default();
        for (sku, movements) in skus.iter().zip(movements) {
            movements.iter().skip(1).for_each(|it| ledger.add(sku, it));
        }
        ledger
    }

    fn add(&mut self, sku: &str, movement: &Value) {
        let [total, shipped] = ["total", "shipped"].map(|name| number(&movement["change"][name]));
        if let Some(key) = movement["reason"].as_str() {
            let moved = self.by_reason.entry(key.into()).or_default();
            moved.push((sku.into(), total));
        }
        if total != shipped && movement["cause"] != "counted" {
            let shelf = self.shelves.entry(sku.into()).or_default();
            shelf.push(ShelfChange {
                version: number(&movement["version"]),
                at: time(&movement["at"]),
                sum: shelf.last().map_or(0, |last| last.sum) + total - shipped,
            });
        }
    }

    /// Whether it has just the movements that this answer stands for.
    pub fn bears_out(&self, operation: &Operation) -> bool {
        let (request, answer) = (&operation.request, &operation.answer);
        let moved = self.by_reason.get(&request.key).into_iter().flatten();
        let mut moved = Vec::from_iter(moved.map(|(sku, units)| (sku.as_str(), *units)));
        moved.sort_by_key(|(_, units)| *units);
        let body = &request.body;
        match (operation.status, request.adjusted_sku()) {
            (200, Some(sku)) if body["counted"].is_null() => {
                moved == [(sku, number(&body["delta"]))]
            }
            (200, Some(sku)) => {
                let since = self.shelf_change(sku, &body["counted_at"], number(&answer["version"]));
                moved.len() <= 1 && answer["on_hand"] == number(&body["counted"]) + since
            }
            // A short count pauses its SKU.
            (409, Some(sku)) if !body["counted"].is_null() && !moved.is_empty() => {
                answer["code"] == "below_committed" && moved == [(sku, 0)]
            }
            (200, None) if request.path == "/v1/transfers" => {
                let units = number(&body["quantity"]);
                moved == [(text(&body["from"]), -units), (text(&body["to"]), units)]
            }
            _ => moved.is_empty(),
        }
    }

    /// What entered or left the shelf after `counted_at`, up to `version`.
    fn shelf_change(&self, sku: &str, counted_at: &Value, version: i64) -> i64 {
        let Some(shelf) = self.shelves.get(sku).filter(|_| counted_at != "now") else {
            return 0;
        };
        let shelf = &shelf[..shelf.partition_point(|change| change.version <= version)];
        let counted_at = time(counted_at);
        let before = &shelf[..shelf.partition_point(|change| change.at <= counted_at)];
        let [all, before] = [shelf, before].map(|part| part.last().map_or(0, |last| last.sum));
        all - before
    }
}
