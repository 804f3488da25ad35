//! The loads that go through HTTP.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail};
use rand::RngExt;
use rand_distr::Zipf;
use serde_json::json;
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::orders::{batch_of, hold, hot_order, order, order_of_lines, place};
use crate::report::Sample;
use crate::rig::{CONNECTIONS, MANY_SKUS, PLENTY, Place, Rig, Stage};
use crate::{bystanders, changes, chores, outages, scale, side_work};

/// Each is `work/server`. A number is that many instances, `-2ms` adds that round trip, and
/// `-citus` runs on a coordinator and two workers.
pub const NAMES: &[&str] = &[
    "hot/stocklock",
    "hot/before",
    "hot/classic",
    "hot/sql",
    "hot/skip-locked",
    "hot/redis",
    "hot/noop",
    "hot-citus/stocklock",
    "hot-citus/sql",
    "mixed/stocklock",
    "idle-readers/stocklock",
    "idle-webhooks/stocklock",
    "holds/stocklock",
    "confirm/stocklock",
    "cancel/stocklock",
    "edits/stocklock",
    "warehouses/stocklock",
    "seats/stocklock",
    "refund-by-sku/stocklock",
    "refusals/stocklock",
    "replays/stocklock",
    "uniform/stocklock",
    "uniform/before",
    "uniform/sql",
    "zipf/stocklock",
    "zipf/sql",
    "hot-2ms/stocklock",
    "hot-2ms/before",
    "hot-2ms/2",
    "hot-2ms/sql",
    "hot-2ms/skip-locked",
    "uniform-2ms/stocklock",
    "uniform-2ms/before",
    "uniform-2ms/2",
    "uniform-2ms/sql",
    "rare-2ms/stocklock",
    "rare-2ms/before",
    "carts/stocklock",
    "spread-carts/stocklock",
    "spread-carts/3",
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
    "counts/stocklock",
    "slow-receiver/stocklock",
    "searches/stocklock",
    "beside-locked-rows/stocklock",
    "beside-import/stocklock",
    "beside-batches/stocklock",
    "beside-pools/stocklock",
    "beside-overdue-holds/stocklock",
    "large",
    "soak",
];

const POOL_SIZES: [usize; 8] = [1, 2, 4, 8, 16, 32, 48, 64];

pub async fn run(rig: &Rig, name: &str) -> anyhow::Result<Sample> {
    let (work, server) = name.split_once('/').unwrap_or((name, "stocklock"));
    let (work, place) = match work.rsplit_once('-') {
        Some((work, "2ms")) => (work, Place::Distant),
        Some((work, "citus")) => (work, Place::Citus),
        _ => (work, Place::Near),
    };
    if ["sql", "skip-locked"].contains(&server) {
        let with_pool = async |size, duration| {
            let mut stage = rig.stage(place).await?;
            stage.duration = duration;
            orders_or_reads(&stage.baseline(server, size).await?, work).await
        };
        return at_best_pool_size(rig, name, with_pool).await;
    }
    let mut stage = rig.stage(place).await?;
    match server {
        "classic" | "redis" | "noop" => {
            return orders_or_reads(&stage.baseline(server, 0).await?, work).await;
        }
        "insert" => return chores::bare_insert(&stage).await,
        "copy" => return chores::bare_copy(&stage).await,
        "before" => stage.program = rig.before.clone().context("give --before")?,
        _ => {}
    }
    let flags: &[&str] = match work {
        "queue" => chores::QUEUE_FLAGS,
        "idle-webhooks" | "slow-receiver" => side_work::WEBHOOK_FLAGS,
        _ => &[],
    };
    let stage = stage.stocklock(server.parse().unwrap_or(1), flags).await?;
    let sample = match work {
        "mixed" => mixed(&stage).await,
        "idle-readers" => side_work::idle_readers(&stage).await,
        "idle-webhooks" => side_work::idle_webhooks(&stage).await,
        "slow-receiver" => side_work::slow_receiver(&stage).await,
        "searches" => side_work::searches(&stage).await,
        "counts" => side_work::counts(&stage).await,
        "beside-locked-rows" => bystanders::locked_rows(&stage).await,
        "beside-import" => bystanders::large_import(&stage).await,
        "beside-batches" => bystanders::large_batches(&stage).await,
        "beside-pools" => bystanders::many_pools(&stage).await,
        "beside-overdue-holds" => bystanders::overdue_holds(&stage).await,
        "holds" => holds(&stage).await,
        "confirm" | "cancel" => transitions(&stage, work).await,
        "edits" => changes::edits(&stage).await,
        "warehouses" => changes::warehouses(&stage).await,
        "seats" => changes::seats(&stage).await,
        "refund-by-sku" => changes::refund_by_sku(&stage).await,
        "refusals" => refusals(&stage).await,
        "replays" => replays(&stage).await,
        "carts" => carts(&stage).await,
        "spread-carts" => spread_carts(&stage).await,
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

/// The loads that a baseline can take too.
async fn orders_or_reads(stage: &Stage, work: &str) -> anyhow::Result<Sample> {
    let of_sku = |number: u64| place(order(&format!("sku-{number}")));
    let zipf = Zipf::new(MANY_SKUS as f64, 1.0)?;
    match work {
        "hot" | "instances" => stage.load(CONNECTIONS, 201, hot_order).await,
        "lone" => stage.load(1, 201, hot_order).await,
        // So far apart that each finds the server idle.
        "rare" => {
            let mut plan = stage.plan(1, Limit::Duration(stage.duration));
            plan.rate = Some(5.0);
            stage.sample(&drive(&plan, hot_order, |_, _| {}).await?, 201)
        }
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

/// Tries each pool size briefly, once for each case, and times the best.
async fn at_best_pool_size(
    rig: &Rig,
    case: &str,
    with_pool: impl AsyncFn(usize, Duration) -> anyhow::Result<Sample>,
) -> anyhow::Result<Sample> {
    let known = rig.best_pool_sizes.borrow().get(case).copied();
    let mut best = (0.0, known.unwrap_or_default());
    for size in POOL_SIZES.into_iter().filter(|_| known.is_none()) {
        let rate = with_pool(size, Duration::from_secs(1))
            .await?
            .get("per second");
        if rate > best.0 {
            best = (rate, size);
        }
    }
    rig.best_pool_sizes.borrow_mut().insert(case.into(), best.1);
    Ok(with_pool(best.1, rig.duration)
        .await?
        .with("pool size", best.1 as f64))
}

/// Of the hot SKU's orders, 1% repeat a recent one and 1% name a SKU that does not exist.
async fn mixed(stage: &Stage) -> anyhow::Result<Sample> {
    let recent = Arc::new(Mutex::new(vec![hot_order(0); 1_000]));
    let make = move |n: u64| {
        let mut recent = recent.lock().unwrap();
        match rand::random_range(0..100) {
            0 => recent[rand::random_range(0..1_000)].clone(),
            1 => place(order(&format!("unknown-{n}"))),
            _ => {
                recent[n as usize % 1_000] = hot_order(n);
                recent[n as usize % 1_000].clone()
            }
        }
    };
    let plan = |duration| stage.plan(CONNECTIONS, Limit::Duration(duration));
    drive(&plan(Duration::from_secs(1)), make.clone(), |_, _| {}).await?;
    let before = stage.cpu();
    let stats = drive(&plan(stage.duration), make, |_, _| {}).await?;
    anyhow::ensure!(
        stats.count(201) + stats.count(422) == stats.total(),
        "{:?}",
        stats.statuses
    );
    let rate = stats.total() as f64 / stats.elapsed.as_secs_f64();
    Ok(stage.with_cpu(
        Sample::default().with("per second", rate),
        before,
        stats.total(),
    ))
}

async fn holds(stage: &Stage) -> anyhow::Result<Sample> {
    stage
        .create(json!({"sku": "limited", "total": PLENTY, "max_per_customer": 4}))
        .await?;
    stage
        .load(CONNECTIONS, 201, |_| place(hold("limited")))
        .await
}

async fn transitions(stage: &Stage, action: &str) -> anyhow::Result<Sample> {
    chores::place_holds(stage, 30 * stage.duration.as_secs()).await?;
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
    stage
        .create(json!({"sku": "sold-out-ticket", "total": 0}))
        .await?;
    let sample = stage
        .load(CONNECTIONS, 409, |_| place(order("sold-out-ticket")))
        .await?;
    let bytes = "SELECT pg_total_relation_size('receipts')::float8 / count(*) FROM receipts";
    Ok(sample.with("bytes stored each", stage.number(bytes).await?))
}

/// The warm-up places the orders.
async fn replays(stage: &Stage) -> anyhow::Result<Sample> {
    let orders: Arc<[Call]> = (0..20_000).map(hot_order).collect();
    let next = Arc::new(AtomicUsize::new(0));
    let again = move |_| orders[next.fetch_add(1, Ordering::Relaxed) % orders.len()].clone();
    stage.load(CONNECTIONS, 201, again).await
}

async fn carts(stage: &Stage) -> anyhow::Result<Sample> {
    for n in 0..10 {
        stage.create(json!({"sku": format!("tier-{n}"), "total": PLENTY, "draws_from": [{"sku": "hot", "quantity": 1}]})).await?;
    }
    let cart = |n: u64| {
        place(order_of_lines(
            [0, 3, 7].map(|step| format!("tier-{}", (n + step) % 10)),
        ))
    };
    stage.load(CONNECTIONS, 201, cart).await
}

/// Carts of one to four of 1,000 SKUs, so that the groups of different instances always overlap.
async fn spread_carts(stage: &Stage) -> anyhow::Result<Sample> {
    chores::import_skus(stage, 1_000).await?;
    let cart = |n: u64| {
        let skus = rand::seq::index::sample(&mut rand::rng(), 1_000, 1 + n as usize % 4);
        place(order_of_lines(
            skus.iter().map(|n| format!("sku-{}", n + 1)),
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
    let sample = stage
        .load(4, 200, |_| batch_of(1_000, || order("hot")))
        .await?;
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
