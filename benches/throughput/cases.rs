//! The loads that go through HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use rand::RngExt;
use rand_distr::Zipf;
use serde_json::json;
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::report::Sample;
use crate::rig::{CONNECTIONS, MANY_SKUS, PLENTY, Rig, Stage, new_key, order, place};
use crate::{chores, outages, scale};

pub const NAMES: &[&str] = &[
    "hot/stocklock",
    "hot/classic",
    "hot/sql",
    "hot/redis",
    "hot/noop",
    "holds/stocklock",
    "confirm/stocklock",
    "cancel/stocklock",
    "refusals/stocklock",
    "replays/stocklock",
    "uniform/stocklock",
    "uniform/sql",
    "zipf/stocklock",
    "zipf/sql",
    "carts/stocklock",
    "instances/2",
    "instances/3",
    "frozen-instance/2",
    "frozen-redis/3",
    "crowd/stocklock",
    "lone/stocklock",
    "lone/classic",
    "sixteen/stocklock",
    "sixteen/sql",
    "batch/stocklock",
    "batch/insert",
    "reads/stocklock",
    "reads/noop",
    "rush-reads/stocklock",
    "queue/stocklock",
    "relay/stocklock",
    "expiry/stocklock",
    "import/stocklock",
    "import/copy",
    "large",
    "soak",
];

const POOL_SIZES: [usize; 6] = [1, 2, 4, 8, 16, 32];

pub async fn run(rig: &Rig, name: &str) -> anyhow::Result<Sample> {
    let (work, server) = name.split_once('/').unwrap_or((name, "stocklock"));
    match server {
        "sql" => return at_best_pool_size(rig, work).await,
        "classic" | "redis" | "noop" => {
            return orders_or_reads(&rig.stage().await?.baseline(server, 0).await?, work).await;
        }
        "insert" => return chores::bare_insert(&rig.stage().await?).await,
        "copy" => return chores::bare_copy(&rig.stage().await?).await,
        _ => {}
    }
    let flags: &[&str] = match work {
        "queue" => chores::QUEUE_FLAGS,
        _ => &[],
    };
    let stage = rig
        .stage()
        .await?
        .stocklock(server.parse().unwrap_or(1), flags)
        .await?;
    let sample = match work {
        "holds" => holds(&stage).await,
        "confirm" | "cancel" => transitions(&stage, work).await,
        "refusals" => refusals(&stage).await,
        "replays" => replays(&stage).await,
        "carts" => carts(&stage).await,
        "crowd" => crowd(&stage).await,
        "batch" => batches(&stage).await,
        "rush-reads" => reads_in_a_rush(&stage).await,
        "frozen-instance" => outages::frozen_instance(&stage).await,
        "frozen-redis" => outages::frozen_redis(rig, &stage).await,
        "queue" => chores::queue(&stage).await,
        "relay" => chores::relay(&stage).await,
        "expiry" => chores::expiry(&stage).await,
        "import" => chores::import(&stage).await,
        "large" => scale::large(&stage).await,
        "soak" => scale::soak(&stage).await,
        "uniform" | "zipf" => {
            chores::import_skus(&stage, MANY_SKUS).await?;
            orders_or_reads(&stage, work).await
        }
        _ => orders_or_reads(&stage, work).await,
    }?;
    stage.audit().await?;
    Ok(sample)
}

pub fn hot_order(_: u64) -> Call {
    place(r#"{"items":[{"sku":"hot","quantity":1}]}"#)
}

/// The loads that a baseline can take too.
async fn orders_or_reads(stage: &Stage, work: &str) -> anyhow::Result<Sample> {
    let of_sku = |number: u64| place(order(&format!("sku-{number}")));
    let zipf = Zipf::new(MANY_SKUS as f64, 1.0)?;
    match work {
        "hot" | "instances" => stage.load(CONNECTIONS, 201, hot_order).await,
        "lone" => stage.load(1, 201, hot_order).await,
        "sixteen" => stage.load(16, 201, hot_order).await,
        "uniform" => {
            stage
                .load(CONNECTIONS, 201, move |_| {
                    of_sku(rand::random_range(1..=MANY_SKUS))
                })
                .await
        }
        "zipf" => {
            stage
                .load(CONNECTIONS, 201, move |_| {
                    of_sku(rand::rng().sample(zipf) as u64)
                })
                .await
        }
        "reads" => {
            stage
                .load(CONNECTIONS, 200, |_| Call::get("/v1/stock/hot"))
                .await
        }
        _ => bail!("no such case: {work}"),
    }
}

/// Tries each pool size briefly, once for each kind of work, and times the best.
async fn at_best_pool_size(rig: &Rig, work: &str) -> anyhow::Result<Sample> {
    let known = rig.best_pool_sizes.borrow().get(work).copied();
    let mut best = (0.0, known.unwrap_or_default());
    for size in POOL_SIZES.into_iter().filter(|_| known.is_none()) {
        let mut stage = rig.stage().await?.baseline("sql", size).await?;
        stage.duration = Duration::from_secs(1);
        let rate = orders_or_reads(&stage, work).await?.get("per second");
        if rate > best.0 {
            best = (rate, size);
        }
    }
    rig.best_pool_sizes.borrow_mut().insert(work.into(), best.1);
    let stage = rig.stage().await?.baseline("sql", best.1).await?;
    Ok(orders_or_reads(&stage, work)
        .await?
        .with("pool size", best.1 as f64))
}

async fn create(stage: &Stage, stock: serde_json::Value) -> anyhow::Result<()> {
    stage
        .call(Call::post("/v1/stock", stock.to_string()))
        .await
        .map(drop)
}

async fn holds(stage: &Stage) -> anyhow::Result<Sample> {
    create(
        stage,
        json!({"sku": "limited", "total": PLENTY, "max_per_customer": 4}),
    )
    .await?;
    let hold = |_| {
        let customer: u64 = rand::random();
        place(format!(
            r#"{{"items":[{{"sku":"limited","quantity":1}}],"customer":"c-{customer}","hold_seconds":600}}"#
        ))
    };
    stage.load(CONNECTIONS, 201, hold).await
}

pub fn batch_of(order: impl Fn() -> String) -> Call {
    let keyed = |_| format!(r#"{{"idempotency_key":"{}",{}"#, new_key(), &order()[1..]);
    let orders: Vec<String> = (0..1000).map(keyed).collect();
    Call::post(
        "/v1/orders/batch",
        format!(r#"{{"orders":[{}]}}"#, orders.join(",")),
    )
}

pub async fn place_holds(stage: &Stage, thousands: u64) -> anyhow::Result<()> {
    let hold = || r#"{"items":[{"sku":"hot","quantity":1}],"hold_seconds":3600}"#.to_owned();
    drive(
        &stage.plan(4, Limit::Count(thousands)),
        move |_| batch_of(hold),
        |_, _| {},
    )
    .await
    .map(drop)
}

async fn transitions(stage: &Stage, action: &str) -> anyhow::Result<Sample> {
    place_holds(stage, 30 * stage.duration.as_secs()).await?;
    let paths =
        sqlx::query_scalar("SELECT '/v1/orders/' || id || '/' || $1 FROM orders ORDER BY id");
    let paths: Vec<String> = paths.bind(action).fetch_all(&stage.db).await?;
    chores::until_relayed(stage).await?;
    let plan = stage.plan(CONNECTIONS, Limit::Count(paths.len() as u64));
    stage.sample(
        &drive(
            &plan,
            move |n| Call::post(paths[n as usize].clone(), ""),
            |_, _| {},
        )
        .await?,
        200,
    )
}

async fn refusals(stage: &Stage) -> anyhow::Result<Sample> {
    create(stage, json!({"sku": "gone", "total": 0})).await?;
    stage.load(CONNECTIONS, 409, |_| place(order("gone"))).await
}

/// The warm-up places the orders.
async fn replays(stage: &Stage) -> anyhow::Result<Sample> {
    let keys: Arc<[String]> = (0..20_000).map(|_| new_key()).collect();
    let next = Arc::new(AtomicUsize::new(0));
    let again =
        move |n| hot_order(n).key(keys[next.fetch_add(1, Ordering::Relaxed) % keys.len()].clone());
    stage.load(CONNECTIONS, 201, again).await
}

async fn carts(stage: &Stage) -> anyhow::Result<Sample> {
    for n in 0..10 {
        create(stage, json!({"sku": format!("tier-{n}"), "total": PLENTY, "draws_from": [{"sku": "hot", "quantity": 1}]})).await?;
    }
    let cart = |n: u64| {
        let line = |step| format!(r#"{{"sku":"tier-{}","quantity":1}}"#, (n + step) % 10);
        place(format!(
            r#"{{"items":[{}]}}"#,
            [0, 3, 7].map(line).join(",")
        ))
    };
    stage.load(CONNECTIONS, 201, cart).await
}

/// 10,000 connections, of which some may be turned away.
async fn crowd(stage: &Stage) -> anyhow::Result<Sample> {
    let plan = stage.plan(10_000, Limit::Duration(stage.duration));
    let watch = async {
        tokio::time::sleep(stage.duration).await;
        let started = std::time::Instant::now();
        stage.call(Call::get("/readyz")).await?;
        anyhow::Ok((started.elapsed().as_secs_f64() * 1e3, stage.resident_mb()?))
    };
    let (stats, (readiness, resident)) =
        tokio::try_join!(drive(&plan, hot_order, |_, _| {}), watch)?;
    anyhow::ensure!(
        stats.count(201) + stats.count(503) == stats.total(),
        "{:?}",
        stats.statuses
    );
    let sample = Sample::default()
        .with("per second", stats.per_second(201))
        .with("MB", resident);
    let sample = sample.with("p99 ms", stats.latency_at(0.99).as_secs_f64() * 1e3);
    Ok(sample
        .with("503s", stats.count(503) as f64)
        .with("readiness ms", readiness))
}

async fn batches(stage: &Stage) -> anyhow::Result<Sample> {
    let sample = stage.load(4, 200, |_| batch_of(|| order("hot"))).await?;
    let refused = stage
        .number(
            "SELECT (SELECT sold % 1000 FROM stock) + count(*) FROM receipts WHERE status IS NULL",
        )
        .await?;
    (refused == 0.0)
        .then_some(())
        .context("some orders of a batch failed")?;
    let rate = sample.get("per second") * 1000.0;
    Ok(sample.with("per second", rate))
}

async fn reads_in_a_rush(stage: &Stage) -> anyhow::Result<Sample> {
    let reads = stage.load(16, 200, |_| Call::get("/v1/stock/hot"));
    let (reads, orders) = tokio::try_join!(reads, stage.load(CONNECTIONS, 201, hot_order))?;
    Ok(reads.with("orders' p99 ms", orders.get("p99 ms")))
}
