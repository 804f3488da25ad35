//! The long cases: a large database, and a soak.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::chores::{import_skus, seconds_until, timed, until_relayed};
use crate::orders::{batch_of, hot_order, order};
use crate::report::Sample;
use crate::rig::{CONNECTIONS, Stage};

const SKUS: u64 = 100_000;
const SOAK_MINUTES: u32 = 10;

/// One order in ten is on one of the many SKUs; the rest are on the hot one.
fn stored_order() -> String {
    let n = rand::random_range(1..=SKUS * 10);
    match n <= SKUS {
        true => format!(r#"{{"items":[{{"sku":"sku-{n}","quantity":1}}],"customer":"c-{n}"}}"#),
        false => order("hot"),
    }
}

/// The newest rows of the ledger cost a reader the same at any size, so they are left out.
async fn until_rolled_up(stage: &Stage) -> anyhow::Result<f64> {
    let behind = "SELECT count(*) FROM stock s LEFT JOIN rollup_versions r USING (sku)
                  WHERE s.version > coalesce(r.version, 0)";
    seconds_until(async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(stage.number(behind).await? == 0.0)
    })
    .await
}

/// Takes the same figures with 100,000 orders stored, and with 5 million.
pub async fn large(stage: &Stage) -> anyhow::Result<Sample> {
    import_skus(stage, SKUS).await?;
    let mut sample = Sample::default();
    for (size, thousands) in [("0.1M", 100), ("5M", 4_900)] {
        drive(
            &stage.plan(4, Limit::Count(thousands)),
            |_| batch_of(1_000, stored_order),
            |_, _| {},
        )
        .await?;
        until_relayed(stage).await?;
        let orders = stage.number("SELECT max(seq) FROM receipts").await? as u64;
        let id = stage.call(Call::get("/v1/orders?limit=1")).await?["data"][0]["id"].clone();
        let id = id.as_str().unwrap_or_default();
        let payment = r#"{"payment_reference":"pay-1"}"#;
        stage
            .call(Call::post(format!("/v1/orders/{id}/confirm"), payment))
            .await?;
        until_rolled_up(stage).await?;
        let day_ago = (Utc::now() - TimeDelta::days(1)).format("%FT%TZ");
        for (lookup, path) in [
            ("order", format!("/v1/orders/{id}")),
            ("customer's orders", "/v1/orders?customer=c-77".into()),
            ("hot SKU's orders", "/v1/orders?sku=hot&sort=newest".into()),
            ("rare SKU's orders", "/v1/orders?sku=sku-77".into()),
            ("payment", "/v1/orders?payment_reference=pay-1".into()),
            (
                "day's report",
                format!("/v1/reports/sales?sku=hot&by=hour&from={day_ago}"),
            ),
            (
                "deep order page",
                format!("/v1/orders?after={}", orders - 1000),
            ),
            (
                "deep movement page",
                format!("/v1/stock/hot/movements?after={}", orders * 8 / 10),
            ),
        ] {
            let stats = drive(
                &stage.plan(1, Limit::Count(200)),
                move |_| Call::get(path.clone()),
                |_, _| {},
            )
            .await?;
            sample = sample.with(
                &format!("{lookup} ms at {size}"),
                stage.sample(&stats, 200)?.get("p50 ms"),
            );
        }
        let whole_report = Call::get(format!("/v1/reports/sales?from={day_ago}"));
        sample = sample.with(
            &format!("seconds for a day's report of all SKUs at {size}"),
            timed(stage.call(whole_report)).await?,
        );
        sample = sample.with(
            &format!("audit seconds at {size}"),
            timed(stage.audit()).await?,
        );
    }
    let hot = stage.load(CONNECTIONS, 201, hot_order).await?;
    Ok(sample
        .with("per second", hot.get("per second"))
        .with("MB", hot.get("MB")))
}

/// A fixed piece of work, whose time shows how fast the host is at this moment.
fn host_milliseconds() -> f64 {
    let started = std::time::Instant::now();
    std::hint::black_box(std::collections::BTreeSet::from_iter(
        (0..1_000_000).map(|_| rand::random::<u64>()),
    ));
    started.elapsed().as_secs_f64() * 1e3
}

pub async fn soak(stage: &Stage) -> anyhow::Result<Sample> {
    let wal = "SELECT pg_current_wal_lsn() - '0/0'";
    let (mut sample, wal_before) = (Sample::default(), stage.number(wal).await?);
    for minute in 1..=SOAK_MINUTES {
        let plan = stage.plan(CONNECTIONS, Limit::Duration(Duration::from_secs(60)));
        let before = stage.cpu();
        let stats = drive(&plan, hot_order, |_, _| {}).await?;
        let figures = stage.with_cpu(stage.sample(&stats, 201)?, before, stats.total());
        let figures = figures.with("ms for fixed work", host_milliseconds());
        eprintln!("minute {minute}: {figures}");
        if [1, SOAK_MINUTES / 2, SOAK_MINUTES].contains(&minute) {
            sample = sample.with(
                &format!("per second in minute {minute}"),
                figures.get("per second"),
            );
            sample = sample.with(&format!("MB in minute {minute}"), figures.get("MB"));
        }
    }
    let orders = stage.number("SELECT sold FROM stock").await?;
    sample = sample.with("orders", orders).with(
        "WAL bytes each",
        (stage.number(wal).await? - wal_before) / orders,
    );
    for (name, bytes) in [
        ("order row", "pg_table_size('receipts')"),
        (
            "index",
            "pg_indexes_size('receipts') + pg_indexes_size('ledger')",
        ),
        ("ledger", "pg_table_size('ledger')"),
        ("outbox", "pg_total_relation_size('outbox')"),
    ] {
        sample = sample.with(
            &format!("{name} bytes each"),
            stage.number(bytes).await? / orders,
        );
    }
    Ok(sample)
}
