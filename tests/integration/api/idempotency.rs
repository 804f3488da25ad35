use reqwest::Method;
use serde_json::json;

use crate::support::{CHECKOUT_KEY, Deployment, Guards, Reply, one_instance, order_of, rush};

/// Sends one key 50 times at once across two instances, and returns how many were sold.
async fn double_clicks(guards: Guards) -> (Vec<Reply>, i64) {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    instances[0].create("gig", 100).await;
    let mut replies = rush(50, |n| {
        instances[n % 2].post_keyed("/v1/orders", "click", order_of("gig", 1))
    })
    .await;
    replies.push(
        instances[0]
            .post_keyed("/v1/orders", "click", order_of("gig", 1))
            .await,
    );
    (replies, instances[0].counters("gig").await[3])
}

#[tokio::test]
async fn one_key_sent_fifty_times_at_once_deducts_once() {
    let (replies, sold) = double_clicks(Guards::On).await;
    assert_eq!(sold, 1);
    assert!(
        replies
            .iter()
            .all(|reply| reply.status == 201 && reply.text == replies[0].text)
    );
    assert_eq!(replies.iter().filter(|reply| !reply.is_replay()).count(), 1);
}

#[tokio::test]
async fn control_without_unique_keys_deducts_again() {
    assert!(double_clicks(Guards::NoUniqueKeys).await.1 > 1);
}

#[tokio::test]
async fn the_first_answer_is_final_whatever_happens_next() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 1).await;
    let hold = json!({"items": [{"sku": "gig", "quantity": 1}], "hold_seconds": 600});
    let held = api
        .post_keyed("/v1/orders", "first", hold.clone())
        .await
        .expect(201);
    let refused = api
        .post_keyed("/v1/orders", "second", hold.clone())
        .await
        .expect(409);
    api.post(&held.order_path("/cancel"), json!({}))
        .await
        .expect(200);
    for (key, first) in [("first", held), ("second", refused)] {
        let again = api.post_keyed("/v1/orders", key, hold.clone()).await;
        assert!(again.is_replay() && !first.is_replay());
        assert_eq!((again.status, &again.text), (first.status, &first.text));
        assert_eq!(again.headers["content-type"], first.headers["content-type"]);
    }
    assert_eq!(api.counters("gig").await, [1, 1, 0, 0, 0]);
}

#[tokio::test]
async fn a_key_is_bound_to_its_client_and_request_but_not_to_spelling() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    let first = api
        .post_keyed("/v1/orders", "k", order_of("gig", 1))
        .await
        .expect(201);

    let respelled = api
        .request(Method::POST, "/v1/orders")
        .header("idempotency-key", "\"k\"");
    let respelled = respelled.header("content-type", "application/json; charset=utf-8");
    let again =
        Reply::to(respelled.body(r#" { "items" : [ {"quantity":1, "sku":"gig"} ] } "#)).await;
    assert!(again.is_replay() && again.text == first.text);

    for (path, body) in [
        ("/v1/orders", order_of("gig", 2)),
        ("/v1/orders", order_of("unknown", 1)),
        ("/v1/stock/gig/adjustments", json!({"delta": 1})),
    ] {
        api.post_keyed(path, "k", body)
            .await
            .expect_problem(422, "idempotency_key_reused");
    }
    let other = api
        .with_key(CHECKOUT_KEY)
        .post_keyed("/v1/orders", "k", order_of("gig", 1))
        .await
        .expect(201);
    assert_ne!(other["id"], first["id"]);
}

#[tokio::test]
async fn a_reused_key_is_noticed_even_when_the_new_request_would_write_nothing() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    api.post_keyed("/v1/orders", "k", order_of("gig", 1))
        .await
        .expect(201);
    api.post_keyed("/v1/orders", "k", order_of("unknown", 1))
        .await
        .expect_problem(422, "idempotency_key_reused");
}

#[tokio::test]
async fn other_statuses_leave_the_key_free() {
    let (_deployment, api) = one_instance().await;
    api.post_keyed("/v1/orders", "k", order_of("gig", 1))
        .await
        .expect_problem(422, "unknown_sku");
    api.create("gig", 1).await;
    assert!(
        !api.post_keyed("/v1/orders", "k", order_of("gig", 1))
            .await
            .expect(201)
            .is_replay()
    );
}

#[tokio::test]
async fn two_keys_of_one_client_share_idempotency_keys() {
    let deployment = Deployment::new().await;
    let keys = "shop:old-key-0123456789, shop:new-key-0123456789";
    let api = deployment
        .start_with(&[("STOCKLOCK_CHECKOUT_KEYS", keys)])
        .await;
    api.create("gig", 10).await;
    api.with_key("old-key-0123456789")
        .post_keyed("/v1/orders", "k", order_of("gig", 1))
        .await
        .expect(201);
    assert!(
        api.with_key("new-key-0123456789")
            .post_keyed("/v1/orders", "k", order_of("gig", 1))
            .await
            .is_replay()
    );
}

/// Stored keys must match in every later release.
#[test]
fn the_hash_of_a_key_and_its_request_never_changes() {
    use stocklock::domain::{Command, IdempotencyKey, parse};
    let command = Command::Place(parse(order_of("gig", 2).to_string().as_bytes()).unwrap());
    let key = IdempotencyKey::derive(&[7; 32], "shop", "k", &command).unwrap();
    assert_eq!(
        (key.id.to_string().as_str(), key.fingerprint),
        ("dffc9999-ae7b-8d8b-a9b4-c395fd53f50e", -5285825659726673938)
    );
}

#[tokio::test]
async fn a_sold_out_refusal_is_small_and_replays_to_the_byte() {
    const REFUSALS: i64 = 5_000;
    let (deployment, api) = one_instance().await;
    api.create("sample-ticket", 0).await;
    let size = "SELECT pg_relation_size('receipts') + pg_indexes_size('receipts')";
    let empty = deployment.count(size).await;
    for batch in 0..REFUSALS / 1_000 {
        let orders = (0..1_000).map(|n| {
            let mut order = order_of("sample-ticket", 1);
            order["idempotency_key"] = format!("{batch}-{n}").into();
            order
        });
        let orders = serde_json::json!({"orders": Vec::from_iter(orders)});
        api.post("/v1/orders/batch", orders).await.expect(200);
    }
    let stored = deployment
        .count("SELECT count(*) FROM receipts WHERE prunable")
        .await;
    let each = (deployment.count(size).await - empty) / stored;
    println!("{each} bytes per refusal");
    assert!(
        stored == REFUSALS && each <= 200,
        "{stored} of {each} bytes"
    );

    // Stored refusals are rebuilt, so this text must stay the same in every later release.
    let again = api
        .post_keyed("/v1/orders", "0-0", order_of("sample-ticket", 1))
        .await;
    assert!(again.is_replay());
    assert_eq!(
        again.expect(409).text,
        r#"{"title":"Insufficient stock","status":409,"code":"insufficient_stock","detail":"sample-ticket has 0 available and the order needs 1","sku":"sample-ticket","requested":1,"available":0,"held":0,"items":[{"sku":"sample-ticket","requested":1,"available":0,"held":0}]}"#
    );
}
