use serde_json::{Value, json};

use crate::support::{Deployment, Guards, count_status, one_instance, rush};

fn order(customer: &str, lines: &[(&str, i64)]) -> Value {
    let items: Vec<Value> = lines
        .iter()
        .map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity}))
        .collect();
    json!({"customer": customer, "items": items})
}

fn drawing(sku: &str, pool: &str, quantity: i64) -> Value {
    json!({"sku": sku, "total": 100, "draws_from": [{"sku": pool, "quantity": quantity}]})
}

#[tokio::test]
async fn a_cart_takes_all_its_lines_and_pools_or_nothing() {
    let (_deployment, api) = one_instance().await;
    api.create("hall", 10).await;
    api.post("/v1/stock", drawing("single", "hall", 1))
        .await
        .expect(201);
    assert_eq!(
        api.post("/v1/stock", drawing("family", "hall", 4))
            .await
            .expect(201)["orderable"],
        2
    );

    let too_many = order("c", &[("family", 2), ("single", 2), ("single", 1)]);
    let refused = api
        .post("/v1/orders", too_many)
        .await
        .expect_problem(409, "insufficient_stock");
    assert_eq!(
        ["sku", "requested", "available", "held"].map(|f| refused[f].clone()),
        [json!("hall"), json!(11), json!(10), json!(0)]
    );
    assert_eq!(api.counters("family").await, [100, 100, 0, 0, 0]);

    let placed = api
        .post(
            "/v1/orders",
            order("c", &[("single", 1), ("family", 1), ("single", 2)]),
        )
        .await
        .expect(201);
    assert_eq!(
        placed["items"][0],
        json!({"sku": "single", "quantity": 3, "refunded": 0, "shipped": 0})
    );
    assert_eq!(api.counters("hall").await, [10, 3, 0, 7, 0]);
    assert_eq!(api.get("/v1/stock/family").await["orderable"], 0);

    api.post("/v1/stock", drawing("deep", "single", 1))
        .await
        .expect_problem(422, "invalid_request");
    api.post("/v1/stock", drawing("lost", "nowhere", 1))
        .await
        .expect_problem(422, "unknown_sku");
    api.create("city", 5).await;
    let deeper = json!({"draws_from": [{"sku": "city", "quantity": 1}]});
    api.patch("/v1/stock/hall", deeper)
        .await
        .expect_problem(422, "invalid_request");
}

#[tokio::test]
async fn a_pools_rules_apply_to_all_that_draws_from_it() {
    let (_deployment, api) = one_instance().await;
    api.create("hall", 100).await;
    for sku in ["a", "b"] {
        api.post("/v1/stock", drawing(sku, "hall", 1))
            .await
            .expect(201);
    }
    let buy = |sku, quantity| api.post("/v1/orders", order("c", &[(sku, quantity)]));
    let first = buy("a", 3).await.expect(201);
    // A limit that is set later still counts what was bought before.
    api.patch("/v1/stock/hall", json!({"max_per_customer": 4}))
        .await
        .expect(200);
    buy("b", 2).await.expect_problem(409, "limit_exceeded");
    api.buy("b", 1).await.expect_problem(422, "invalid_request");
    api.post(
        &first.order_path("/refunds"),
        json!({"items": [{"sku": "a", "quantity": 1}]}),
    )
    .await
    .expect(200);
    buy("b", 2).await.expect(201);

    for closed in [
        json!({"max_per_customer": null, "paused": true}),
        json!({"paused": false, "sale_starts_at": "2999-01-01T00:00:00+02:00"}),
        json!({"sale_starts_at": null, "sale_ends_at": "2001-01-01T00:00:00Z"}),
    ] {
        api.patch("/v1/stock/hall", closed).await.expect(200);
        assert_eq!(
            buy("a", 1).await.expect_problem(409, "not_on_sale")["sku"],
            "hall"
        );
    }
}

/// How many tickets one customer gets from a limit of 4, asking on two instances at once.
async fn tickets_of_a_greedy_customer(guards: Guards) -> usize {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    instances[0].create("gig", 1000).await;
    // The second instance now remembers the SKU without its limit.
    instances[1].buy("gig", 1001).await.expect(409);
    instances[0]
        .patch("/v1/stock/gig", json!({"max_per_customer": 4}))
        .await
        .expect(200);
    count_status(
        &rush(100, |n| {
            instances[n % 2].post("/v1/orders", order("greedy", &[("gig", 1)]))
        })
        .await,
        201,
    )
}

#[tokio::test]
async fn a_customer_limit_holds_across_instances() {
    assert_eq!(tickets_of_a_greedy_customer(Guards::On).await, 4);
}

#[tokio::test]
async fn control_without_version_check_breaks_the_customer_limit() {
    // An instance that was idle or found the SKU busy reads it first, and so misses the race.
    for _ in 0..10 {
        if tickets_of_a_greedy_customer(Guards::NoVersionCheck).await > 4 {
            return;
        }
    }
    panic!("the limit held without the version check");
}

#[tokio::test]
async fn a_sku_with_sales_cannot_start_to_draw_more_by_accident() {
    let (_deployment, api) = one_instance().await;
    api.create("hall", 1).await;
    api.create("adult", 5).await;
    api.buy("adult", 1).await.expect(201);
    let draw = |quantity: i64, ignore: bool| {
        let draws = json!([{"sku": "hall", "quantity": quantity}]);
        api.patch(
            "/v1/stock/adult",
            json!({"draws_from": draws, "ignore_earlier_sales": ignore}),
        )
    };
    draw(1, false).await.expect_problem(409, "has_sales");
    draw(2, true).await.expect(200);
    draw(3, false).await.expect_problem(409, "has_sales");
    draw(1, false).await.expect(200);
}

#[tokio::test]
async fn counters_are_kept_only_under_a_limit_and_miss_nothing_in_between() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 100).await;
    let buy = |quantity| api.post("/v1/orders", order("c", &[("gig", quantity)]));
    let limit = |limit: Option<i64>| api.patch("/v1/stock/gig", json!({"max_per_customer": limit}));
    buy(1).await.expect(201);
    assert_eq!(
        deployment
            .count("SELECT count(*) FROM customer_units")
            .await,
        0
    );
    limit(Some(3)).await.expect(200);
    buy(2).await.expect(201);
    buy(1).await.expect_problem(409, "limit_exceeded");

    limit(None).await.expect(200);
    buy(4).await.expect(201);
    limit(Some(8)).await.expect(200);
    api.assert_audit_is_clean().await;
    buy(2).await.expect_problem(409, "limit_exceeded");
    buy(1).await.expect(201);
    assert_eq!(
        deployment.count("SELECT units FROM customer_units").await,
        8
    );

    // The same, with the limit removed and set by hand.
    deployment
        .sql("UPDATE stock SET rules = rules - 'max_per_customer'")
        .await;
    buy(1).await.expect(201);
    deployment
        .sql(r#"UPDATE stock SET rules = rules || '{"max_per_customer": 10}'"#)
        .await;
    buy(2).await.expect_problem(409, "limit_exceeded");
    api.assert_audit_is_clean().await;
}
