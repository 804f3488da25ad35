//! How long the buyer of one SKU waits while other SKUs are locked or swamped.

use std::time::Duration;

use serde_json::{Value, json};
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::chores::{import_csv, import_skus, seconds_until};
use crate::orders::{batch_of, hold, hot_order, order, order_of_lines, place};
use crate::report::Sample;
use crate::rig::{MANY_SKUS, PLENTY, Stage};

/// One client orders the SKU `hot`, which nothing else needs, until `work` ends.
async fn beside(
    stage: &Stage,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<Sample> {
    let plan = stage.plan(1, Limit::Duration(Duration::from_secs(300)));
    let work = async {
        let result = work.await;
        plan.stop.cancel();
        result
    };
    let (stats, ()) = tokio::try_join!(drive(&plan, hot_order, |_, _| {}), work)?;
    let longest = stats.latency_at(1.0).as_secs_f64() * 1e3;
    let typical = stage.sample(&stats, 201)?.get("p50 ms");
    Ok(Sample::default()
        .with("longest wait ms", longest)
        .with("p50 ms", typical))
}

/// 100 orders a second on random SKUs of `count`, until `work` ends.
async fn with_random_orders(
    stage: &Stage,
    count: u64,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let mut plan = stage.plan(1_000, Limit::Duration(Duration::from_secs(300)));
    plan.rate = Some(100.0);
    let random = move |_| place(order(&format!("sku-{}", rand::random_range(1..=count))));
    let work = async {
        let result = work.await;
        plan.stop.cancel();
        result
    };
    tokio::try_join!(drive(&plan, random, |_, _| {}), work).map(drop)
}

pub async fn locked_rows(stage: &Stage) -> anyhow::Result<Sample> {
    import_skus(stage, MANY_SKUS).await?;
    let hold_rows = async {
        let lock = "BEGIN; SELECT FROM stock WHERE sku <> 'hot' FOR UPDATE";
        let holder = stage.db.begin_with(lock).await?;
        tokio::time::sleep(stage.duration).await;
        Ok(holder.rollback().await?)
    };
    beside(stage, with_random_orders(stage, MANY_SKUS, hold_rows)).await
}

pub async fn large_import(stage: &Stage) -> anyhow::Result<Sample> {
    let rows = 100_000;
    import_skus(stage, rows).await?;
    let file = (1..=rows).fold("sku,total\n".to_owned(), |file, n| {
        file + &format!("sku-{n},5000\n")
    });
    let import = async { import_csv(stage, &file, &[]).await.map(drop) };
    beside(stage, with_random_orders(stage, rows, import)).await
}

pub async fn large_batches(stage: &Stage) -> anyhow::Result<Sample> {
    import_skus(stage, 800).await?;
    // Each batch has 100 SKUs of its own, so that all eight could run at once.
    let cart = |batch: u64| order_of_lines((1..=100).map(|n| format!("sku-{}", batch * 100 + n)));
    let batches: Vec<Call> = (0..8)
        .map(|batch| batch_of(1_000, || cart(batch)))
        .collect();
    beside(stage, send_together(stage, batches)).await
}

pub async fn many_pools(stage: &Stage) -> anyhow::Result<Sample> {
    import_skus(stage, 100).await?;
    let pool = |n| json!({"sku": format!("sku-{n}"), "quantity": 1});
    let pools: Value = (1..=100).map(pool).collect();
    for n in 0..100 {
        stage
            .create(json!({"sku": format!("bundle-{n}"), "total": PLENTY, "draws_from": pools}))
            .await?;
    }
    let cart = || order_of_lines((0..100).map(|n| format!("bundle-{n}")));
    beside(stage, send_together(stage, vec![batch_of(100, cart)])).await
}

async fn send_together(stage: &Stage, calls: Vec<Call>) -> anyhow::Result<()> {
    let plan = stage.plan(calls.len(), Limit::Count(calls.len() as u64));
    let stats = drive(&plan, move |n| calls[n as usize].clone(), |_, _| {}).await?;
    stage.sample(&stats, 200).map(drop)
}

/// From the end of a hold until its unit is back, while 4,000 holds are overdue on a locked SKU.
pub async fn overdue_holds(stage: &Stage) -> anyhow::Result<Sample> {
    stage
        .create(json!({"sku": "locked", "total": PLENTY}))
        .await?;
    for _ in 0..4 {
        stage.call(batch_of(1_000, || hold("locked"))).await?;
    }
    let lock = "BEGIN; SELECT FROM stock WHERE sku = 'locked' FOR UPDATE";
    let holder = stage.db.begin_with(lock).await?;
    stage
        .sql("UPDATE orders SET expires_at = now() - interval '1 minute'")
        .await?;
    let mut longest: f64 = 0.0;
    for _ in 0..10 {
        let id = stage.call(place(hold("hot"))).await?["id"].clone();
        let id = id.as_str().unwrap_or_default();
        stage
            .sql(&format!(
                "UPDATE orders SET expires_at = now() WHERE id = '{id}'"
            ))
            .await?;
        let is_back = async || Ok(stage.call(Call::get("/v1/stock/hot")).await?["held"] == 0);
        longest = longest.max(seconds_until(is_back).await? * 1e3);
    }
    holder.rollback().await?;
    Ok(Sample::default().with("longest wait ms", longest))
}
