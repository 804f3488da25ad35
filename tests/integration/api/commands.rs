//! `POST /v1/commands`

use serde_json::{Value, json};

use super::{create_all, hold, items};
use crate::support::{Api, CHECKOUT_KEY, one_instance};

async fn run(api: &Api, name: &str, mut commands: Vec<Value>) -> Vec<Value> {
    for (n, command) in commands.iter_mut().enumerate() {
        command["idempotency_key"] = format!("{name}-{n}").into();
    }
    let reply = api
        .post("/v1/commands", json!({"commands": commands}))
        .await;
    reply.expect(200)["results"].as_array().unwrap().clone()
}

fn statuses(results: &[Value]) -> Vec<&Value> {
    results.iter().map(|result| &result["status"]).collect()
}

#[tokio::test]
async fn commands_run_in_order_and_share_their_keys_with_the_routes() {
    let (_deployment, api) = one_instance().await;
    let limited = |sku| json!({"sku": sku, "total": 5, "max_per_customer": 4});
    create_all(&api, ["gig", "cap"].map(limited)).await;
    let cart = hold(&api, Some("guest"), &[("gig", 1)]).await;
    let id = &cart["id"];
    let commands = vec![
        json!({"edit": {"order_id": id, "items": items(&[("gig", 1), ("cap", 2)])}}),
        json!({"edit": {"order_id": id, "customer": "ann"}}),
        json!({"confirm": {"order_id": id, "revision": 2}}),
        json!({"ship": {"order_id": id}}),
        json!({"refund": {"order_id": id, "items": items(&[("cap", 1)]), "restock": true}}),
        json!({"cancel": {"order_id": id}}),
        json!({"adjust": {"sku": "cap", "delta": 1}}),
        json!({"place": {"items": items(&[("cap", 4)]), "customer": "ann"}}),
    ];
    let first = run(&api, "k", commands.clone()).await;
    assert_eq!(statuses(&first), [200, 200, 200, 200, 200, 409, 200, 409]);
    for (again, first) in run(&api, "k", commands).await.iter().zip(&first) {
        assert!(again["replayed"] == true && again["body"] == first["body"]);
    }
    let alone = api
        .post_keyed("/v1/stock/cap/adjustments", "k-6", json!({"delta": 1}))
        .await;
    assert!(alone.is_replay());
    assert_eq!(api.counters("cap").await, [6, 5, 0, 1, 1]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_bad_or_forbidden_command_fails_alone() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 5).await;
    let order = api.buy("gig", 1).await;
    let id = &order["id"];
    let cases = [
        (json!({"refund": {"order_id": id}}), 403, "admin key"),
        (json!({"ship": {"order_id": id}}), 403, "admin key"),
        (
            json!({"adjust": {"sku": "gig", "delta": 1}}),
            403,
            "admin key",
        ),
        (
            json!({"edit": {"order_id": id, "reference": "r"}}),
            409,
            "checkout key",
        ),
        (
            json!({"edit": {"order_id": id, "is_by_admin": true}}),
            422,
            "unknown field",
        ),
        (
            json!({"edit": {"order_id": id, "items": items(&[("gig", 0)])}}),
            422,
            "edit.items[0].quantity",
        ),
        (json!({"cancel": {}}), 422, "order_id"),
        (
            json!({"cancel": {"order_id": id}, "confirm": {"order_id": id}}),
            422,
            "give one of",
        ),
        (
            json!({"place": {"items": items(&[("gig", 1)])}}),
            201,
            "confirmed",
        ),
    ];
    let commands = cases.iter().map(|(command, ..)| command.clone()).collect();
    let results = run(&api.with_key(CHECKOUT_KEY), "k", commands).await;
    for (result, (_, status, cause)) in results.iter().zip(cases) {
        assert!(
            result["status"] == status && result.to_string().contains(cause),
            "{cause}: {result}"
        );
    }
    assert_eq!(api.counters("gig").await, [5, 3, 0, 2, 0]);
}

#[tokio::test]
async fn the_spec_has_types_for_results_and_event_data() {
    let (_deployment, api) = one_instance().await;
    let spec = api.get("/openapi.json").await;
    let schemas = &spec["components"]["schemas"];
    for reference in spec.text.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(schemas[name].is_object(), "{name} is missing");
    }
    for (schema, field, types) in [("BatchResult", "body", 3), ("CloudEvent", "data", 2)] {
        let name = schemas[schema]["properties"][field]["$ref"]
            .as_str()
            .unwrap();
        let options = &schemas[name.rsplit('/').next().unwrap()]["oneOf"];
        assert_eq!(options.as_array().unwrap().len(), types);
    }
    assert_eq!(schemas["RefundCommand"]["required"], json!(["order_id"]));
}
