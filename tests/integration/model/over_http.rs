//! The same sequences through HTTP, each request to one of two instances at random.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rand::{RngExt, SeedableRng};
use reqwest::Method;

use super::shop::{Shop, Step};
use super::steps::{Call, ops};
use crate::servers::eventually;
use crate::support::{Deployment, Reply};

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
    let (mut ids, mut outcomes) = (HashMap::new(), HashSet::new());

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
                        count = serde_json::json!({"counted": units, "counted_at": times[step]});
                        (Method::POST, format!("/v1/stock/{sku}/adjustments"), &count)
                    }
                    Call::Place(body) => (Method::POST, "/v1/orders".into(), body),
                    Call::Order(order, action, body) => (
                        Method::POST,
                        format!("/v1/orders/{}/{action}", ids[order]),
                        body,
                    ),
                };
                let reply = Reply::to(
                    api.request(method, &path)
                        .header("idempotency-key", *key)
                        .json(body),
                )
                .await;
                step.assert_answered(&reply.json, reply.is_replay());
                ids.extend(reply["id"].as_str().map(|id| (*key, id.to_owned())));
                outcomes.insert(*outcome);
            }
            Step::NoteTime(step) => {
                times.insert(*step, chrono::Utc::now());
            }
            Step::Backdate(key) => {
                deployment.sql(&format!("UPDATE orders SET expires_at = now() - interval '1 minute' WHERE id = '{}'", ids[key])).await;
            }
            Step::Sweep(key) => {
                let path = format!("/v1/orders/{}", ids[key]);
                eventually("the sweep", async || {
                    api.get(&path).await["status"] == "expired"
                })
                .await;
            }
        }
    }

    assert!(
        outcomes.len() >= 11 && outcomes.contains("stale_count"),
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
    let statuses: Vec<_> = orders
        .iter()
        .map(|order| {
            (
                order["id"].as_str().unwrap(),
                order["status"].as_str().unwrap(),
            )
        })
        .collect();
    assert_eq!(
        statuses,
        shop.statuses()
            .iter()
            .map(|(key, status)| (ids[key].as_str(), *status))
            .collect::<Vec<_>>()
    );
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
