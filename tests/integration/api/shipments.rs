//! Shipping in parts, and refunding an order that has partly shipped.

use serde_json::json;

use super::{assert_refused, create_all, items};
use crate::support::one_instance;

#[tokio::test]
async fn an_order_ships_in_parcels_and_a_repeat_ships_nothing() {
    let (_deployment, api) = one_instance().await;
    api.create("a", 2).await;
    api.create("b", 2).await;
    create_all(&api, [json!({"sku": "mug", "choose_from": ["a", "b"]})]).await;
    let order = api.buy("mug", 4).await.expect(201);
    let post = async |body| api.post(&order.order_path("/ship"), body).await;
    let ship = async |parcel, lines| {
        post(json!({"shipment_reference": parcel, "items": items(lines)})).await
    };

    let first = ship("1", &[("b", 1)]).await.expect(200);
    assert_eq!(first["status"], "confirmed");
    assert_eq!(
        [&first["items"][0]["shipped"], &first["items"][1]["shipped"]],
        [0, 1]
    );
    assert_eq!(ship("1", &[("b", 1)]).await.json, first.json);
    assert_refused(&ship("1", &[("a", 1)]).await, 409, "other items");
    assert_refused(
        &ship("2", &[("b", 2)]).await,
        409,
        "1 of b can still be shipped",
    );
    assert_refused(&ship("2", &[("cap", 1)]).await, 422, "the order has no cap");
    assert_refused(
        &post(json!({"items": items(&[("a", 1)])})).await,
        422,
        "shipment_reference",
    );
    api.assert_audit_is_clean().await;

    for _ in 0..2 {
        assert_eq!(
            ship("2", &[("mug", 1)]).await["shipment"]["items"],
            items(&[("a", 1)])
        );
    }
    let last = post(json!({})).await.expect(200);
    assert_eq!(last["status"], "shipped");
    assert_eq!(last["shipments"][2], last["shipment"]);
    assert_eq!(last["shipment"]["items"], items(&[("a", 1), ("b", 1)]));
    assert_eq!(api.counters("mug").await, [4, 0, 0, 4, 4]);
    assert_eq!(api.all("/v1/events?type=order.shipped").await.len(), 3);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_refund_takes_unshipped_units_first_and_can_restock_another_sku() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 10).await;
    api.create("quarantine", 0).await;
    create_all(&api, [json!({"sku": "any", "choose_from": ["mug"]})]).await;
    let order = api.buy("mug", 5).await;
    let parcel = json!({"shipment_reference": "p", "items": items(&[("mug", 3)])});
    api.post(&order.order_path("/ship"), parcel)
        .await
        .expect(200);
    let refund = async |body| api.post(&order.order_path("/refunds"), body).await;
    let mugs =
        |quantity, shipped| json!([{"sku": "mug", "quantity": quantity, "shipped": shipped}]);

    for (body, status, cause) in [
        (
            json!({"items": items(&[("mug", 3)])}),
            422,
            "restock: required",
        ),
        (
            json!({"items": mugs(1, 2), "restock": true}),
            422,
            "above the quantity",
        ),
        (
            json!({"items": mugs(4, 4), "restock": true}),
            409,
            "3 shipped of mug",
        ),
        (json!({"items": mugs(3, 0)}), 409, "2 unshipped of mug"),
        (json!({"restock_to": "lost"}), 422, "no SKU lost"),
        (json!({"restock_to": "any"}), 422, "any is a choice"),
        (
            json!({"restock_to": "quarantine", "restock": false}),
            422,
            "restock_to",
        ),
    ] {
        assert_refused(&refund(body).await, status, cause);
    }
    refund(json!({"items": items(&[("mug", 1)])}))
        .await
        .expect(200);
    assert_eq!(api.counters("mug").await, [10, 6, 0, 4, 3]);

    let back =
        refund(json!({"items": mugs(2, 2), "restock_to": "quarantine", "reason": "Chipped"}))
            .await
            .expect(200);
    assert_eq!(
        back["items"],
        json!([{"sku": "mug", "quantity": 5, "refunded": 3, "shipped": 3, "returned": 2}])
    );
    assert_eq!(back["refunds"][1]["items"], mugs(2, 2));
    assert_eq!(
        api.all("/v1/events?type=order.refunded").await[1]["data"]["refund"],
        back["refunds"][1]
    );
    assert_eq!(api.counters("mug").await, [8, 6, 0, 2, 1]);
    let arrival = &api.all("/v1/stock/quarantine/movements?").await[1];
    assert_eq!(
        json!([
            arrival["cause"],
            arrival["total"],
            arrival["reason"],
            arrival["client"],
            arrival["order_id"]
        ]),
        json!(["restocked", 2, "Chipped", "admin", order["id"]])
    );
    assert_eq!(
        refund(json!({"items": items(&[("mug", 1)])})).await["status"],
        "shipped"
    );
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_order_ships_and_is_refunded_by_the_items_that_placed_it() {
    let (_deployment, api) = one_instance().await;
    api.create("a", 2).await;
    create_all(&api, [json!({"sku": "any", "choose_from": ["a"]})]).await;
    let both = items(&[("any", 1), ("a", 1)]);
    let order = api.post("/v1/orders", json!({"items": both})).await;
    let parcel = json!({"shipment_reference": "p", "items": both});
    let shipped = api.post(&order.order_path("/ship"), parcel).await;
    assert_eq!(shipped.expect(200)["status"], "shipped");
    let refund = json!({"items": both, "restock": true});
    let refunded = api.post(&order.order_path("/refunds"), refund).await;
    assert_eq!(refunded.expect(200)["status"], "refunded");
}

#[tokio::test]
async fn restock_to_does_not_turn_shirts_into_mugs() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 5).await;
    api.create("shirt", 5).await;
    let cart = json!({"items": items(&[("mug", 1), ("shirt", 2)])});
    let path = api.post("/v1/orders", cart).await.order_path("/refunds");
    let refund = api.post(&path, json!({"restock_to": "mug"})).await;
    assert_refused(&refund, 422, "has mug and shirt");
    assert_eq!(api.counters("mug").await, [5, 4, 0, 1, 0]);
}
