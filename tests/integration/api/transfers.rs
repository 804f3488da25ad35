use serde_json::json;

use super::{assert_refused, create_all};
use crate::support::{Deployment, count_status, one_instance, rush};

#[tokio::test]
async fn a_transfer_moves_available_units_once() {
    let (_deployment, api) = one_instance().await;
    api.create("a", 5).await;
    api.create("b", 0).await;
    api.create("full", 1_000_000_000_000_000).await;
    create_all(&api, [json!({"sku": "any", "choose_from": ["a", "b"]})]).await;
    api.buy("a", 2).await.expect(201);
    for (from, to, quantity, status, cause) in [
        ("a", "a", 1, 422, "itself"),
        ("a", "lost", 1, 422, "no SKU lost"),
        ("any", "b", 1, 422, "from: any is a choice"),
        ("a", "full", 1, 422, "would be above"),
        ("a", "b", 0, 422, "quantity"),
        (
            "a",
            "b",
            4,
            409,
            "a has 3 available and the transfer needs 4",
        ),
    ] {
        let body = json!({"from": from, "to": to, "quantity": quantity});
        assert_refused(&api.post("/v1/transfers", body).await, status, cause);
    }
    let body = json!({"from": "a", "to": "b", "quantity": 3, "reason": "Van 4"});
    let done = api
        .post_keyed("/v1/transfers", "k", body.clone())
        .await
        .expect(200);
    assert_eq!([&done["from"]["total"], &done["to"]["total"]], [2, 3]);
    assert_eq!(
        api.post_keyed("/v1/transfers", "k", body).await.text,
        done.text
    );
    let moved = api.all("/v1/stock/b/movements?").await.pop().unwrap();
    assert_eq!(
        [&moved["cause"], &moved["other_sku"], &moved["reason"]],
        ["transferred", "a", "Van 4"]
    );
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn transfers_and_orders_on_two_instances_share_the_units() {
    let deployment = Deployment::new().await;
    let [api, other] = &deployment.start_two().await;
    api.create("a", 30).await;
    api.create("b", 0).await;
    let transfer = json!({"from": "a", "to": "b", "quantity": 1});
    let (moved, bought) = tokio::join!(
        rush(30, |_| api.post("/v1/transfers", transfer.clone())),
        rush(30, |_| other.buy("a", 1))
    );
    assert_eq!(count_status(&moved, 200) + count_status(&bought, 201), 30);
    assert_eq!(api.counters("b").await[0], count_status(&moved, 200) as i64);
    api.assert_audit_is_clean().await;
}
