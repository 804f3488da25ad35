//! Creating, editing and reading a SKU that is a choice among others.

use serde_json::json;

use super::create_all;
use crate::support::one_instance;

#[tokio::test]
async fn a_choice_shows_the_sums_of_its_members() {
    let (_deployment, api) = one_instance().await;
    api.create("clay", 6).await;
    api.create("berlin", 10).await;
    let paris = json!({"sku": "paris", "total": 5, "draws_from": [{"sku": "clay", "quantity": 2}]});
    api.post("/v1/stock", paris).await.expect(201);
    let mug = json!({"sku": "mug", "choose_from": ["berlin", "paris"]});
    let created = api.post("/v1/stock", mug).await.expect(201);
    assert_eq!([&created["total"], &created["orderable"]], [15, 13]);

    let order = api.buy("berlin", 4).await.expect(201);
    api.post(&order.order_path("/ship"), json!({}))
        .await
        .expect(200);
    assert_eq!(api.counters("mug").await, [15, 11, 0, 4, 4]);
    let read = api.get("/v1/stock/mug").await;
    assert_eq!([&read["on_hand"], &read["orderable"]], [11, 9]);
    assert_ne!(read.headers["etag"], created.headers["etag"]);
    assert_eq!(api.all("/v1/stock?sku=mug").await, [read.json]);

    let fewer = api
        .patch("/v1/stock/mug", json!({"choose_from": ["paris"]}))
        .await;
    assert_eq!(fewer.expect(200)["total"], 5);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn members_that_share_a_pool_count_it_once() {
    let (_deployment, api) = one_instance().await;
    api.create("hall", 120).await;
    let tier = |sku, each| json!({"sku": sku, "total": 100, "draws_from": [{"sku": "hall", "quantity": each}]});
    create_all(
        &api,
        [tier("early", 1), tier("regular", 1), tier("family", 4)],
    )
    .await;
    for (sku, members, orderable) in [
        ("mixed", ["family", "early"], 100),
        ("with-pool", ["hall", "family"], 120),
        ("pool-last", ["early", "hall"], 120),
        ("ticket", ["early", "regular"], 120),
    ] {
        let choice = json!({"sku": sku, "choose_from": members});
        let created = api.post("/v1/stock", choice).await.expect(201);
        assert_eq!(created["orderable"], orderable);
        let refused = api.buy(sku, orderable + 1).await;
        let refused = refused.expect_problem(409, "insufficient_stock");
        assert_eq!(refused["available"], orderable);
    }
    api.buy("ticket", 120).await.expect(201);
    assert_eq!(api.get("/v1/stock/ticket").await["orderable"], 0);
}

#[tokio::test]
async fn what_a_choice_cannot_be_is_refused_with_the_cause() {
    let (_deployment, api) = one_instance().await;
    for (sku, total) in [("a", 1), ("member", 0), ("pool", 0)] {
        api.create(sku, total).await;
    }
    let draws = |pool: &str| json!([{"sku": pool, "quantity": 1}]);
    for new in [
        json!({"sku": "any", "choose_from": ["member"]}),
        json!({"sku": "ticket", "total": 1, "draws_from": draws("pool")}),
    ] {
        api.post("/v1/stock", new).await.expect(201);
    }
    let before = api.all("/v1/stock?").await;
    let create = async |body| api.post("/v1/stock", body).await;
    let patch = async |sku: &str, body| api.patch(&format!("/v1/stock/{sku}"), body).await;
    let adjust = async |body| api.post("/v1/stock/any/adjustments", body).await;
    for (reply, cause) in [
        (create(json!({"sku": "x"})).await, "total: required"),
        (
            create(json!({"sku": "x", "choose_from": ["any"]})).await,
            "any is a choice",
        ),
        (
            create(json!({"sku": "x", "choose_from": ["lost"]})).await,
            "no SKU lost",
        ),
        (
            create(json!({"sku": "x", "choose_from": ["a", "a"]})).await,
            "named twice",
        ),
        (
            create(json!({"sku": "x", "choose_from": ["x"]})).await,
            "itself",
        ),
        (
            create(json!({"sku": "x", "choose_from": vec!["a"; 1001]})).await,
            "1000",
        ),
        (
            create(json!({"sku": "x", "total": 1, "draws_from": draws("any")})).await,
            "any is a choice",
        ),
        (
            patch("a", json!({"choose_from": ["member"]})).await,
            "stock of its own",
        ),
        (
            patch("member", json!({"choose_from": ["a"]})).await,
            "member of a choice",
        ),
        (
            patch("pool", json!({"choose_from": ["a"]})).await,
            "draw from pool",
        ),
        (
            patch("any", json!({"draws_from": draws("a")})).await,
            "both be a choice",
        ),
        (patch("any", json!({"total": 5})).await, "any is a choice"),
        (adjust(json!({"delta": 5})).await, "any is a choice"),
        (adjust(json!({"counted": 5})).await, "any is a choice"),
    ] {
        assert!(
            reply.status == 422 && reply.text.contains(cause),
            "{cause}: {}",
            reply.text
        );
    }
    assert_eq!(api.all("/v1/stock?").await, before);
}
