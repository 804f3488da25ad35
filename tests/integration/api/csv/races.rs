//! Imports beside other writers of the same rows.

use std::cell::Cell;

use futures_util::future::join_all;
use serde_json::json;

use super::{counts, import};
use crate::servers::eventually;
use crate::support::{Deployment, Guards, one_instance};

async fn until_the_import_waits(deployment: &Deployment) {
    let waiting = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock'";
    eventually("the import waits", async || {
        deployment.count(waiting).await > 0
    })
    .await;
}

#[tokio::test]
async fn imports_get_through_a_rush_on_their_own_rows() {
    let deployment = Deployment::new().await;
    let instances = deployment.start_two().await;
    let file = |units: i64| {
        let rows = (0..6).map(|n| format!("item-{n},{units}\n"));
        String::from("sku,on_hand\n") + &String::from_iter(rows)
    };
    import(&instances[0], &file(1_000_000)).await.expect(200);
    let (is_over, orders) = (Cell::new(false), Cell::new(0));
    let buyer = async |n: usize| {
        let line = |n: usize| json!({"sku": format!("item-{}", n % 6), "quantity": 1});
        while !is_over.get() {
            let order = json!({"items": [line(n + 3), line(n / 2)]});
            instances[n % 2].post("/v1/orders", order).await.expect(201);
            orders.set(orders.get() + 1);
        }
    };
    let importer = async {
        for round in 1..=10 {
            let before = orders.get();
            eventually("the sale goes on", async || orders.get() > before + 24).await;
            let report = import(&instances[0], &file(1_000_000 + round)).await;
            assert_eq!(counts(&report), [0, 6, 0]);
        }
        is_over.set(true);
    };
    tokio::join!(join_all((0..24).map(buyer)), importer);
    let sold = deployment.count("SELECT sum(sold)::bigint FROM stock WHERE total = 1000010");
    assert_eq!(sold.await, 2 * orders.get());
    instances[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_import_that_loses_a_deadlock_starts_again() {
    let (deployment, api) = one_instance().await;
    import(&api, "sku,total\na,1\nb,1").await.expect(200);
    let mut other = deployment.db.begin().await.unwrap();
    let lock = |sku| sqlx::query("SELECT FROM stock WHERE sku = $1 FOR UPDATE").bind(sku);
    // So that Postgres ends the import, and not this transaction.
    let patient = sqlx::query("SET LOCAL deadlock_timeout = '1min'");
    patient.execute(&mut *other).await.unwrap();
    lock("b").execute(&mut *other).await.unwrap();
    let closes_the_cycle = async {
        until_the_import_waits(&deployment).await;
        lock("a").execute(&mut *other).await.unwrap();
        other.rollback().await.unwrap();
    };
    let (report, ()) = tokio::join!(import(&api, "sku,total\na,2\nb,2"), closes_the_cycle);
    assert_eq!(counts(&report), [0, 2, 0]);
    api.assert_audit_is_clean().await;
}

/// The total after a file counts 5, if 9 are counted after its first pass.
async fn count_between_the_passes(guards: Guards) -> i64 {
    let deployment = Deployment::with(guards).await;
    let api = deployment.start().await;
    import(&api, "sku,on_hand\npen,5").await.expect(200);
    let mut other = deployment.db.begin().await.unwrap();
    let catalogue = stocklock::store::load::lock_catalogue(&mut other);
    catalogue.await.unwrap();
    let counts_first = async {
        until_the_import_waits(&deployment).await;
        let count = api.post("/v1/stock/pen/adjustments", json!({"counted": 9}));
        count.await.expect(200);
        other.rollback().await.unwrap();
    };
    // The first pass finds the row unchanged.
    let (report, ()) = tokio::join!(import(&api, "sku,on_hand\npen,5"), counts_first);
    let total = api.counters("pen").await[0];
    assert_eq!(counts(&report)[1] == 1, total == 5);
    total
}

/// The same, if the other count commits during the first pass.
async fn count_during_the_first_pass(guards: Guards) -> i64 {
    let deployment = Deployment::with(guards).await;
    let api = deployment.start().await;
    import(&api, "sku,on_hand\npen,5").await.expect(200);
    // Stops the import after it has read the stock row, and stands in for another count.
    let count = "BEGIN; LOCK TABLE stock_counts; UPDATE stock SET total = 9, version = version + 1;
                 UPDATE stock_counts SET version = version + 1";
    let other = deployment.db.begin_with(count).await.unwrap();
    let counts_first = async {
        until_the_import_waits(&deployment).await;
        other.commit().await.unwrap();
    };
    let (report, ()) = tokio::join!(import(&api, "sku,on_hand\npen,5"), counts_first);
    let total = api.counters("pen").await[0];
    assert_eq!(counts(&report)[1] == 1, total == 5);
    total
}

#[tokio::test]
async fn an_import_does_not_miss_another_count() {
    assert_eq!(count_between_the_passes(Guards::On).await, 5);
    assert_eq!(count_during_the_first_pass(Guards::On).await, 5);
}

#[tokio::test]
async fn control_without_version_check_an_import_misses_another_count() {
    assert_eq!(count_between_the_passes(Guards::NoVersionCheck).await, 9);
    assert_eq!(count_during_the_first_pass(Guards::NoVersionCheck).await, 9);
}

#[tokio::test]
async fn a_count_does_not_lift_a_pause_that_a_file_asked_for() {
    let (_deployment, api) = one_instance().await;
    api.create("pen", 10).await;
    api.buy("pen", 5).await.expect(201);
    let count = |units| api.post("/v1/stock/pen/adjustments", json!({"counted": units}));
    count(3).await.expect_problem(409, "below_committed");
    import(&api, "sku,paused\npen,true").await.expect(200);
    assert_eq!(count(10).await.expect(200)["paused"], true);
}
