//! Orders that change, and orders for which the service chooses the SKUs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::chores::{import_csv, place_holds, until_relayed};
use crate::orders::{batch_of, new_key, order, place};
use crate::report::Sample;
use crate::rig::{CONNECTIONS, PLENTY, Stage};

const SEATS: u64 = 1_000;
const PARTY: u64 = 3;
const REFUND_THOUSANDS: u64 = 20;

/// Each hold on the hot SKU grows from one unit to two.
pub async fn edits(stage: &Stage) -> anyhow::Result<Sample> {
    place_holds(stage, 30 * stage.duration.as_secs()).await?;
    let paths = sqlx::query_scalar("SELECT '/v1/orders/' || id FROM orders ORDER BY id");
    let paths: Vec<String> = paths.fetch_all(&stage.db).await?;
    until_relayed(stage).await?;
    let plan = stage.plan(CONNECTIONS, Limit::Count(paths.len() as u64));
    let body = r#"{"items":[{"sku":"hot","quantity":2}]}"#;
    let edit = move |n: u64| Call::patch(paths[n as usize].clone(), body).key(new_key());
    let before = stage.cpu();
    let stats = drive(&plan, edit, |_, _| {}).await?;
    Ok(stage.with_cpu(stage.sample(&stats, 200)?, before, stats.total()))
}

/// Each buyer prefers one of three warehouses.
pub async fn warehouses(stage: &Stage) -> anyhow::Result<Sample> {
    let members = ["mug@berlin", "mug@paris", "mug@rome"];
    for sku in members {
        stage.create(json!({"sku": sku, "total": PLENTY})).await?;
    }
    let choice = json!({"sku": "mug", "choose_from": members});
    stage.create(choice).await?;
    let buy = move |n: u64| {
        let preference = format!(r#""prefer":["{}"],"quantity""#, members[n as usize % 3]);
        place(order("mug").replace(r#""quantity""#, &preference))
    };
    stage.load(CONNECTIONS, 201, buy).await
}

/// Buyers of any three seats fill one section of 1,000 after another. A refused buyer tries again.
pub async fn seats(stage: &Stage) -> anyhow::Result<Sample> {
    let (sections, buyers_each) = (20 * stage.duration.as_secs(), SEATS / PARTY);
    let seats = |section| (0..SEATS).map(move |seat| format!("seat-{section}-{seat}"));
    let rows = (0..sections).flat_map(seats).map(|sku| sku + ",1\n");
    import_csv(
        stage,
        &format!("sku,total\n{}", String::from_iter(rows)),
        &[],
    )
    .await?;
    for section in 0..sections {
        let members = Vec::from_iter(seats(section));
        let choice = json!({"sku": format!("section-{section}"), "choose_from": members});
        stage.create(choice).await?;
    }
    until_relayed(stage).await?;

    let buyers = sections * buyers_each;
    let (mut waiting, mut attempts) = (Vec::from_iter(0..buyers), 0);
    let (started, before) = (Instant::now(), stage.cpu());
    while !waiting.is_empty() {
        ensure!(attempts < 20 * buyers, "buyers keep being refused");
        let statuses = Arc::new(Vec::from_iter(waiting.iter().map(|_| AtomicU64::new(0))));
        let (round, seen) = (waiting.clone(), statuses.clone());
        let buy = move |n: u64| {
            let section = format!("section-{}", round[n as usize] / buyers_each);
            place(order(&section).replace(r#""quantity":1"#, &format!(r#""quantity":{PARTY}"#)))
        };
        let plan = stage.plan(CONNECTIONS, Limit::Count(waiting.len() as u64));
        let stats = drive(&plan, buy, move |n, answer| {
            seen[n as usize].store(answer.status.as_u16().into(), Ordering::Relaxed);
        });
        attempts += stats.await?.total();
        let mut statuses = statuses.iter().map(|status| status.load(Ordering::Relaxed));
        waiting.retain(|_| statuses.next() != Some(201));
    }
    let sample = Sample::default()
        .with(
            "per second",
            buyers as f64 / started.elapsed().as_secs_f64(),
        )
        .with("attempts per buyer", attempts as f64 / buyers as f64);
    let sample = stage.with_cpu(sample, before, buyers);
    let sold = stage.number("SELECT sum(sold) FROM stock").await?;
    ensure!(sold == (buyers * PARTY) as f64, "{sold} seats were sold");
    Ok(sample)
}

/// An event with 20,000 orders, among as many others, is cancelled by one client.
pub async fn refund_by_sku(stage: &Stage) -> anyhow::Result<Sample> {
    stage.create(json!({"sku": "gig", "total": PLENTY})).await?;
    let plan = stage.plan(4, Limit::Count(2 * REFUND_THOUSANDS));
    let batch = |n: u64| batch_of(1_000, || order(["gig", "hot"][n as usize % 2]));
    drive(&plan, batch, |_, _| {}).await?;
    until_relayed(stage).await?;

    let (started, mut calls, mut after) = (Instant::now(), 0.0, String::new());
    loop {
        let path = format!("/v1/orders?sku=gig&status=confirmed&limit=1000{after}");
        let page = stage.call(Call::get(path)).await?;
        let refund = |order: &Value| json!({"idempotency_key": new_key(), "refund": {"order_id": order["id"]}});
        let orders = page["data"].as_array().context("no orders")?;
        let body = json!({"commands": Vec::from_iter(orders.iter().map(refund))});
        let refunds = Call::post("/v1/commands", body.to_string());
        stage.call(refunds).await?;
        calls += 2.0;
        match page["next"].as_str() {
            Some(next) => after = format!("&after={next}"),
            None => break,
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    let refunded = "SELECT count(*) FROM orders WHERE status = 'refunded'";
    let refunded = stage.number(refunded).await?;
    ensure!(
        refunded == (REFUND_THOUSANDS * 1_000) as f64,
        "{refunded} were refunded"
    );
    Ok(Sample::default()
        .with("seconds", seconds)
        .with("calls", calls))
}
