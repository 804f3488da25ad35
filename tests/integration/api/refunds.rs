use serde_json::json;

use crate::support::{Deployment, Guards, count_status, one_instance, rush};

#[tokio::test]
async fn a_refund_returns_what_the_order_took_whatever_the_catalogue_says_now() {
    let (_deployment, api) = one_instance().await;
    api.create("shirt", 20).await;
    api.post(
        "/v1/stock",
        json!({"sku": "pack", "total": 5, "draws_from": [{"sku": "shirt", "quantity": 3}]}),
    )
    .await
    .expect(201);
    let order = api.buy("pack", 4).await.expect(201);
    api.patch("/v1/stock/pack", json!({"draws_from": []}))
        .await
        .expect(200);
    let path = order.order_path("/refunds");
    let refund = |quantity, restock| {
        api.post(
            &path,
            json!({"items": [{"sku": "pack", "quantity": quantity}], "restock": restock}),
        )
    };

    assert_eq!(refund(1, true).await.expect(200)["items"][0]["refunded"], 1);
    assert_eq!(api.counters("shirt").await, [20, 11, 0, 9, 0]);
    let shipped = api
        .post(
            &order.order_path("/ship"),
            json!({"shipment_reference": "parcel"}),
        )
        .await
        .expect(200);
    assert_eq!(
        shipped["shipment"]["items"],
        json!([{"sku": "pack", "quantity": 3}])
    );
    api.post(
        &order.order_path("/ship"),
        json!({"shipment_reference": "other"}),
    )
    .await
    .expect_problem(409, "invalid_state");
    refund(1, false).await.expect(200);
    assert_eq!(api.counters("shirt").await, [17, 11, 0, 6, 6]);
    refund(3, true).await.expect_problem(409, "invalid_state");

    assert_eq!(
        api.post(&path, json!({"restock": true})).await.expect(200)["status"],
        "refunded"
    );
    assert_eq!(
        (api.counters("shirt").await, api.counters("pack").await),
        ([17, 17, 0, 0, 0], [4, 4, 0, 0, 0])
    );
    let events = api.all("/v1/events?type=order.shipped").await;
    assert_eq!(events[0]["data"]["shipment"], shipped["shipment"]);
    api.assert_audit_is_clean().await;
}

/// Refunds each of 40 orders on both instances at once, and counts the refunds that were granted.
async fn granted_refunds(guards: Guards) -> usize {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    instances[0].create("gig", 40).await;
    let paths = rush(40, |_| async {
        instances[0].buy("gig", 1).await.order_path("/refunds")
    })
    .await;
    let refunds = rush(80, |n| {
        instances[n % 2].post(&paths[n / 2], json!({"restock": true}))
    });
    count_status(
        &deployment.while_stock_is_locked(&instances, refunds).await,
        200,
    )
}

#[tokio::test]
async fn a_unit_comes_back_once() {
    assert_eq!(granted_refunds(Guards::On).await, 40);
}

#[tokio::test]
async fn control_without_version_check_refunds_twice() {
    assert!(granted_refunds(Guards::NoVersionCheck).await > 40);
}

#[tokio::test]
async fn a_refund_of_shipped_units_must_say_whether_they_are_back() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 5).await;
    let order = api.buy("mug", 2).await.expect(201);
    api.post(&order.order_path("/ship"), json!({}))
        .await
        .expect(200);
    let refused = api.post(&order.order_path("/refunds"), json!({})).await;
    assert!(
        refused
            .expect_problem(422, "invalid_request")
            .text
            .contains("restock")
    );
    assert_eq!(api.counters("mug").await, [5, 3, 0, 2, 2]);
}
