//! Counting the shelf.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use stocklock::domain::{Command, Request, Sku, WorkingSet, decide, parse};
use stocklock::store::{Write, load};

use crate::support::{Api, Deployment, Guards, Reply, one_instance};

async fn adjust(api: &Api, body: Value) -> Reply {
    api.post("/v1/stock/mug/adjustments", body).await
}

async fn count(api: &Api, units: i64, at: DateTime<Utc>) -> Reply {
    adjust(api, json!({"counted": units, "counted_at": at})).await
}

async fn ship(api: &Api, quantity: i64) -> Reply {
    let order = api.buy("mug", quantity).await.expect(201);
    api.post(&order.order_path("/ship"), json!({}))
        .await
        .expect(200)
}

#[tokio::test]
async fn a_write_off_after_the_count_makes_no_phantom_stock() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 10).await;
    let order = ship(&api, 4).await;
    let at = Utc::now();
    let refund = json!({"items": [{"sku": "mug", "quantity": 2}], "restock": false});
    api.post(&order.order_path("/refunds"), refund)
        .await
        .expect(200);
    let counted = count(&api, 6, at).await.expect(200);
    assert_eq!([&counted["available"], &counted["on_hand"]], [6, 6]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_late_count_keeps_what_moved_since_but_not_what_was_counted() {
    let (_deployment, api) = one_instance().await;
    let before_creation = Utc::now();
    api.create("mug", 2).await;
    // The first total is no delivery.
    assert_eq!(count(&api, 2, before_creation).await["on_hand"], 2);
    let at = Utc::now();
    adjust(&api, json!({"delta": -1})).await.expect(200);
    assert_eq!(count(&api, 2, at).await["on_hand"], 1);
    adjust(&api, json!({"delta": 10})).await.expect(200);
    ship(&api, 3).await;
    // A corrected figure for the same time, sent twice.
    for _ in 0..2 {
        assert_eq!(count(&api, 5, at).await["on_hand"], 5 - 1 + 10 - 3);
    }
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_count_needs_its_time_once_the_sku_has_ever_shipped() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 10).await;
    assert_eq!(adjust(&api, json!({"counted": 9})).await["total"], 9);
    let order = ship(&api, 1).await;
    api.post(&order.order_path("/refunds"), json!({"restock": true}))
        .await
        .expect(200);
    for body in [
        json!({"counted": 8}),
        json!({"counted": 8, "shipped_at_count": 0}),
        json!({"counted": 8, "counted_at": "today"}),
        json!({"counted": 8, "counted_at": Utc::now() + TimeDelta::hours(1)}),
        json!({"delta": 8, "counted_at": "now"}),
    ] {
        let refused = adjust(&api, body)
            .await
            .expect_problem(422, "invalid_request");
        assert!(refused.text.contains("counted_at"), "{}", refused.text);
    }
    let now = json!({"counted": 8, "counted_at": "now"});
    assert_eq!(adjust(&api, now).await["on_hand"], 8);
}

#[tokio::test]
async fn a_count_that_changes_nothing_leaves_no_trace_but_outdates_older_ones() {
    let deployment = Deployment::new().await;
    let [first, second] = &deployment.start_two().await;
    first.create("mug", 10).await;
    let (older, newer) = (Utc::now() - TimeDelta::seconds(1), Utc::now());
    assert_eq!(count(first, 10, newer).await.expect(200)["version"], 1);
    count(second, 50, older)
        .await
        .expect_problem(409, "stale_count");
    assert_eq!(first.all("/v1/stock/mug/movements?").await.len(), 1);
    assert_eq!(first.all("/v1/events?").await.len(), 1);
}

#[tokio::test]
async fn a_count_lifts_the_pause_of_a_short_count_and_no_other() {
    let (_deployment, api) = one_instance().await;
    api.create("mug", 20).await;
    api.buy("mug", 10).await.expect(201);
    let pause = async || {
        api.patch("/v1/stock/mug", json!({"paused": true}))
            .await
            .expect(200)
    };
    let short = async || {
        let refused = count(&api, 7, Utc::now()).await;
        assert_eq!(
            refused.expect_problem(409, "below_committed")["shortfall"],
            3
        );
        api.buy("mug", 1).await.expect_problem(409, "not_on_sale");
    };
    let stays_paused = async || count(&api, 15, Utc::now()).await.expect(200)["paused"] == true;

    let earlier = Utc::now();
    short().await;
    count(&api, 15, earlier)
        .await
        .expect_problem(409, "stale_count");
    assert!(!stays_paused().await);
    // An operator pauses too: after the short count, and then before one.
    short().await;
    pause().await;
    assert!(stays_paused().await);
    short().await;
    assert!(stays_paused().await);
    api.assert_audit_is_clean().await;
}

/// Two writers read the same rows. The one with the newer count, which changes nothing and so
/// leaves the stock row alone, writes first. Tells whether the older count is then written.
async fn older_count_is_written(guards: Guards) -> bool {
    let deployment = Deployment::with(guards).await;
    deployment.start().await.create("mug", 10).await;
    let db = &mut *deployment.db.acquire().await.unwrap();
    let skus = [Sku::new("mug").unwrap()];
    let mut writes = Vec::new();
    for (units, at) in [(10, "2020-01-02T00:00:00Z"), (50, "2020-01-01T00:00:00Z")] {
        let body = json!({"counted": units, "counted_at": at}).to_string();
        let command = Command::Adjust(skus[0].clone(), parse(body.as_bytes()).unwrap());
        let requests = [Request::from(command)];
        let mut rows = WorkingSet {
            now: load::clock(db).await.unwrap(),
            ..WorkingSet::default()
        };
        load::stocks_and_pools(db, &mut rows.stocks, &skus, load::Rows::Read)
            .await
            .unwrap();
        load::related_rows(db, &mut rows, requests.iter())
            .await
            .unwrap();
        let changes = decide(&mut rows, requests.iter()).unwrap().changes;
        let changed = changes.stocks.keys().map(|sku| &rows.stocks[sku]);
        writes.push(Write::new(&rows, &changes, changed).unwrap());
    }
    assert!(writes.remove(0).run(db).await.unwrap());
    writes.remove(0).run(db).await.unwrap()
}

#[tokio::test]
async fn an_older_count_cannot_slip_past_a_newer_one() {
    assert!(!older_count_is_written(Guards::On).await);
}

#[tokio::test]
async fn control_without_version_check_applies_the_older_count() {
    assert!(older_count_is_written(Guards::NoVersionCheck).await);
}
