//! Who changed what, traces in events, and erasing a customer.

use reqwest::Method;
use serde_json::{Value, json};

use super::{create_all, edit, items, set};
use crate::servers::eventually;
use crate::support::{ADMIN_KEY, Deployment, Reply, one_instance, order_of};

#[tokio::test]
async fn a_movement_tells_who_changed_what_and_why() {
    let deployment = Deployment::new().await;
    let keys = format!("{ADMIN_KEY},erp:erp-key-0123456789");
    let api = deployment
        .start_with(&[("STOCKLOCK_ADMIN_KEYS", &keys)])
        .await;
    let erp = api.with_key("erp-key-0123456789");
    api.create("gig", 5).await;
    api.buy("gig", 1).await.expect(201);
    set(&api, "gig", json!({"paused": true, "reason": "Storm"})).await;
    set(&erp, "gig", json!({"paused": false, "max_per_order": 2})).await;
    let import = erp.request(Method::POST, "/v1/imports/stock?reason=Nightly");
    Reply::to(
        import
            .header("content-type", "text/csv")
            .body("sku,total\ngig,8\n"),
    )
    .await
    .expect(200);

    let movements = api.all("/v1/stock/gig/movements?").await;
    let told = movements
        .iter()
        .map(|it| json!([it["cause"], it["client"], it["reason"], it["changed"]]));
    assert_eq!(
        Value::from_iter(told),
        json!([
            ["created", "admin", null, {}],
            ["confirmed", null, null, {}],
            ["edited", "admin", "Storm", {"paused": true}],
            ["edited", "erp", null, {"paused": false, "max_per_order": 2}],
            ["imported", "erp", "Nightly", {}]
        ])
    );
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_valid_traceparent_reaches_the_events_of_its_request_alone() {
    const VALID: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let (_deployment, api) = one_instance().await;
    api.create("gig", 7).await;
    let headers = [
        VALID.into(),
        VALID.to_uppercase(),
        VALID.replace("b7ad6b7169203331", "0000000000000000"),
        VALID.replace("-01", "-\"\t"),
        format!("{VALID}-more"),
        "x".into(),
        VALID.into(),
    ];
    for (n, header) in headers.into_iter().enumerate() {
        let request = api
            .request(Method::POST, "/v1/orders")
            .header("idempotency-key", n);
        Reply::to(
            request
                .header("traceparent", header)
                .json(&order_of("gig", 1)),
        )
        .await
        .expect(201);
    }
    let events = api.all("/v1/events?").await;
    let traced = events
        .iter()
        .enumerate()
        .filter_map(|(n, it)| Some((n, it.get("traceparent")?.as_str()?)));
    // The last order also sells the SKU out.
    assert_eq!(Vec::from_iter(traced), [(1, VALID), (7, VALID), (8, VALID)]);
    api.assert_audit_is_clean().await;
}

/// The tables that have `text` in any column.
async fn tables_with(deployment: &Deployment, text: &str) -> Vec<String> {
    let tables =
        "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1";
    let tables: Vec<String> = sqlx::query_scalar(tables)
        .fetch_all(&deployment.db)
        .await
        .unwrap();
    let mut found = Vec::new();
    for table in tables {
        let rows = format!("SELECT count(*) FROM {table} t WHERE strpos(t::text, '{text}') > 0");
        found.extend((deployment.count(&rows).await > 0).then_some(table));
    }
    found
}

#[tokio::test]
async fn an_erased_customer_is_left_only_in_the_feed() {
    const ANN: &str = "ann \"q\"@example.org";
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.0/8")])
        .await;
    let hook = json!({"url": format!("{}/nowhere", api.url), "types": ["order.held"]});
    api.post("/v1/webhooks", hook).await.expect(201);
    let limited = |sku| json!({"sku": sku, "total": 9, "max_per_customer": 3});
    create_all(&api, ["gig", "old"].map(limited)).await;
    let cart = |customer| json!({"items": items(&[("gig", 1), ("old", 1)]), "customer": customer, "hold_seconds": 600});
    let paid = api
        .post_keyed("/v1/orders", "place", cart(ANN))
        .await
        .expect(201);
    let pay = async || {
        api.post_keyed(&paid.order_path("/confirm"), "pay", json!({}))
            .await
    };
    pay().await.expect(200);
    let given_away = api.post("/v1/orders", cart(ANN)).await.expect(201);
    edit(&api, &given_away, json!({"reference": "gift"}))
        .await
        .expect(200);
    edit(&api, &given_away, json!({"customer": "bob"}))
        .await
        .expect(200);
    set(&api, "old", json!({"max_per_customer": null})).await;
    let failures = async || {
        deployment
            .count("SELECT count(*) FROM webhook_failures")
            .await
    };
    eventually("both events have failed", async || failures().await == 2).await;
    assert_eq!(
        tables_with(&deployment, "example.org").await,
        ["customer_units", "outbox", "receipts", "webhook_failures"]
    );
    let stock = api.all("/v1/stock?").await;

    for orders in [1, 0] {
        let erased = api
            .post("/v1/customers/ann%20%22q%22@example.org/erase", json!({}))
            .await;
        assert_eq!(erased.expect(200)["orders"], orders);
    }
    for replay in [
        api.post_keyed("/v1/orders", "place", cart(ANN)).await,
        pay().await,
    ] {
        assert!(replay.is_replay() && replay["id"] == paid["id"] && replay["customer"].is_null());
    }
    assert_eq!(tables_with(&deployment, "example.org").await, ["outbox"]);
    assert_eq!(api.all("/v1/stock?").await, stock);
    assert_eq!(api.get(&given_away.order_path("")).await["customer"], "bob");
    api.post(&paid.order_path("/refunds"), json!({}))
        .await
        .expect(200);
    api.assert_audit_is_clean().await;
}
