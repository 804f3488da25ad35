//! The order filters and the sales report, with and without the summaries behind them.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use stocklock::reports::rollup::roll_up;
use stocklock::store::orders::times;
use stocklock::store::{Database, Pool};

use crate::servers::eventually;
use crate::support::{
    Api, CHECKOUT_KEY, Deployment, Instance, READ_KEY, Reply, one_instance, order_of, rush,
};

async fn pool(deployment: &Deployment) -> Pool {
    let database = Database::open_existing(&deployment.database_url).await;
    database.unwrap().events
}

async fn roll_up_all(deployment: &Deployment) {
    let pool = pool(deployment).await;
    eventually("all is rolled up", async || {
        roll_up(&pool, 1).await.unwrap()
    })
    .await;
    if let Some(full) = times::full_blocks(&pool).await.unwrap() {
        let are_complete = async || times::are_complete(&pool, &full).await.unwrap();
        eventually("the blocks are complete", are_complete).await;
        for block in full.blocks.clone() {
            times::summarise(&pool, block).await.unwrap();
        }
    }
}

fn time(value: &Value) -> DateTime<Utc> {
    value.as_str().unwrap().parse().unwrap()
}

fn text(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// Every kind of movement, in commits of one order and of several. `gig` draws from `hall`.
async fn trade(deployment: &Deployment, api: &Api, round: usize) {
    let order = |n: usize| {
        let skus = [&["gig"][..], &["shirt"], &["gig", "shirt"]][n % 3];
        let items = Vec::from_iter(skus.iter().map(|sku| json!({"sku": sku, "quantity": 2})));
        json!({
            "idempotency_key": format!("{round}-{n}"), "items": items, "customer": format!("c{}", n % 2),
            "reference": format!("{round}-{n}"), "hold_seconds": (n < 5).then_some(600)
        })
    };
    let orders = Vec::from_iter((0..9).map(order));
    let batch = api.post("/v1/orders/batch", json!({"orders": orders}));
    batch.await.expect(200);
    let act = async |n: usize, action: &str, body: Value| {
        let found = api.get(&format!("/v1/orders?reference={round}-{n}")).await;
        let id = found["data"][0]["id"].as_str().unwrap();
        let reply = api.post(&format!("/v1/orders/{id}/{action}"), body).await;
        assert!(reply.status < 300, "{}", reply.text);
    };
    api.buy("gig", 1).await.expect(201);
    api.buy("gig", 1_000_000).await.expect(409);
    act(0, "confirm", json!({"payment_reference": "pay"})).await;
    act(1, "cancel", json!({})).await;
    deployment
        .sql(&format!(
            "UPDATE receipts SET expires_at = created_at, version = version + 1
             WHERE reference IN ('{round}-2', '{round}-3')"
        ))
        .await;
    let held = "SELECT count(*) FROM orders WHERE status = 'held' AND expires_at < now()";
    eventually("they expire", async || deployment.count(held).await == 0).await;
    let late = json!({"payment_reference": format!("late{round}")});
    act(2, "confirm", late).await;
    act(5, "ship", json!({})).await;
    act(6, "refunds", json!({})).await;
    act(8, "refunds", order_of("shirt", 1)).await;
    api.buy("shirt", 3).await.expect(201);
}

/// Three rounds of [`trade`], each 13 hours and a block of `seq` before the next.
async fn history() -> (Deployment, Instance) {
    let (deployment, mut api) = one_instance().await;
    api.create("hall", 1000).await;
    api.create("shirt", 1000).await;
    let gig = json!({"sku": "gig", "total": 1000, "draws_from": [{"sku": "hall", "quantity": 2}]});
    api.post("/v1/stock", gig).await.expect(201);
    for round in 0..3 {
        trade(&deployment, &api, round).await;
        drop(api);
        deployment.disconnect_instances().await;
        deployment
            .sql(
                "TRUNCATE rollup_versions, sales, edited_orders, order_times;
                 UPDATE ledger SET at = at - interval '13 hours';
                 UPDATE receipts SET created_at = created_at - interval '13 hours';
                 SELECT setval('receipts_seq_seq', nextval('receipts_seq_seq') + 8180)",
            )
            .await;
        api = deployment.start().await;
    }
    (deployment, api)
}

fn has_item(order: &Value, sku: &str) -> bool {
    let items = order["items"].as_array().unwrap();
    items
        .iter()
        .any(|item| item["sku"] == sku || item["chosen_for"] == sku)
}

/// Both ways, and with pages that end inside commits.
async fn assert_lists(api: &Api, query: &str, expected: impl Iterator<Item = &Value>) {
    let mut expected = Vec::from_iter(expected.map(|order| order["id"].clone()));
    for sort in ["limit=4", "limit=7&sort=newest"] {
        let found = api.all(&format!("/v1/orders?{query}{sort}")).await;
        let found = Vec::from_iter(found.iter().map(|order| order["id"].clone()));
        assert_eq!(found, expected, "{query}{sort}");
        expected.reverse();
    }
}

async fn assert_filters_match_the_whole_list(api: &Api) {
    type Test<'a> = (String, Box<dyn Fn(&Value) -> bool + 'a>);
    let all = api.all("/v1/orders?limit=1000").await;
    let any = || -> Test { (String::new(), Box::new(|_| true)) };
    let sku = |sku, item| -> Test { (format!("sku={sku}&"), Box::new(move |o| has_item(o, item))) };
    let is = |field: &'static str, value: &'static str| -> Test {
        let query = format!("{field}={value}&");
        (query, Box::new(move |order| order[field] == value))
    };
    let between = |after: Option<usize>, before: Option<usize>| -> Test {
        let [after, before] = [after, before].map(|n| n.map(|n| time(&all[n]["created_at"])));
        let part = |name, at: Option<_>| at.map(|at| format!("created_{name}={}&", text(at)));
        let query = part("after", after)
            .into_iter()
            .chain(part("before", before));
        let test = move |order: &Value| {
            let at = time(&order["created_at"]);
            after.is_none_or(|after| at > after) && before.is_none_or(|before| at < before)
        };
        (query.collect(), Box::new(test))
    };
    let last = all.len() - 1;
    let times = [
        any(),
        between(Some(20), None),
        between(None, Some(21)),
        between(Some(9), Some(last)),
    ];
    let others = [
        any(),
        is("status", "confirmed"),
        is("customer", "c1"),
        is("payment_reference", "pay"),
    ];
    for sku in [any(), sku("shirt", "shirt"), sku("hall", "gig")] {
        for (time, other) in times
            .iter()
            .flat_map(|t| others.iter().map(move |o| (t, o)))
        {
            let query = format!("{}{}{}", sku.0, time.0, other.0);
            let expected = all.iter().filter(|o| sku.1(o) && time.1(o) && other.1(o));
            assert_lists(api, &query, expected).await;
        }
    }
}

/// The report that the public movements of `skus` come to, for periods of `length`.
async fn report_from_movements(api: &Api, skus: &[&str], length: TimeDelta) -> Vec<Value> {
    let mut sums = BTreeMap::<_, [i64; 3]>::new();
    for sku in skus {
        let path = format!("/v1/stock/{sku}/movements?limit=1000");
        for movement in api.all(&path).await {
            let period = chrono::DurationRound::duration_trunc(time(&movement["at"]), length);
            let sum = sums.entry((period.unwrap(), sku)).or_default();
            let change = |counter: &str| movement["change"][counter].as_i64().unwrap();
            match movement["cause"].as_str().unwrap() {
                "refunded" => sum[1] -= change("sold"),
                "expired" => sum[2] -= change("held"),
                _ => sum[0] += change("sold"),
            }
        }
    }
    let rows = sums.into_iter().filter(|(_, sum)| *sum != [0; 3]);
    rows.map(|((period, sku), [sold, refunded, expired])| {
        json!({"sku": sku, "period": text(period), "sold": sold, "refunded": refunded, "expired": expired})
    })
    .collect()
}

async fn report(api: &Api, query: &str) -> Vec<Value> {
    let reply = api.get(&format!("/v1/reports/sales?{query}")).await;
    reply.expect(200)["data"].as_array().unwrap().clone()
}

async fn assert_reports_match_the_movements(api: &Api) {
    let skus = ["gig", "hall", "shirt"];
    for (by, minutes) in [("minute", 1), ("hour", 60), ("day", 1440)] {
        let expected = report_from_movements(api, &skus, TimeDelta::minutes(minutes)).await;
        assert_eq!(report(api, &format!("by={by}")).await, expected);
    }
    let mut expected = report_from_movements(api, &["gig", "shirt"], TimeDelta::minutes(1)).await;
    let [from, to] = [2, expected.len() - 1].map(|n| time(&expected[n]["period"]));
    expected.retain(|row| (from..to).contains(&time(&row["period"])));
    let [from, to] = [from + TimeDelta::seconds(59), to].map(text);
    let query = format!("sku=shirt&sku=gig&sku=gig&sku=none&by=minute&from={from}&to={to}");
    assert_eq!(report(api, &query).await, expected);
}

#[tokio::test]
async fn lists_and_reports_are_the_same_before_and_after_the_rollup() {
    let (deployment, api) = history().await;
    trade(&deployment, &api, 3).await;
    for _ in 0..2 {
        assert_filters_match_the_whole_list(&api).await;
        assert_reports_match_the_movements(&api).await;
        roll_up_all(&deployment).await;
    }
    assert!(deployment.count("SELECT count(*) FROM order_times").await >= 3);
    let shirts = report(&api, "sku=shirt").await;
    let sum = |name: &str| -> i64 { shirts.iter().map(|row| row[name].as_i64().unwrap()).sum() };
    assert_eq!(["sold", "refunded", "expired"].map(sum), [44, 4, 8]);
}

#[tokio::test]
async fn rollups_that_race_each_other_and_a_sale_count_each_unit_once() {
    let (deployment, api) = one_instance().await;
    let skus = ["a", "b", "c"];
    for sku in skus {
        api.create(sku, 1000).await;
    }
    let pool = pool(&deployment).await;
    let sold = async || -> i64 {
        let rows = report(&api, "").await;
        rows.iter().map(|row| row["sold"].as_i64().unwrap()).sum()
    };
    for round in 1..=10 {
        let orders = rush(30, |n| api.buy(skus[n % 3], 1));
        let rollups = rush(4, |_| roll_up(&pool, 1));
        let (_, _, meanwhile) = tokio::join!(orders, rollups, sold());
        assert!(((round - 1) * 30..=round * 30).contains(&meanwhile));
        assert_eq!(sold().await, round * 30);
    }
    roll_up_all(&deployment).await;
    let stored = "SELECT sum(sold)::bigint FROM sales";
    assert_eq!(deployment.count(stored).await, 300);
}

#[tokio::test]
async fn a_block_of_orders_is_not_summarised_while_one_may_still_commit() {
    let deployment = Deployment::new().await;
    let database = Database::open(&deployment.database_url, 2).await.unwrap();
    let pool = &database.reads;
    let mut writer = deployment.db.begin().await.unwrap();
    let draw = "SELECT pg_current_xact_id(), setval('receipts_seq_seq', 9000)";
    sqlx::raw_sql(draw).execute(&mut *writer).await.unwrap();
    let full = times::full_blocks(pool).await.unwrap().unwrap();
    assert_eq!(full.blocks, 0..1);
    assert!(!times::are_complete(pool, &full).await.unwrap());
    writer.commit().await.unwrap();
    let are_complete = async || times::are_complete(pool, &full).await.unwrap();
    eventually("the block is complete", are_complete).await;
}

#[tokio::test]
async fn the_report_has_local_days_choices_and_a_safe_csv() {
    let (deployment, api) = one_instance().await;
    for sku in ["=1+1", "b"] {
        api.create(sku, 10).await;
        api.buy(sku, 2).await.expect(201);
    }
    let choice = json!({"sku": "any", "choose_from": ["=1+1", "b"]});
    api.post("/v1/stock", choice).await.expect(201);
    drop(api);
    deployment.disconnect_instances().await;
    let backdate = "TRUNCATE rollup_versions, sales; UPDATE ledger SET at = '2020-06-01 22:30Z'";
    deployment.sql(backdate).await;
    let api = deployment.start().await;
    let row = |sku, period, sold| json!({"sku": sku, "period": period, "sold": sold, "refunded": 0, "expired": 0});
    let (utc, berlin) = ("2020-06-01T00:00:00Z", "2020-06-01T22:00:00Z");
    assert_eq!(
        report(&api.with_key(READ_KEY), "sku=any&sku=b").await,
        [row("any", utc, 4), row("b", utc, 2)]
    );
    assert_eq!(
        report(&api, "sku=b&time_zone=Europe/Berlin").await,
        [row("b", berlin, 2)]
    );
    let file = format!(
        "\"sku\",\"period\",\"sold\",\"refunded\",\"expired\"\n\"'=1+1\",\"{utc}\",2,0,0\n\"b\",\"{utc}\",2,0,0\n"
    );
    let accepting = api.request(Method::GET, "/v1/reports/sales");
    for reply in [
        api.get("/v1/reports/sales?format=csv").await,
        Reply::to(accepting.header("accept", "text/csv")).await,
    ] {
        assert_eq!(reply.headers["content-type"], "text/csv; charset=utf-8");
        assert_eq!(reply.text.trim_start_matches('\u{feff}'), file);
    }
    let checkout = api.with_key(CHECKOUT_KEY);
    checkout.get("/v1/reports/sales").await.expect(403);
    for (query, cause) in [
        ("reports/sales?by=week", "by"),
        ("reports/sales?from=yesterday", "from"),
        ("reports/sales?time_zone=Mars/Base", "time_zone"),
        ("reports/sales?time_zone=UTC%2B2", "time_zone"),
        (&format!("reports/sales?from={berlin}&to={utc}"), "to"),
        ("orders?sort=price", "sort"),
        ("orders?created_after=1", "created_after"),
        ("orders?sku=b&after=1.x", "after"),
    ] {
        let reply = api.get(&format!("/v1/{query}")).await;
        let reply = reply.expect_problem(422, "invalid_request");
        assert!(reply.text.contains(&format!("{cause}:")), "{}", reply.text);
    }
}

#[tokio::test]
async fn orders_and_sales_of_release_0_1_0_are_found() {
    let deployment = Deployment::new().await;
    let dump = include_str!("../releases/0.1.0/database.sql");
    // A connection of its own, as a dump changes the search path. Its webhooks lead nowhere now.
    let mut db = PgConnection::connect(&deployment.database_url)
        .await
        .unwrap();
    let restore = sqlx::AssertSqlSafe(format!("{dump}; DELETE FROM public.sinks"));
    sqlx::raw_sql(restore).execute(&mut db).await.unwrap();
    let api = deployment.start().await;
    let overdue = "SELECT count(*) FROM orders WHERE status = 'held' AND expires_at < now()";
    eventually("they expire", async || deployment.count(overdue).await == 0).await;

    let all = api.all("/v1/orders?limit=1000").await;
    let stock = api.all("/v1/stock?limit=1000").await;
    let pools = Vec::from_iter(
        stock
            .iter()
            .flat_map(|s| s["draws_from"].as_array())
            .flatten(),
    );
    let skus = stock.iter().map(|stock| stock["sku"].as_str().unwrap());
    let skus =
        Vec::from_iter(skus.filter(|sku| sku.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')));
    for sku in skus
        .iter()
        .filter(|sku| !pools.iter().any(|pool| pool["sku"] == **sku))
    {
        let expected = all.iter().filter(|order| has_item(order, sku));
        assert_lists(&api, &format!("sku={sku}&"), expected).await;
    }
    let paid = all.iter().find(|o| o["payment_reference"].is_string());
    let payment = paid.unwrap()["payment_reference"].as_str().unwrap();
    let query = format!("payment_reference={payment}&");
    assert_lists(&api, &query, paid.into_iter()).await;
    let expected = report_from_movements(&api, &skus, TimeDelta::days(1)).await;
    assert!(expected.iter().any(|row| row["refunded"] != 0));
    let query = format!("sku={}", skus.join("&sku="));
    assert_eq!(report(&api, &query).await, expected);
    roll_up_all(&deployment).await;
    assert_eq!(report(&api, &query).await, expected);
}
