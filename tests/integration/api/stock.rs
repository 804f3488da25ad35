use reqwest::Method;
use serde_json::json;

use crate::support::{Deployment, Reply, count_status, one_instance, rush};

#[tokio::test]
async fn a_sku_in_any_script_is_created_read_and_patched() {
    let (_deployment, api) = one_instance().await;
    let new = json!({"sku": "门票 a/b?%", "name": "Early", "total": 100, "max_per_order": 4});
    let created = api.post("/v1/stock", new.clone()).await.expect(201);
    assert_eq!(
        created.json,
        json!({
            "sku": "门票 a/b?%", "name": "Early", "total": 100, "available": 100, "held": 0, "sold": 0,
            "shipped": 0, "orderable": 100, "version": 1, "max_per_order": 4, "max_per_customer": null,
            "sale_starts_at": null, "sale_ends_at": null, "paused": false, "draws_from": [],
            "on_hand": 100, "choose_from": [], "low_stock_at": null,
            "archived": false, "sale_state": "open", "blocked_by": null
        })
    );
    api.post("/v1/stock", new)
        .await
        .expect_problem(409, "sku_exists");

    let path = "/v1/stock/%E9%97%A8%E7%A5%A8%20a%2Fb%3F%25";
    let read = api.get(path).await.expect(200);
    assert_eq!(
        (&read.json, read.headers["etag"].to_str().unwrap()),
        (&created.json, "\"1\"")
    );
    let patched = api
        .patch(path, json!({"max_per_order": null, "total": 90}))
        .await
        .expect(200);
    assert_eq!(
        (
            &patched["name"],
            &patched["max_per_order"],
            &patched["available"]
        ),
        (&json!("Early"), &json!(null), &json!(90))
    );
    api.patch(path, json!({"total": null}))
        .await
        .expect_problem(422, "invalid_request");
    api.get("/v1/stock/other")
        .await
        .expect_problem(404, "not_found");
}

#[tokio::test]
async fn an_edit_cannot_undo_a_sale() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    api.buy("gig", 6).await.expect(201);
    let refused = api
        .patch("/v1/stock/gig", json!({"total": 5}))
        .await
        .expect_problem(409, "below_committed");
    assert_eq!(refused["shortfall"], 1);
    api.post("/v1/stock/gig/adjustments", json!({"delta": -5}))
        .await
        .expect_problem(409, "below_committed");

    let guarded = |tag: &str| {
        Reply::to(
            api.request(Method::PATCH, "/v1/stock/gig")
                .header("if-match", tag)
                .json(&json!({"total": 20})),
        )
    };
    guarded("\"1\"")
        .await
        .expect_problem(412, "version_mismatch");
    guarded("nonsense")
        .await
        .expect_problem(412, "version_mismatch");
    assert_eq!(guarded("\"2\"").await.expect(200).headers["etag"], "\"3\"");

    api.patch("/v1/stock/gig", json!({"total": 30, "expected_total": 10}))
        .await
        .expect_problem(409, "total_changed");
    api.buy("gig", 1).await.expect(201);
    api.patch("/v1/stock/gig", json!({"total": 30, "expected_total": 20}))
        .await
        .expect(200);
    assert_eq!(api.counters("gig").await, [30, 23, 0, 7, 0]);
}

#[tokio::test]
async fn restocks_get_through_a_rush_and_sell_on_the_other_instance() {
    let deployment = Deployment::new().await;
    let [first, second] = &deployment.start_two().await;
    first.create("gig", 0).await;
    let restock = || first.post("/v1/stock/gig/adjustments", json!({"delta": 1}));
    for _ in 0..3 {
        second.buy("gig", 1).await.expect(409);
        restock().await.expect(200);
        second.buy("gig", 1).await.expect(201);
    }
    let (orders, restocks) =
        tokio::join!(rush(600, |_| second.buy("gig", 1)), rush(50, |_| restock()));
    assert_eq!(count_status(&restocks, 200), 50);
    let sold = 3 + count_status(&orders, 201) as i64;
    assert_eq!(first.counters("gig").await, [53, 53 - sold, 0, sold, 0]);
    first.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_edit_by_hand_of_any_column_is_noticed() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    api.buy("gig", 2).await.expect(201);
    deployment.sql("UPDATE stock SET shipped = 1").await;
    api.buy("gig", 1).await.expect(201);
    assert_eq!(api.counters("gig").await, [10, 7, 0, 3, 1]);

    deployment
        .sql(r#"UPDATE stock SET rules = '{"paused": true}'"#)
        .await;
    api.buy("gig", 1).await.expect_problem(409, "not_on_sale");
    // Not as the service would write them.
    deployment
        .sql(r#"UPDATE stock SET rules = '{"paused": false, "note": 1.50}'"#)
        .await;
    api.buy("gig", 1).await.expect(201);
}

#[tokio::test]
async fn an_order_whose_stock_row_is_gone_fails_loudly() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    let order = api.buy("gig", 2).await.expect(201);
    deployment.sql("DELETE FROM stock").await;
    let refund = api.post(&order.order_path("/refunds"), json!({})).await;
    refund.expect_problem(500, "internal_error");
    assert_eq!(api.get(&order.order_path("")).await["status"], "confirmed");
}

#[tokio::test]
async fn the_etag_changes_with_the_body_and_is_replayed() {
    let (_deployment, api) = one_instance().await;
    api.create("hall", 10).await;
    let new = json!({"sku": "gig", "total": 10, "draws_from": [{"sku": "hall", "quantity": 1}]});
    let tag = |reply: Reply| reply.headers["etag"].to_str().unwrap().to_owned();
    let old = tag(api.post_keyed("/v1/stock", "k", new.clone()).await);
    assert_eq!(tag(api.get("/v1/stock/gig").await), old);
    api.buy("hall", 1).await.expect(201);
    let current = tag(api.get("/v1/stock/gig").await);
    assert_ne!(current, old);
    assert_eq!(tag(api.post_keyed("/v1/stock", "k", new).await), old);

    for (tag, name, status) in [(&*old, "a", 412), (&current, "b", 200), ("\"2\"", "c", 200)] {
        let request = api
            .request(Method::PATCH, "/v1/stock/gig")
            .header("if-match", tag);
        Reply::to(request.json(&json!({"name": name})))
            .await
            .expect(status);
    }
}
