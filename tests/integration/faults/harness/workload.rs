//! Clients that send every kind of command.
//!
//! No request may get a 422: that is not stored, so a repeat could get another answer.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use chrono::{TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::catalogue::{self, BUSY_SKUS, CHOICE, MEMBERS, QUARANTINE, units_of_hall};
use super::history::{Operation, Request};
use super::nemesis::Addresses;
use super::replay::text;

pub struct Shop {
    pub addresses: Addresses,
    customers: u64,
    items: usize,
    answered: AtomicU64,
    /// Shared, so that clients race each other for one order.
    known: Mutex<Known>,
}

/// What the answers so far have shown.
#[derive(Default)]
struct Known {
    /// Each order's id, and the SKU or choice of its first item, which no edit removes.
    orders: Vec<(String, String)>,
    revisions: HashMap<String, i64>,
    on_hand: HashMap<String, i64>,
}

impl Shop {
    pub async fn open(addresses: Addresses, operations: u64, items: usize) -> Arc<Self> {
        let api = addresses.lock().unwrap()[0].clone();
        catalogue::create(&api, items).await;
        Arc::new(Self {
            addresses,
            customers: operations / 20,
            items,
            answered: AtomicU64::new(0),
            known: Mutex::default(),
        })
    }

    pub fn answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }

    fn learn(&self, operation: &Operation) {
        let (answer, known) = (&operation.answer, &mut *self.known.lock().unwrap());
        self.answered.fetch_add(1, Ordering::Relaxed);
        if operation.is_placement() && operation.status == 201 {
            let item = &answer["items"][0];
            let named = item["chosen_for"].as_str().unwrap_or(text(&item["sku"]));
            known
                .orders
                .push((text(&answer["id"]).into(), named.into()));
        }
        if let Some(revision) = answer["revision"]
            .as_i64()
            .filter(|_| operation.status == 200)
        {
            known.revisions.insert(text(&answer["id"]).into(), revision);
        }
        if let Some(units) = answer["on_hand"].as_i64() {
            known.on_hand.insert(text(&answer["sku"]).into(), units);
        }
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
        let instance = client.random.random_range(0..3);
        let operations = match client.random.random_range(0..100) {
            0..4 => {
                let sku = client.sku();
                let orders = Vec::from_iter((0..20).map(|_| client.placement(&[&sku])));
                Request::resolve_as_batch(orders, &shop.addresses, instance).await
            }
            4..8 => {
                let requests = std::iter::repeat_with(|| client.next_request());
                let commands = requests.filter(|it| it.as_command().is_some()).take(12);
                Request::resolve_as_commands(commands.collect(), &shop.addresses, instance).await
            }
            8..18 => {
                let request = client.next_request();
                let send = |instance| request.resolve(&shop.addresses, instance);
                let (first, twin) = tokio::join!(send(instance), send(instance + 1));
                vec![Operation {
                    twin: Some((twin.status, twin.answer)),
                    answered: Utc::now(),
                    ..first
                }]
            }
            _ => vec![
                client
                    .next_request()
                    .resolve(&shop.addresses, instance)
                    .await,
            ],
        };
        operations.iter().for_each(|it| shop.learn(it));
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

    fn one_of<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.random.random_range(0..values.len())]
    }

    fn sku(&mut self) -> String {
        match (self.shop.items, self.random.random_range(0..10)) {
            (items @ 1.., 0..5) => catalogue::item(self.random.random_range(0..items)),
            (1.., 5..7) => catalogue::item(self.random.random_range(0..40)),
            _ if self.random.random_bool(0.1) => CHOICE.into(),
            _ => self.one_of(&BUSY_SKUS).into(),
        }
    }

    fn sku_with_stock(&mut self) -> String {
        match self.sku() {
            sku if sku == CHOICE => self.one_of(&MEMBERS).into(),
            sku => sku,
        }
    }

    fn customer(&mut self) -> String {
        format!("c{}", self.random.random_range(0..self.shop.customers))
    }

    fn items(&mut self, skus: &[&str]) -> Value {
        let item = |sku: &&str| {
            let mut item = json!({"sku": sku, "quantity": self.random.random_range(1..4)});
            if *sku == CHOICE && self.random.random_bool(0.5) {
                item["prefer"] = json!([self.one_of(&MEMBERS)]);
            }
            item
        };
        skus.iter().map(item).collect()
    }

    /// Its reference is its key, which shows if a key ever makes two orders.
    fn placement(&mut self, skus: &[&str]) -> Request {
        let key = self.key();
        let hold = self.one_of(&[None, None, Some(1), Some(2), Some(3600), Some(3600)]);
        let (items, customer) = (self.items(skus), self.customer());
        let body =
            json!({"items": items, "customer": customer, "reference": key, "hold_seconds": hold});
        Request::post("/v1/orders", key, body)
    }

    fn next_request(&mut self) -> Request {
        let reach = self.one_of(&[20, 60, 60, 60, 3000]);
        let back = self.random.random_range(0..reach);
        let known = self.shop.known.lock().unwrap();
        let earlier = known.orders.iter().rev().nth(back).cloned();
        drop(known);
        match (self.random.random_range(0..100), earlier) {
            (0..13, _) => self.change_of_stock(),
            (13..68, Some((id, sku))) => self.change_of_order(&id, &sku),
            (roll, _) => {
                let skus = [self.sku(), self.sku()];
                self.placement(&[&*skus[0], &*skus[1]][..1 + roll % 2])
            }
        }
    }

    /// Its reason is its key, which finds its movements.
    fn change_of_stock(&mut self) -> Request {
        let (key, sku) = (self.key(), self.sku_with_stock());
        let mut body = match self.random.random_range(0..26) {
            0..14 => {
                json!({"delta": self.random.random_range(1..50) * if sku == "hall" { 4 } else { 1 }})
            }
            14 => json!({"delta": -5}),
            15..19 => {
                let on_hand = self.shop.known.lock().unwrap().on_hand.get(&sku).copied();
                let counted = on_hand.unwrap_or(50) + self.random.random_range(-5..40);
                let ago = TimeDelta::milliseconds(self.random.random_range(0..1500));
                let at = match self.random.random_bool(0.3) {
                    true => json!("now"),
                    false => json!(Utc::now() - ago),
                };
                json!({"counted": counted.max(0), "counted_at": at})
            }
            19..22 => {
                let to = std::iter::repeat_with(|| self.sku_with_stock()).find(|to| *to != sku);
                let quantity = self.random.random_range(1..10);
                let body = json!({"from": sku, "to": to, "quantity": quantity, "reason": key});
                return Request::post("/v1/transfers", key, body);
            }
            _ => {
                let [paused, archived] = [0.07, 0.05].map(|odds| self.random.random_bool(odds));
                let body = json!({"paused": paused, "archived": archived});
                return Request::patch(format!("/v1/stock/{}", self.sku()), key, body);
            }
        };
        body["reason"] = key.as_str().into();
        Request::post(format!("/v1/stock/{sku}/adjustments"), key, body)
    }

    fn change_of_order(&mut self, id: &str, sku: &str) -> Request {
        let (key, path) = (self.key(), format!("/v1/orders/{id}"));
        let one = json!([{"sku": sku, "quantity": 1}]);
        let (action, body) = match self.random.random_range(0..55) {
            0..14 => {
                let revision = self.shop.known.lock().unwrap().revisions.get(id).copied();
                let payment = format!("pay-{}", self.random.random_range(0..2));
                let mut body = json!({"payment_reference": payment});
                if let Some(revision) = revision.filter(|_| self.random.random_bool(0.9)) {
                    body["revision"] = revision.into();
                }
                ("confirm", body)
            }
            14..20 => ("cancel", json!({})),
            20..23 => (
                "extend",
                json!({"expires_at": Utc::now() + TimeDelta::hours(2)}),
            ),
            23..26 => ("ship", json!({})),
            26..32 => ("ship", json!({"items": one, "shipment_reference": key})),
            32..35 if units_of_hall(sku) == 0 && sku != CHOICE => (
                "refunds",
                json!({"items": one, "restock": true, "restock_to": QUARANTINE}),
            ),
            32..41 => (
                "refunds",
                json!({"items": one, "restock": self.random.random_bool(0.7)}),
            ),
            41..44 => return Request::patch(path, key, json!({"customer": self.customer()})),
            roll => {
                let other = self.sku();
                let items = self.items(&[sku, &other][..1 + roll % 2]);
                return Request::patch(path, key, json!({"items": items}));
            }
        };
        Request::post(format!("{path}/{action}"), key, body)
    }
}
