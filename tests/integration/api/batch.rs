use serde_json::{Value, json};

use crate::support::{one_instance, order_of};

fn keyed(key: &str, sku: &str, quantity: i64) -> Value {
    json!({"idempotency_key": key, "items": [{"sku": sku, "quantity": quantity}]})
}

#[tokio::test]
async fn a_batch_gives_the_results_of_its_orders_one_by_one() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 3).await;
    let orders = [
        keyed("a", "gig", 2),
        keyed("b", "gig", 2),
        keyed("a", "gig", 2),
        keyed("a", "gig", 1),
        keyed("c", "none", 1),
        keyed("d", "gig", 0),
        order_of("gig", 1),
        json!(7),
        keyed("e", "gig", 1),
    ];
    let reply = api
        .post("/v1/orders/batch", json!({"orders": orders}))
        .await
        .expect(200);
    let results = reply["results"].as_array().unwrap();
    let statuses: Vec<&Value> = results.iter().map(|result| &result["status"]).collect();
    assert_eq!(statuses, [201, 409, 201, 422, 422, 422, 400, 422, 201]);
    assert_eq!(
        (&results[2]["body"], &results[2]["replayed"]),
        (&results[0]["body"], &json!(true))
    );

    let alone = api.post_keyed("/v1/orders", "a", order_of("gig", 2)).await;
    assert!(alone.is_replay() && alone.json == results[0]["body"]);
    assert_eq!(api.counters("gig").await, [3, 0, 0, 3, 0]);

    let only_bad = api
        .post("/v1/orders/batch", json!({"orders": [{}]}))
        .await
        .expect(200);
    assert_eq!(only_bad["results"][0]["status"], 422);
    let too_many = vec![keyed("x", "gig", 1); 1001];
    api.post("/v1/orders/batch", json!({"orders": too_many}))
        .await
        .expect_problem(422, "invalid_request");
}

#[tokio::test]
async fn a_request_that_postgres_rejects_fails_alone() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 100).await;
    deployment
        .sql("ALTER TABLE receipts ADD CHECK (reference <> 'poison')")
        .await;
    let mut orders: Vec<Value> = (0..20).map(|n| keyed(&n.to_string(), "gig", 1)).collect();
    orders[13]["reference"] = json!("poison");
    let reply = api
        .post("/v1/orders/batch", json!({"orders": orders}))
        .await
        .expect(200);
    for (n, result) in reply["results"].as_array().unwrap().iter().enumerate() {
        assert_eq!(result["status"], if n == 13 { 422 } else { 201 });
    }
    api.assert_audit_is_clean().await;
}
