//! Files that count the shelf.

use serde_json::json;

use super::{counts, import, import_with, rows_of};
use crate::support::{Api, Deployment, one_instance};

async fn ship(api: &Api, sku: &str, quantity: i64) {
    let order = api.buy(sku, quantity).await.expect(201);
    api.post(&order.order_path("/ship"), json!({}))
        .await
        .expect(200);
}

async fn now(deployment: &Deployment) -> String {
    let query = sqlx::query_scalar("SELECT clock_timestamp()");
    let time: chrono::DateTime<chrono::Utc> = query.fetch_one(&deployment.db).await.unwrap();
    time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

#[tokio::test]
async fn a_count_needs_its_time_once_units_have_shipped() {
    let (deployment, api) = one_instance().await;
    api.create("pen", 100).await;
    ship(&api, "pen", 30).await;
    let refusal = import(&api, "sku,on_hand\nink,1\npen,70").await.expect(422);
    assert_eq!(refusal["errors"][0]["column"], "counted_at");
    let report = import_with(&api, "counted_at=now", "sku,on_hand\nink,1\npen,70").await;
    assert_eq!(counts(&report), [1, 0, 1]);
    assert_eq!(api.counters("pen").await, [100, 70, 0, 30, 30]);

    let (early, late) = (now(&deployment).await, now(&deployment).await);
    ship(&api, "pen", 5).await;
    let (query, file) = (format!("counted_at={late}"), "sku,on_hand\npen,68");
    assert_eq!(counts(&import_with(&api, &query, file).await), [0, 1, 0]);
    assert_eq!(counts(&import_with(&api, &query, file).await), [0, 0, 1]);
    assert_eq!(api.counters("pen").await, [98, 63, 0, 35, 35]);

    let old = format!("sku,on_hand,Counted at\npen,90,{early}\nink,2,");
    let refusal = import_with(&api, "counted_at=now", &old).await;
    refusal.expect_problem(409, "stale_count");
    let report = import_with(&api, "counted_at=now&skip_bad_rows=true", &old).await;
    assert_eq!(counts(&report), [0, 1, 0]);
    assert_eq!(report["skipped"][0]["code"], "stale_count");

    // A count that changed nothing still outdates the earlier ones.
    let before = format!("counted_at={}", now(&deployment).await);
    assert_eq!(counts(&import(&api, "sku,on_hand\nink,2").await), [0, 0, 1]);
    let refusal = import_with(&api, &before, "sku,on_hand\nink,9").await;
    refusal.expect_problem(409, "stale_count");
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_short_count_pauses_its_sku_and_stops_no_other_row() {
    let (_deployment, api) = one_instance().await;
    import(&api, "sku,qty\npen,10\nink,10\ncap,10")
        .await
        .expect(200);
    api.buy("pen", 6).await.expect(201);
    let report = import(&api, "sku,qty\npen,4\nink,8\ncap,").await;
    assert_eq!(counts(&report), [0, 2, 0]);
    assert_eq!(
        (rows_of(&report["short"]), rows_of(&report["skipped"])),
        (vec![2], vec![4])
    );
    assert_eq!(report["short"][0]["shortfall"], 2);
    api.buy("pen", 1).await.expect_problem(409, "not_on_sale");
    assert_eq!(
        [api.counters("ink").await[0], api.counters("cap").await[0]],
        [8, 10]
    );

    import(&api, "sku,qty\npen,7").await.expect(200);
    api.buy("pen", 1).await.expect(201);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn only_the_counts_that_differ_write_movements_and_events() {
    const ROWS: i64 = 5_000;
    let (deployment, api) = one_instance().await;
    let file = |extra: fn(i64) -> bool| {
        let rows = (0..ROWS).map(|n| format!("item-{n},{}\n", 50 + i64::from(extra(n))));
        String::from("sku,Qty\n") + &String::from_iter(rows)
    };
    assert_eq!(counts(&import(&api, &file(|_| false)).await), [ROWS, 0, 0]);
    let query = format!("counted_at={}", now(&deployment).await);
    let report = import_with(&api, &query, &file(|n| n % 100 == 0)).await;
    assert_eq!(counts(&report), [0, ROWS / 100, ROWS - ROWS / 100]);
    for written in [
        "SELECT sum(json_array_length(movements)) FROM ledger",
        "SELECT sum(event_count) FROM outbox",
    ] {
        assert_eq!(
            deployment.count(written).await,
            ROWS + ROWS / 100,
            "{written}"
        );
    }
    let rewritten =
        "SELECT count(*) FROM stock WHERE NOT xmin = (SELECT xmin FROM stock WHERE sku = 'item-1')";
    assert_eq!(deployment.count(rewritten).await, ROWS / 100);
    api.assert_audit_is_clean().await;
}
