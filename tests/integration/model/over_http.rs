//! The same sequences through HTTP, each request to one of two instances at random.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};

use super::shop::{Shop, Step, shown};
use super::steps::{Call, SKUS_AND_CHOICES, ops, sku};
use crate::servers::eventually;
use crate::support::{ADMIN_KEY, CHECKOUT_KEY, Deployment, Reply};

#[tokio::test]
async fn two_instances_give_the_models_results_and_a_clean_audit() {
    let mut runner = TestRunner::deterministic();
    let ops: Vec<_> = (0..8)
        .flat_map(|_| ops(200).new_tree(&mut runner).unwrap().current())
        .collect();
    let shop = Shop::after(&ops);
    let deployment = Deployment::new().await;
    let instances = deployment.start_two().await;
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let (mut ids, mut outcomes) = (HashMap::<usize, String>::new(), HashSet::new());

    let mut times = HashMap::new();

    for step in &shop.steps {
        let api = &instances[random.random_range(0..2)];
        match step {
            Step::Send {
                key, call, outcome, ..
            } => {
                let count;
                let (method, path, body) = match call {
                    Call::Create(body) => (Method::POST, "/v1/stock".into(), body),
                    Call::Patch(sku, body) => (Method::PATCH, format!("/v1/stock/{sku}"), body),
                    Call::Adjust(sku, body) => {
                        (Method::POST, format!("/v1/stock/{sku}/adjustments"), body)
                    }
                    Call::Count(sku, units, step) => {
                        count = json!({"counted": units, "counted_at": times[step]});
                        (Method::POST, format!("/v1/stock/{sku}/adjustments"), &count)
                    }
                    Call::Place(body) => (Method::POST, "/v1/orders".into(), body),
                    Call::Transfer(body) => (Method::POST, "/v1/transfers".into(), body),
                    Call::Order(order, "edit", body) | Call::EditAsBuyer(order, body) => {
                        (Method::PATCH, format!("/v1/orders/{}", ids[order]), body)
                    }
                    Call::Order(order, action, body) => {
                        let action = action.replace("refund", "refunds");
                        (
                            Method::POST,
                            format!("/v1/orders/{}/{action}", ids[order]),
                            body,
                        )
                    }
                };
                let api = api.with_key(if call.is_by_admin() {
                    ADMIN_KEY
                } else {
                    CHECKOUT_KEY
                });
                let command = call.as_command(*key, |order| ids[&order].clone());
                let (answer, is_replay) = match command.filter(|_| random.random_bool(0.3)) {
                    Some(command) => {
                        let reply = api
                            .post("/v1/commands", json!({"commands": [command]}))
                            .await;
                        (reply.expect(200)["results"][0]["body"].clone(), None)
                    }
                    None => {
                        let request = api.request(method, &path).header("idempotency-key", *key);
                        let reply = Reply::to(request.json(body)).await;
                        (reply.json.clone(), Some(reply.is_replay()))
                    }
                };
                step.assert_answered(&answer, is_replay);
                ids.extend(answer["id"].as_str().map(|id| (*key, id.to_owned())));
                outcomes.insert(*outcome);
            }
            Step::NoteTime(step) => {
                times.insert(*step, chrono::Utc::now());
            }
            Step::Backdate(key) => {
                deployment.sql(&format!("UPDATE receipts SET expires_at = now() - interval '1 minute' WHERE id = '{}'", ids[key])).await;
            }
            Step::Sweep(key) => {
                let path = format!("/v1/orders/{}", ids[key]);
                eventually("the sweep", async || {
                    api.get(&path).await["status"] != "held"
                })
                .await;
            }
        }
    }

    assert!(
        outcomes.len() >= 13
            && outcomes.contains("stale_count")
            && outcomes.contains("order_changed"),
        "the sequence is too tame: {outcomes:?}"
    );
    let api = &instances[0];
    for (sku, counters) in shop.counters() {
        assert_eq!(api.counters(&sku).await, counters, "{sku}");
    }
    for (sku, units) in shop.shelves() {
        assert_eq!(
            api.get(&format!("/v1/stock/{sku}")).await["on_hand"],
            units,
            "{sku}"
        );
    }
    let orders = api.all("/v1/orders?").await;
    let id = |order: &Value| order["id"].as_str().unwrap().to_owned();
    assert_eq!(
        Vec::from_iter(orders.iter().map(|order| (id(order), shown(order)))),
        Vec::from_iter(shop.orders().map(|(key, order)| (ids[&key].clone(), order)))
    );
    for number in 0..SKUS_AND_CHOICES {
        let found = api
            .all(&format!("/v1/orders?limit=9&sku={}", sku(number)))
            .await;
        let expected = shop.orders_of(number).map(|key| ids[&key].clone());
        assert_eq!(
            Vec::from_iter(found.iter().map(id)),
            Vec::from_iter(expected),
            "{number}"
        );
    }
    for (sku, expected) in shop.sales() {
        let rows = api.all(&format!("/v1/reports/sales?sku={sku}")).await;
        let sum = |name: &str| -> i64 { rows.iter().map(|row| row[name].as_i64().unwrap()).sum() };
        assert_eq!(["sold", "refunded", "expired"].map(sum), expected, "{sku}");
    }
    let events = api.all("/v1/events?").await;
    let types = events.iter().map(|event| event["type"].as_str().unwrap());
    assert_eq!(
        types
            .filter(|name| name.starts_with("order."))
            .collect::<Vec<_>>(),
        shop.events
    );
    api.assert_audit_is_clean().await;
}
