use serde_json::json;

use crate::support::one_instance;

/// Each corruption by hand, the check that must name the SKU, and the difference it must report.
const CORRUPTIONS: &[(&str, &str, i64)] = &[
    (
        "UPDATE stock SET sold = sold - 1 WHERE sku = 'gig'",
        "counters",
        -1,
    ),
    (
        "UPDATE stock SET total = total + 7 WHERE sku = 'gig'",
        "ledger",
        7,
    ),
    (
        "UPDATE stock SET version = version + 1 WHERE sku = 'gig'",
        "ledger",
        1,
    ),
    ("DELETE FROM stock WHERE sku = 'gig'", "counters", -2),
    (
        "DELETE FROM receipts WHERE status IS NOT NULL",
        "counters",
        2,
    ),
    (
        "UPDATE receipts SET status = 'shipped' WHERE status IS NOT NULL",
        "counters",
        -2,
    ),
    (
        "UPDATE receipts SET status = 'shipped' WHERE status IS NOT NULL",
        "order_events",
        -1,
    ),
    (
        "UPDATE customer_units SET units = 9 WHERE sku = 'gig'",
        "customers",
        7,
    ),
    (
        "DELETE FROM ledger WHERE sku = 'gig' AND version = 1",
        "ledger",
        10,
    ),
    (
        "UPDATE ledger SET held = 3 WHERE sku = 'gig' AND version = 1",
        "ledger",
        3,
    ),
    (
        "DELETE FROM outbox WHERE events LIKE 'order.held%'",
        "order_events",
        -1,
    ),
    (
        "DELETE FROM outbox WHERE events LIKE E'stock.created\\tgig%'",
        "stock_events",
        -1,
    ),
];

#[tokio::test]
async fn the_audit_names_each_row_that_was_corrupted_by_hand() {
    let (deployment, api) = one_instance().await;
    api.create("hall", 10).await;
    api.post(
        "/v1/stock",
        json!({"sku": "gig", "total": 10, "max_per_customer": 5, "draws_from": [{"sku": "hall", "quantity": 2}]}),
    )
    .await
    .expect(201);
    let hold =
        json!({"items": [{"sku": "gig", "quantity": 2}], "customer": "c", "hold_seconds": 600});
    let order = api.post("/v1/orders", hold).await.expect(201);
    api.post(&order.order_path("/confirm"), json!({}))
        .await
        .expect(200);
    // Reading the feed gives every event its position.
    api.all("/v1/events?").await;
    let audit = async || deployment.command(&["audit"]).output().await.unwrap();
    assert_eq!(audit().await.status.code(), Some(0));

    let tables = ["stock", "receipts", "customer_units", "ledger", "outbox"];
    deployment
        .sql(
            &tables
                .map(|t| format!("CREATE TABLE good_{t} AS TABLE {t};"))
                .concat(),
        )
        .await;
    let restore = tables
        .map(|t| {
            format!("DELETE FROM {t}; INSERT INTO {t} OVERRIDING SYSTEM VALUE TABLE good_{t};")
        })
        .concat();
    for (corruption, check, difference) in CORRUPTIONS {
        deployment.sql(corruption).await;
        let report = api.get("/v1/audit").await.expect(200);
        let mut problems = report["problems"].as_array().unwrap().iter();
        let found = problems
            .any(|p| p["check"] == *check && p["sku"] == "gig" && p["difference"] == *difference);
        assert!(
            found && report["ok"] == false,
            "{corruption}: {}",
            report.text
        );
        deployment.sql(&restore).await;
    }
    api.assert_audit_is_clean().await;

    deployment.sql(CORRUPTIONS[0].0).await;
    let output = audit().await;
    assert_eq!(output.status.code(), Some(1));
    assert!(
        String::from_utf8_lossy(&output.stdout)
            .contains("SKU gig: sold, against its orders: found 1, expected 2 (-1)")
    );
}
