use serde_json::{Value, json};

use crate::support::one_instance;

fn column(entries: &[Value], field: &str) -> Vec<Value> {
    entries.iter().map(|entry| entry[field].clone()).collect()
}

#[tokio::test]
async fn stock_is_paged_picked_and_searched() {
    let (_deployment, api) = one_instance().await;
    for sku in ["b", "a&b", "É", "c", "100%"] {
        api.create(sku, 1).await;
    }
    api.patch("/v1/stock/c", json!({"name": "Tour Shirt"}))
        .await
        .expect(200);
    let skus = async |query: &str| column(&api.all(&format!("/v1/stock?{query}")).await, "sku");
    assert_eq!(skus("limit=2").await, ["100%", "a&b", "b", "c", "É"]);
    assert_eq!(skus("sku=c&sku=a%26b&sku=none").await, ["a&b", "c"]);
    assert_eq!(skus("search=shirt").await, ["c"]);
    assert_eq!(skus("search=%25").await, ["100%"]);
    assert_eq!(api.get("/v1/stock?limit=5").await["next"], Value::Null);
    for query in ["limit=0", "limit=1001", "after=!", "skus=a"] {
        api.get(&format!("/v1/stock?{query}"))
            .await
            .expect_problem(422, "invalid_request");
    }
}

#[tokio::test]
async fn orders_and_movements_are_paged_across_and_within_commits() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 100).await;
    for batch in 0..3 {
        let order = |n: i64| {
            json!({
                "idempotency_key": n.to_string(), "reference": n.to_string(), "customer": format!("c{}", n % 3),
                "items": [{"sku": "gig", "quantity": 1}], "hold_seconds": (n % 2 == 1).then_some(600)
            })
        };
        let orders: Vec<Value> = (batch * 4..batch * 4 + 4).map(order).collect();
        api.post("/v1/orders/batch", json!({"orders": orders}))
            .await
            .expect(200);
    }
    api.buy("gig", 1000).await.expect(409);
    let references = async |query: &str| {
        let orders = api.all(&format!("/v1/orders?limit=3&{query}")).await;
        orders
            .iter()
            .map(|order| order["reference"].as_str().unwrap().parse().unwrap())
            .collect::<Vec<i64>>()
    };
    assert_eq!(references("").await, (0..12).collect::<Vec<_>>());
    assert_eq!(references("status=held").await, [1, 3, 5, 7, 9, 11]);
    assert_eq!(references("customer=c1").await, [1, 4, 7, 10]);
    assert_eq!(references("customer=c1&status=confirmed").await, [4, 10]);
    assert_eq!(references("reference=7").await, [7]);

    api.post(
        "/v1/stock/gig/adjustments",
        json!({"delta": 5, "reason": "found"}),
    )
    .await
    .expect(200);
    let movements = api.all("/v1/stock/gig/movements?limit=3").await;
    assert_eq!(column(&movements, "version"), (1..=14).collect::<Vec<_>>());
    assert_eq!(
        column(&movements, "available"),
        (88..=100).rev().chain([93]).collect::<Vec<_>>()
    );
    assert_eq!(
        column(&movements[1..13], "order_id"),
        column(&api.all("/v1/orders?").await, "id")
    );
    assert_eq!(
        (&movements[13]["cause"], &movements[13]["reason"]),
        (&json!("adjusted"), &json!("found"))
    );
    api.get("/v1/stock/none/movements")
        .await
        .expect_problem(404, "not_found");
}

#[tokio::test]
async fn customers_who_share_a_hash_stay_apart() {
    let (deployment, api) = one_instance().await;
    let twins = "SELECT min('c-' || n), max('c-' || n) FROM generate_series(1, 300000) AS n
                 GROUP BY hashtext('c-' || n) HAVING count(*) > 1 LIMIT 1";
    let (one, other): (String, String) = sqlx::query_as(twins)
        .fetch_one(&deployment.db)
        .await
        .unwrap();
    let buy = |customer: &str| {
        api.post(
            "/v1/orders",
            json!({"items": [{"sku": "gig", "quantity": 1}], "customer": customer}),
        )
    };
    let orders_of = async |customer| api.all(&format!("/v1/orders?customer={customer}")).await;
    api.create("gig", 10).await;
    let first = buy(&one).await.expect(201);
    api.patch("/v1/stock/gig", json!({"max_per_customer": 1}))
        .await
        .expect(200);

    let second = buy(&other).await.expect(201);
    buy(&one).await.expect_problem(409, "limit_exceeded");
    assert_eq!(orders_of(&one).await, [first.json]);

    let erased = api
        .post(&format!("/v1/customers/{one}/erase"), json!({}))
        .await;
    assert_eq!(erased.expect(200)["orders"], 1);
    assert_eq!(orders_of(&other).await, [second.json]);
}
