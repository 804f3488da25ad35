//! `PATCH /v1/orders/{id}`, and the revision that a payment names.

use serde_json::json;

use super::{assert_refused, create_all, edit, hold, items, set, taken};
use crate::support::{CHECKOUT_KEY, one_instance};

#[tokio::test]
async fn a_cart_on_a_sold_out_pool_can_shrink_swap_and_fail_without_loss() {
    let (_deployment, api) = one_instance().await;
    let shop = api.with_key(CHECKOUT_KEY);
    api.create("hall", 3).await;
    let ticket = |sku| json!({"sku": sku, "total": 9, "draws_from": items(&[("hall", 1)])});
    create_all(&api, ["adult", "child"].map(ticket)).await;
    let cart = hold(&shop, None, &[("adult", 3)]).await.expect(201);
    assert_eq!([&cart["revision"], &cart["items"][0]["shipped"]], [1, 0]);
    let to = async |lines| edit(&shop, &cart, json!({"items": items(lines)})).await;

    let swapped = to(&[("child", 1), ("adult", 2)]).await.expect(200);
    assert_eq!(
        (taken(&swapped).as_str(), &swapped["revision"]),
        ("child:1 adult:2", &json!(2))
    );
    let short = to(&[("child", 4)])
        .await
        .expect_problem(409, "insufficient_stock");
    assert_eq!(
        short["items"],
        json!([{"sku": "hall", "requested": 4, "available": 3, "held": 3}])
    );
    to(&[("adult", 1), ("lost", 1)])
        .await
        .expect_problem(422, "unknown_sku");
    to(&[]).await.expect_problem(422, "invalid_request");
    assert_eq!(to(&[("adult", 2), ("child", 1)]).await.json, swapped.json);

    set(&api, "hall", json!({"paused": true, "max_per_order": 1})).await;
    assert_eq!(to(&[("adult", 2)]).await.expect(200)["revision"], 3);
    to(&[("adult", 3)]).await.expect_problem(409, "not_on_sale");
    assert_eq!(api.counters("hall").await, [3, 1, 2, 0, 0]);
    assert_eq!(api.all("/v1/events?type=order.edited").await.len(), 2);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_payment_must_name_the_revision_that_it_paid_for() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 9).await;
    let cart = hold(&api, None, &[("gig", 1)]).await;
    edit(&api, &cart, json!({"items": items(&[("gig", 3)])}))
        .await
        .expect(200);
    let pay = async |body| api.post(&cart.order_path("/confirm"), body).await;
    for revision in [None, Some(1), Some(3)] {
        let refused = pay(json!({"payment_reference": "old", "revision": revision})).await;
        assert_eq!(refused.expect_problem(409, "order_changed")["revision"], 2);
    }
    let events = api.all("/v1/events?type=order.confirm_refused").await;
    assert_eq!(events.len(), 1);
    assert_eq!(
        events[0]["data"]["refusal"],
        json!({"code": "order_changed", "payment_reference": "old"})
    );
    api.assert_audit_is_clean().await;

    // That refusal does not stand in the way of a late payment.
    deployment
        .sql("UPDATE receipts SET expires_at = now() WHERE status = 'held'")
        .await;
    edit(&api, &cart, json!({"reference": "late"}))
        .await
        .expect_problem(409, "hold_expired");
    let payment = json!({"payment_reference": "new", "revision": 2});
    assert_eq!(
        pay(payment.clone()).await.expect(200)["refused_payments"],
        json!(["old"])
    );
    edit(&api, &cart, json!({"items": items(&[("gig", 2)])}))
        .await
        .expect(200);
    pay(payment).await.expect(200);
    assert_eq!(api.counters("gig").await, [9, 7, 0, 2, 0]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn limits_follow_an_order_to_its_new_customer() {
    let (_deployment, api) = one_instance().await;
    create_all(
        &api,
        [json!({"sku": "gig", "total": 20, "max_per_customer": 3})],
    )
    .await;
    let cart = hold(&api, Some("guest"), &[("gig", 3)]).await.expect(201);
    hold(&api, Some("ann"), &[("gig", 1)]).await.expect(201);
    let edit = async |body| edit(&api, &cart, body).await;
    edit(json!({"items": items(&[("gig", 4)])}))
        .await
        .expect_problem(409, "limit_exceeded");
    edit(json!({"customer": "ann"}))
        .await
        .expect_problem(409, "limit_exceeded");
    assert_refused(
        &edit(json!({"customer": null})).await,
        422,
        "customer: required",
    );
    edit(json!({"customer": "ann", "items": items(&[("gig", 2)])}))
        .await
        .expect(200);
    hold(&api, Some("ann"), &[("gig", 1)])
        .await
        .expect_problem(409, "limit_exceeded");
    hold(&api, Some("guest"), &[("gig", 3)]).await.expect(201);
    let moved = edit(json!({"customer": "bob", "reference": "r"}))
        .await
        .expect(200);
    assert_eq!(moved["revision"], 2);
    assert_eq!(
        api.all("/v1/orders?customer=bob&reference=r").await,
        [moved.json]
    );
    hold(&api, Some("ann"), &[("gig", 2)]).await.expect(201);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn only_an_admin_exchanges_and_only_unshipped_units() {
    let (_deployment, api) = one_instance().await;
    for sku in ["m", "l", "box"] {
        api.create(sku, 9).await;
    }
    let order = api.buy("m", 3).await;
    let parcel = json!({"shipment_reference": "p", "items": items(&[("m", 1)])});
    api.post(&order.order_path("/ship"), parcel)
        .await
        .expect(200);
    let body = |lines| json!({"items": items(lines)});
    let by_shop = edit(&api.with_key(CHECKOUT_KEY), &order, body(&[("m", 9)])).await;
    assert_refused(&by_shop, 409, "checkout key");
    assert_refused(
        &edit(&api, &order, body(&[("l", 3)])).await,
        409,
        "shipped or refunded",
    );

    // Only the new unit takes from the new pool.
    set(
        &api,
        "m",
        json!({"draws_from": items(&[("box", 1)]), "ignore_earlier_sales": true}),
    )
    .await;
    assert_eq!(taken(&edit(&api, &order, body(&[("m", 4)])).await), "m:4");
    assert_eq!(api.counters("box").await, [9, 8, 0, 1, 0]);
    api.assert_audit_is_clean().await;

    let exchanged = edit(&api, &order, body(&[("m", 1), ("l", 2)]))
        .await
        .expect(200);
    assert_eq!(taken(&exchanged), "m:1 l:2");
    assert_eq!(api.counters("m").await, [9, 8, 0, 1, 1]);
    assert_eq!(api.counters("box").await, [9, 9, 0, 0, 0]);
    assert_eq!(
        edit(&api, &order, body(&[("m", 1)])).await["status"],
        "shipped"
    );
    api.assert_audit_is_clean().await;
}
