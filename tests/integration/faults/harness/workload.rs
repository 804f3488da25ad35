//! Clients that send every kind of command.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use chrono::{TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::history::{Operation, Request};
use super::nemesis::Addresses;

/// `pair` takes two of `hall` and `seat` one; `rare` has a limit per customer.
pub const SKUS: [&str; 5] = ["hall", "seat", "pair", "rare", "shirt"];
pub const CUSTOMER_LIMIT: i64 = 4;

pub fn units_of_hall(sku: &str) -> i64 {
    match sku {
        "seat" => 1,
        "pair" => 2,
        _ => 0,
    }
}

pub struct Shop {
    pub addresses: Addresses,
    customers: u64,
    answered: AtomicU64,
    /// Shared, so that clients race each other for one order.
    orders: Mutex<Vec<Value>>,
}

impl Shop {
    pub async fn open(addresses: Addresses, operations: u64) -> Arc<Self> {
        let api = addresses.lock().unwrap()[0].clone();
        for sku in SKUS {
            let draws: Vec<Value> = (units_of_hall(sku) > 0)
                .then(|| json!({"sku": "hall", "quantity": units_of_hall(sku)}))
                .into_iter()
                .collect();
            let limit = (sku == "rare").then_some(CUSTOMER_LIMIT);
            api.post(
                "/v1/stock",
                json!({"sku": sku, "total": 50, "draws_from": draws, "max_per_customer": limit}),
            )
            .await
            .expect(201);
        }
        Arc::new(Self {
            addresses,
            customers: operations / 20,
            answered: AtomicU64::new(0),
            orders: Mutex::default(),
        })
    }

    pub fn answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }
}

pub async fn client(shop: Arc<Shop>, seed: u64, stop: CancellationToken) -> Vec<Operation> {
    let mut client = Client {
        shop: &shop,
        random: StdRng::seed_from_u64(seed),
        seed,
        keys: 0,
    };
    let mut history = Vec::new();
    while !stop.is_cancelled() {
        let (request, instance) = (client.next_request(), client.random.random_range(0..3));
        let send = |instance| request.resolve(&shop.addresses, instance);
        let operations = if request.path.ends_with("batch") {
            send(instance).await.unbatched()
        } else if client.random.random_bool(0.1) {
            let (first, twin) = tokio::join!(send(instance), send(instance + 1));
            vec![Operation {
                twin: Some((twin.status, twin.answer)),
                answered: Utc::now(),
                ..first
            }]
        } else {
            vec![send(instance).await]
        };
        shop.answered
            .fetch_add(operations.len() as u64, Ordering::Relaxed);
        let placed = operations
            .iter()
            .filter(|operation| operation.is_placement() && operation.status == 201);
        shop.orders
            .lock()
            .unwrap()
            .extend(placed.map(|operation| operation.answer.clone()));
        history.extend(operations);
    }
    history
}

struct Client<'a> {
    shop: &'a Shop,
    random: StdRng,
    seed: u64,
    keys: u64,
}

impl Client<'_> {
    fn key(&mut self) -> String {
        self.keys += 1;
        format!("{}-{}", self.seed, self.keys)
    }

    fn sku(&mut self) -> &'static str {
        SKUS[self.random.random_range(0..SKUS.len())]
    }

    /// Its reference is its key, which shows if a key ever makes two orders.
    fn order(&mut self, key: &str, skus: &[&str]) -> Value {
        let items: Vec<Value> = skus
            .iter()
            .map(|sku| json!({"sku": sku, "quantity": self.random.random_range(1..3)}))
            .collect();
        let hold = [None, Some(1), Some(2), Some(3600)][self.random.random_range(0..4)];
        let customer = format!("c{}", self.random.random_range(0..self.shop.customers));
        json!({"items": items, "customer": customer, "reference": key, "hold_seconds": hold})
    }

    fn next_request(&mut self) -> Request {
        let (key, sku, other) = (self.key(), self.sku(), self.sku());
        let stock = format!("/v1/stock/{sku}");
        let back = if self.random.random_bool(0.8) {
            self.random.random_range(0..60)
        } else {
            self.random.random_range(0..3000)
        };
        let earlier = self
            .shop
            .orders
            .lock()
            .unwrap()
            .iter()
            .rev()
            .nth(back)
            .cloned();
        let (action, body) = match (self.random.random_range(0..100), &earlier) {
            (0..6, _) => {
                let body = json!({"delta": self.random.random_range(1..50) * if sku == "hall" { 3 } else { 1 }, "reason": key});
                return Request::post(stock + "/adjustments", key, body);
            }
            (6, _) => {
                return Request::post(
                    stock + "/adjustments",
                    key.clone(),
                    json!({"delta": -5, "reason": key}),
                );
            }
            (7, _) => {
                return Request {
                    method: Method::PATCH,
                    path: stock,
                    key,
                    body: json!({"paused": self.random.random_bool(0.1)}),
                };
            }
            (8..14, _) => {
                let keyed = |_| {
                    let key = self.key();
                    let mut order = self.order(&key, &[sku]);
                    order["idempotency_key"] = key.into();
                    order
                };
                let orders: Vec<Value> = (0..20).map(keyed).collect();
                return Request::post("/v1/orders/batch", key, json!({"orders": orders}));
            }
            (14..30, Some(_)) => (
                "confirm",
                json!({"payment_reference": format!("pay-{}", self.random.random_range(0..2))}),
            ),
            (30..38, Some(_)) => ("cancel", json!({})),
            (38..42, Some(_)) => (
                "extend",
                json!({"expires_at": Utc::now() + TimeDelta::hours(2)}),
            ),
            (42..48, Some(_)) => ("ship", json!({})),
            (48..58, Some(order)) => {
                let one = json!([{"sku": order["items"][0]["sku"], "quantity": 1}]);
                (
                    "refunds",
                    json!({"items": one, "restock": self.random.random_bool(0.7)}),
                )
            }
            (roll, _) => {
                let body = self.order(&key, &[sku, other][..1 + roll % 2]);
                return Request::post("/v1/orders", key, body);
            }
        };
        Request::post(
            format!(
                "/v1/orders/{}/{action}",
                earlier.unwrap()["id"].as_str().unwrap()
            ),
            key,
            body,
        )
    }
}
