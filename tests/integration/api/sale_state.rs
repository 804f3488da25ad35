//! `sale_state`, `archived`, and finding SKUs by them.

use serde_json::json;

use super::{create_all, hold, items, set};
use crate::support::{Api, one_instance};

async fn listed(api: &Api, query: &str) -> Vec<String> {
    let stocks = api.all(&format!("/v1/stock?limit=1&{query}")).await;
    stocks
        .iter()
        .map(|it| it["sku"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn the_state_names_the_pool_that_causes_it() {
    let (_deployment, api) = one_instance().await;
    create_all(
        &api,
        [
            json!({"sku": "hall", "total": 9}),
            json!({"sku": "other", "total": 9}),
            json!({"sku": "pair", "total": 9, "draws_from": items(&[("hall", 2)])}),
            json!({"sku": "tier", "choose_from": ["pair"]}),
        ],
    )
    .await;
    for (patch, state) in [
        (json!({"total": 1}), "sold_out"),
        (
            json!({"sale_starts_at": "2999-01-01T00:00:00Z"}),
            "not_started",
        ),
        (
            json!({"sale_starts_at": null, "sale_ends_at": "2020-01-01T00:00:00Z"}),
            "ended",
        ),
        (json!({"paused": true}), "paused"),
        (json!({"archived": true}), "archived"),
    ] {
        set(&api, "hall", patch).await;
        for sku in ["pair", "tier"] {
            let stock = api.get(&format!("/v1/stock/{sku}")).await;
            assert_eq!(
                [&stock["sale_state"], &stock["blocked_by"]],
                [state, "hall"]
            );
        }
        let expected = &["hall", "pair", "tier"][usize::from(state == "sold_out")..];
        assert_eq!(listed(&api, &format!("sale_state={state}")).await, expected);
    }
    assert_eq!(listed(&api, "sale_state=open").await, ["other"]);
    assert_eq!(api.get("/v1/stock/hall").await["blocked_by"], json!(null));
    let export = api.get("/v1/exports/stock?sale_state=open").await.text;
    assert!(export.contains("other") && !export.contains("pair"));
    api.get("/v1/stock?sale_state=busy")
        .await
        .expect_problem(422, "invalid_request");
}

#[tokio::test]
async fn an_archived_sku_refuses_orders_and_payments_but_ships_and_refunds() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 9).await;
    let (sold, cart) = (
        api.buy("gig", 1).await,
        hold(&api, None, &[("gig", 1)]).await,
    );
    set(&api, "gig", json!({"archived": true})).await;
    let pay = async |payment| {
        api.post(
            &cart.order_path("/confirm"),
            json!({"payment_reference": payment}),
        )
        .await
    };

    api.buy("gig", 1).await.expect_problem(409, "not_on_sale");
    pay("first").await.expect_problem(409, "not_on_sale");
    api.post(&sold.order_path("/ship"), json!({}))
        .await
        .expect(200);
    api.post(&sold.order_path("/refunds"), json!({"restock": true}))
        .await
        .expect(200);
    assert_eq!(
        [
            listed(&api, "").await.len(),
            listed(&api, "archived=true").await.len()
        ],
        [0, 1]
    );
    assert!(!api.get("/v1/exports/stock").await.text.contains("gig"));
    assert!(
        api.get("/v1/exports/stock?archived=true")
            .await
            .text
            .contains("gig")
    );
    api.assert_audit_is_clean().await;

    // The first payment may have been given back by now.
    set(&api, "gig", json!({"archived": false})).await;
    pay("first").await.expect_problem(409, "not_on_sale");
    pay("second").await.expect(200);
    assert_eq!(
        api.all("/v1/events?type=order.confirm_refused").await.len(),
        1
    );
}

#[tokio::test]
async fn a_search_puts_the_exact_sku_first() {
    let (_deployment, api) = one_instance().await;
    let named = |sku| json!({"sku": sku, "total": 1, "name": "Tour item"});
    create_all(&api, ["a", "b", "tour", "z"].map(named)).await;
    for search in ["tour", "Tour"] {
        assert_eq!(
            listed(&api, &format!("search={search}")).await,
            ["tour", "a", "b", "z"]
        );
    }
    assert_eq!(listed(&api, "search=item").await, ["a", "b", "tour", "z"]);
}
