//! Ordering from a choice.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use super::levels::until_checked;
use super::{assert_refused, create_all, edit, hold, items, set, taken};
use crate::support::{Api, Deployment, Guards, Reply, count_status, one_instance, rush};

async fn warehouses(api: &Api, totals: [i64; 3]) {
    for (sku, total) in ["a", "b", "c"].into_iter().zip(totals) {
        api.create(sku, total).await;
    }
    create_all(api, [json!({"sku": "mug", "choose_from": ["a", "b", "c"]})]).await;
}

async fn section(deployment: &Deployment, api: &Api, seats: usize) {
    let file: String = (0..seats).map(|n| format!("seat,{n},1\n")).collect();
    let import = api
        .request(Method::POST, "/v1/imports/stock")
        .header("content-type", "text/csv");
    Reply::to(import.body(format!("sku,location,total\n{file}")))
        .await
        .expect(200);
    until_checked(deployment).await;
}

#[tokio::test]
async fn two_choices_that_share_a_member_are_filled_in_either_order() {
    let (_deployment, api) = one_instance().await;
    warehouses(&api, [1, 1, 0]).await;
    create_all(&api, [json!({"sku": "near", "choose_from": ["a", "c"]})]).await;
    for (skus, expected) in [(["mug", "near"], "b:1 a:1"), (["near", "mug"], "a:1 b:1")] {
        let lines = skus.map(|sku| json!({"sku": sku, "quantity": 1}));
        let order = api.post("/v1/orders", json!({"items": lines, "hold_seconds": 60}));
        let order = order.await.expect(201);
        assert_eq!(taken(&order), expected);
        api.post(&order.order_path("/cancel"), json!({}))
            .await
            .expect(200);
    }
}

#[tokio::test]
async fn a_line_takes_the_first_member_that_can_fill_it_or_else_each_in_turn() {
    let (_deployment, api) = one_instance().await;
    warehouses(&api, [2, 5, 4]).await;
    let order = async |lines: Value| {
        let reply = api
            .post("/v1/orders", json!({"items": lines, "hold_seconds": 60}))
            .await;
        if reply.status == 201 {
            api.post(&reply.order_path("/cancel"), json!({}))
                .await
                .expect(200);
        }
        reply
    };
    let mug = |quantity: i64| json!({"sku": "mug", "quantity": quantity});
    for (lines, expected) in [
        (json!([mug(2)]), "a:2"),
        (json!([mug(3)]), "b:3"),
        (json!([mug(8)]), "a:2 b:5 c:1"),
        (json!([mug(2), mug(1)]), "a:2 b:1"),
        (json!([mug(2), {"sku": "a", "quantity": 1}]), "b:2 a:1"),
        (
            json!([{"sku": "mug", "quantity": 1, "prefer": ["c"]}]),
            "c:1",
        ),
        (
            json!([{"sku": "mug", "quantity": 7, "prefer": ["c"]}]),
            "c:4 a:2 b:1",
        ),
    ] {
        let reply = order(lines).await.expect(201);
        assert_eq!(taken(&reply), expected);
        assert_eq!(reply["items"][0]["chosen_for"], "mug");
    }
    let whole = order(json!([{"sku": "mug", "quantity": 6, "split": false}])).await;
    assert_eq!(
        whole.expect_problem(409, "insufficient_stock")["available"],
        5
    );
    let short = order(json!([mug(12), {"sku": "a", "quantity": 3}])).await;
    assert_eq!(
        short["items"],
        json!([
            {"sku": "a", "requested": 3, "available": 2, "held": 0},
            {"sku": "mug", "requested": 12, "available": 9, "held": 0}
        ])
    );
    assert_refused(
        &order(json!([{"sku": "mug", "quantity": 1, "prefer": ["x"]}])).await,
        422,
        "x is not a member",
    );
    assert_refused(
        &order(json!([{"sku": "a", "quantity": 1, "prefer": ["b"]}])).await,
        422,
        "a is not a choice",
    );

    set(&api, "a", json!({"paused": true})).await;
    assert_eq!(taken(&order(json!([mug(1)])).await), "b:1");
    set(&api, "b", json!({"sale_ends_at": "2020-01-01T00:00:00Z"})).await;
    set(&api, "c", json!({"archived": true})).await;
    assert_refused(
        &order(json!([mug(1)])).await,
        409,
        "no member of mug is on sale",
    );
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn the_rules_of_a_choice_its_members_and_their_pools_all_apply() {
    let (_deployment, api) = one_instance().await;
    let hall = items(&[("hall", 1)]);
    create_all(
        &api,
        [
            json!({"sku": "hall", "total": 8}),
            json!({"sku": "early", "total": 9, "draws_from": hall, "max_per_customer": 1}),
            json!({"sku": "late", "total": 9, "draws_from": hall}),
            json!({"sku": "gig", "choose_from": ["early", "late"], "max_per_order": 20}),
        ],
    )
    .await;
    let buy = async |customer, units| hold(&api, Some(customer), &[("gig", units)]).await;
    let first = buy("ann", 1).await;
    assert_eq!(
        [taken(&first), taken(&buy("ann", 1).await)],
        ["early:1", "late:1"]
    );
    assert_eq!(
        buy("bob", 7)
            .await
            .expect_problem(409, "insufficient_stock")["available"],
        6
    );
    buy("bob", 21).await.expect_problem(409, "limit_exceeded");

    set(&api, "gig", json!({"max_per_customer": 3})).await;
    assert_refused(
        &buy("ann", 2).await,
        409,
        "gig is limited to 3 per customer, and this one has 2",
    );
    api.post(&first.order_path("/cancel"), json!({}))
        .await
        .expect(200);
    buy("ann", 2).await.expect(201);
    set(&api, "gig", json!({"paused": true})).await;
    buy("bob", 1).await.expect_problem(409, "not_on_sale");
    api.buy("late", 1).await.expect(201);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_edit_keeps_its_seats_and_a_replay_names_the_first_ones() {
    let (deployment, api) = one_instance().await;
    section(&deployment, &api, 20).await;
    let body = json!({"items": items(&[("seat", 3)]), "hold_seconds": 600});
    let place = async || api.post_keyed("/v1/orders", "k", body.clone()).await;
    let cart = place().await.expect(201);
    assert_eq!(place().await.text, cart.text);
    api.buy("seat", 1).await.expect(201);
    for (lines, expected) in [
        (&[("seat", 4)][..], "seat@0:1 seat@1:1 seat@2:1 seat@4:1"),
        (&[("seat@0", 1), ("seat", 1)], "seat@0:1 seat@1:1"),
        (&[("seat@9", 1)], "seat@9:1"),
    ] {
        let edited = edit(&api, &cart, json!({"items": items(lines)})).await;
        assert_eq!(taken(&edited.expect(200)), expected);
        assert_eq!(place().await.text, cart.text);
    }
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_line_that_may_not_split_moves_as_a_whole_when_it_grows() {
    let (_deployment, api) = one_instance().await;
    warehouses(&api, [2, 5, 0]).await;
    let cart = hold(&api, None, &[("mug", 2)]).await;
    let body = json!({"items": [{"sku": "mug", "quantity": 3, "split": false}]});
    assert_eq!(taken(&edit(&api, &cart, body).await), "b:3");
    let more = json!({"items": items(&[("mug", 4)])});
    assert_eq!(taken(&edit(&api, &cart, more).await), "b:4");
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_large_choice_sees_what_others_did_to_a_member_and_rewrites_no_other() {
    let deployment = Deployment::new().await;
    let [api, other] = &deployment.start_two().await;
    section(&deployment, api, 50).await;
    let first = hold(api, None, &[("seat@0", 1)]).await.expect(201);
    let row = "SELECT xmin::text::bigint FROM stock WHERE sku = 'seat@49'";
    let before = deployment.count(row).await;
    assert_eq!(taken(&api.buy("seat", 1).await), "seat@1:1");
    other
        .post(&first.order_path("/cancel"), json!({}))
        .await
        .expect(200);
    assert_eq!(taken(&api.buy("seat", 1).await), "seat@0:1");
    assert_eq!(deployment.count(row).await, before);
}

/// 60 buyers of any three of 150 seats, on two instances: the orders, and their distinct seats.
/// Each instance sells one of `choices`, which have the same members.
async fn seat_rush(guards: Guards, choices: [&str; 2]) -> (usize, usize) {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    section(&deployment, &instances[0], 150).await;
    let members = &instances[0].get("/v1/stock/seat").await["choose_from"];
    create_all(
        &instances[1],
        [json!({"sku": "any", "choose_from": members})],
    )
    .await;
    until_checked(&deployment).await;
    let replies = rush(60, |n| instances[n % 2].buy(choices[n % 2], 3)).await;
    assert_eq!(
        count_status(&replies, 201) + count_status(&replies, 409),
        60
    );
    let orders = replies.iter().filter(|reply| reply.status == 201);
    let seats = orders.flat_map(|order| order["items"].as_array().unwrap());
    let seats = BTreeSet::from_iter(seats.map(|item| item["sku"].to_string()));
    (count_status(&replies, 201), seats.len())
}

#[tokio::test]
async fn each_buyer_of_any_three_seats_needs_one_attempt() {
    for choices in [["seat", "seat"], ["seat", "any"]] {
        assert_eq!(seat_rush(Guards::On, choices).await, (50, 150));
    }
}

#[tokio::test]
async fn control_without_version_check_sells_a_seat_twice() {
    let (orders, seats) = seat_rush(Guards::NoVersionCheck, ["seat", "any"]).await;
    assert!(seats < 3 * orders);
}

#[tokio::test]
async fn the_limit_of_a_choice_holds_across_instances_and_members() {
    let deployment = Deployment::new().await;
    let instances = deployment.start_two().await;
    section(&deployment, &instances[0], 40).await;
    set(&instances[0], "seat", json!({"max_per_customer": 4})).await;
    let replies = rush(30, |n| {
        let item = json!({"sku": "seat", "quantity": 1, "prefer": [format!("seat@{n}")]});
        instances[n % 2].post("/v1/orders", json!({"items": [item], "customer": "ann"}))
    });
    assert_eq!(count_status(&replies.await, 201), 4);
    instances[0].assert_audit_is_clean().await;
}
