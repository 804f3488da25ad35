use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::servers::eventually;
use crate::support::{Api, Deployment, Guards, Reply, one_instance, rush};

async fn hold(api: &Api, quantity: i64, seconds: i64) -> Reply {
    let order = json!({"items": [{"sku": "gig", "quantity": quantity}], "hold_seconds": seconds});
    api.post("/v1/orders", order).await.expect(201)
}

async fn wait_until_nothing_is_held(api: &Api) {
    eventually("the holds expire", async || {
        api.counters("gig").await[2] == 0
    })
    .await;
}

async fn confirm(api: &Api, order: &Reply, payment: &str) -> Reply {
    api.post(
        &order.order_path("/confirm"),
        json!({"payment_reference": payment}),
    )
    .await
}

async fn refused_payments(api: &Api) -> Vec<Value> {
    let events = api.all("/v1/events?type=order.confirm_refused").await;
    events
        .iter()
        .map(|event| event["data"]["refusal"]["payment_reference"].clone())
        .collect()
}

#[tokio::test]
async fn a_hold_is_paid_once_and_then_cannot_be_cancelled() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 5).await;
    let order = hold(&api, 2, 600).await;
    assert_eq!(api.counters("gig").await, [5, 3, 2, 0, 0]);
    api.patch("/v1/stock/gig", json!({"paused": true}))
        .await
        .expect(200);
    let paid = confirm(&api, &order, "pay-1").await.expect(200);
    assert_eq!(
        (&paid["status"], &paid["expires_at"]),
        (&json!("confirmed"), &Value::Null)
    );
    assert_eq!(
        confirm(&api, &order, "pay-1").await.expect(200).text,
        paid.text
    );
    let without_body = api.request(reqwest::Method::POST, &order.order_path("/confirm"));
    assert_eq!(Reply::to(without_body).await.expect(200).text, paid.text);
    for _ in 0..2 {
        confirm(&api, &order, "pay-2")
            .await
            .expect_problem(409, "invalid_state");
    }
    api.post(&order.order_path("/cancel"), json!({}))
        .await
        .expect_problem(409, "invalid_state");
    assert_eq!(api.counters("gig").await, [5, 3, 0, 2, 0]);
    assert_eq!(refused_payments(&api).await, ["pay-2"]);
}

#[tokio::test]
async fn a_late_payment_takes_free_stock_or_is_refused_for_good() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 2).await;
    let (lucky, unlucky) = (hold(&api, 1, 1).await, hold(&api, 1, 1).await);
    wait_until_nothing_is_held(&api).await;
    api.buy("gig", 1).await.expect(201);
    api.patch(
        "/v1/stock/gig",
        json!({"sale_ends_at": "2020-01-01T00:00:00Z"}),
    )
    .await
    .expect(200);
    confirm(&api, &lucky, "a").await.expect(200);
    confirm(&api, &unlucky, "b")
        .await
        .expect_problem(409, "hold_expired");
    api.post("/v1/stock/gig/adjustments", json!({"delta": 5}))
        .await
        .expect(200);
    confirm(&api, &unlucky, "b")
        .await
        .expect_problem(409, "hold_expired");
    assert_eq!(refused_payments(&api).await, ["b"]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_hold_is_extended_within_fourteen_days_and_never_shortened() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 1).await;
    let order = hold(&api, 1, 600).await;
    let path = order.order_path("/extend");
    let extend = |hours| {
        api.post(
            &path,
            json!({"expires_at": Utc::now() + TimeDelta::hours(hours)}),
        )
    };
    let later = extend(48).await.expect(200);
    assert!(later["expires_at"].as_str() > order["expires_at"].as_str());
    assert_eq!(extend(24).await.expect(200).text, later.text);
    extend(14 * 24 + 1)
        .await
        .expect_problem(422, "invalid_request");
    extend(-1).await.expect_problem(422, "invalid_request");
    api.post(&order.order_path("/cancel"), json!({}))
        .await
        .expect(200);
    extend(72).await.expect_problem(409, "invalid_state");
}

#[tokio::test]
async fn holds_of_a_killed_instance_expire_on_the_next() {
    let (deployment, first) = one_instance().await;
    first.create("gig", 2_500).await;
    for batch in 0..5 {
        let order = |n| json!({"idempotency_key": format!("{batch}-{n}"), "items": [{"sku": "gig", "quantity": 1}], "hold_seconds": 2});
        first
            .post(
                "/v1/orders/batch",
                json!({"orders": (0..500).map(order).collect::<Vec<_>>()}),
            )
            .await
            .expect(200);
    }
    first.end(nix::sys::signal::Signal::SIGKILL).await;
    let second = deployment.start().await;
    wait_until_nothing_is_held(&second).await;
    assert_eq!(
        deployment
            .count("SELECT count(*) FROM orders WHERE status = 'expired'")
            .await,
        2_500
    );
    second.assert_audit_is_clean().await;
}

/// Races a confirm on one instance against a cancel on the other, with both decided on the held
/// order, and tells whether exactly one of them won.
async fn confirm_against_cancel_has_one_winner(guards: Guards) -> bool {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    let [first, second] = &instances;
    first.create("gig", 1).await;
    let order = hold(first, 1, 600).await;
    let cancel_path = order.order_path("/cancel");
    let both = async {
        tokio::join!(
            confirm(first, &order, "pay"),
            second.post(&cancel_path, json!({}))
        )
    };
    let (paid, cancelled) = deployment.while_stock_is_locked(&instances, both).await;
    let counters = first.counters("gig").await;
    matches!(
        (paid.status, cancelled.status, counters),
        (200, 409, [1, 0, 0, 1, 0]) | (409, 200, [1, 1, 0, 0, 0])
    )
}

#[tokio::test]
async fn confirm_racing_cancel_has_one_outcome() {
    assert!(confirm_against_cancel_has_one_winner(Guards::On).await);
}

#[tokio::test]
async fn control_without_version_check_both_confirms_and_cancels() {
    assert!(!confirm_against_cancel_has_one_winner(Guards::NoVersionCheck).await);
}

#[tokio::test]
async fn payments_that_arrive_as_holds_expire_sell_each_unit_once() {
    let deployment = Deployment::new().await;
    let instances = deployment.start_two().await;
    instances[0].create("gig", 300).await;
    let orders = rush(300, |n| hold(&instances[n % 2], 1, 600)).await;
    deployment
        .sql("UPDATE receipts SET expires_at = to_timestamp(date_part('epoch', now()) + seq / 1000.0) WHERE status = 'held'")
        .await;
    let (payments, sales) = tokio::join!(
        rush(300, |n| confirm(&instances[n % 2], &orders[n], "pay")),
        rush(300, |n| instances[n % 2].buy("gig", 1))
    );
    let sold = payments
        .iter()
        .chain(&sales)
        .filter(|reply| reply.status < 300)
        .count();
    assert_eq!(
        (sold, instances[0].counters("gig").await),
        (300, [300, 0, 0, 300, 0])
    );
    let refused = payments.into_iter().filter(|reply| reply.status != 200);
    let refused: Vec<Reply> = refused
        .map(|reply| reply.expect_problem(409, "hold_expired"))
        .collect();
    assert_eq!(refused_payments(&instances[0]).await.len(), refused.len());
    instances[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn the_first_payment_reference_of_a_confirmed_order_has_an_event() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 5).await;
    let path = api.buy("gig", 1).await.order_path("/confirm");
    for _ in 0..2 {
        api.post(&path, json!({"payment_reference": "pay"}))
            .await
            .expect(200);
    }
    let events = api.all("/v1/events?type=order.payment_recorded").await;
    assert_eq!(events.len(), 1);
    assert_eq!(events[0]["data"]["payment_reference"], "pay");
    api.assert_audit_is_clean().await;
}
