//! The work that is not one HTTP request per order: queue, relay, expiry and import.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;
use sqlx::postgres::PgPoolCopyExt;
use stocklock::loadtest::driver::{Call, Limit, drive};

use crate::orders::{batch_of, hold, hot_order, new_key, order};
use crate::report::Sample;
use crate::rig::{CONNECTIONS, PLENTY, Stage};

pub const QUEUE_FLAGS: &[&str] = &["--queue-stream", "orders"];
const IMPORT_ROWS: u64 = 100_000;

/// The seconds until `is_done`, checked every 10 ms for three minutes at most.
pub async fn seconds_until(
    mut is_done: impl AsyncFnMut() -> anyhow::Result<bool>,
) -> anyhow::Result<f64> {
    let started = Instant::now();
    while !is_done().await? {
        ensure!(
            started.elapsed() < Duration::from_secs(180),
            "gave up waiting"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(started.elapsed().as_secs_f64())
}

pub async fn timed<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<f64> {
    let started = Instant::now();
    work.await.map(|_| started.elapsed().as_secs_f64())
}

pub async fn until_relayed(stage: &Stage) -> anyhow::Result<f64> {
    let events = stage
        .number("SELECT pruned_position + (SELECT sum(event_count) FROM outbox) FROM feed")
        .await?;
    seconds_until(async || {
        let sequence = latest_events(stage, 1)
            .await?
            .pop()
            .and_then(|(_, event)| event["sequence"].as_str()?.parse().ok());
        Ok(sequence >= Some(events))
    })
    .await
}

/// Each with the millisecond at which Redis took it.
async fn latest_events(stage: &Stage, count: u64) -> anyhow::Result<Vec<(f64, Value)>> {
    let mut range = redis::cmd("XREVRANGE");
    range
        .arg(&["stocklock:events", "+", "-", "COUNT"])
        .arg(count);
    let entries: Vec<(String, Vec<String>)> = range.query_async(&mut stage.redis.clone()).await?;
    let read = |(id, fields): &(String, Vec<String>)| {
        Some((
            id.split('-').next()?.parse().ok()?,
            serde_json::from_str(fields.last()?).ok()?,
        ))
    };
    entries
        .iter()
        .map(read)
        .collect::<Option<_>>()
        .context("an entry is not an event")
}

/// An event's time is from before its commit, so the lag is overstated by that much.
pub async fn relay(stage: &Stage) -> anyhow::Result<Sample> {
    let mut steady = stage.plan(CONNECTIONS, Limit::Duration(stage.duration));
    steady.rate = Some(1000.0);
    let orders = drive(&steady, hot_order, |_, _| {}).await?.count(201);
    until_relayed(stage).await?;
    let lag = |(added, event): (f64, Value)| {
        let time = chrono::DateTime::parse_from_rfc3339(event["time"].as_str()?).ok()?;
        Some(added + 1.0 - time.timestamp_micros() as f64 / 1e3)
    };
    let mut lags: Vec<f64> = latest_events(stage, orders)
        .await?
        .into_iter()
        .filter_map(lag)
        .collect();
    lags.sort_by(f64::total_cmp);
    let sample = Sample::default().with(
        "p99 ms to the stream at 1,000 orders/s",
        lags[lags.len() * 99 / 100],
    );
    stage.load(CONNECTIONS, 201, hot_order).await?;
    Ok(sample.with(
        "ms to clear the backlog after a rush",
        until_relayed(stage).await? * 1e3,
    ))
}

/// The commands are all in the stream before the consumer sees any, so no sender takes its time.
pub async fn queue(stage: &Stage) -> anyhow::Result<Sample> {
    let (mut redis, count) = (stage.redis.clone(), 50_000 * stage.duration.as_secs());
    let mut commands = redis::pipe();
    for _ in 0..count {
        let command = format!(
            r#"{{"idempotency_key":"{}","place":{}}}"#,
            new_key(),
            order("hot")
        );
        commands
            .cmd("XADD")
            .arg(&["staged", "*", "command", &command])
            .ignore();
    }
    commands
        .cmd("XGROUP")
        .arg(&["CREATE", "staged", "stocklock", "0"])
        .ignore();
    commands
        .cmd("RENAME")
        .arg(&["staged", "orders"])
        .exec_async(&mut redis)
        .await?;
    let is_empty = async || {
        Ok(redis::cmd("XLEN")
            .arg("orders")
            .query_async::<u64>(&mut redis)
            .await?
            == 0)
    };
    let seconds = seconds_until(is_empty).await?;
    let sold = stage.number("SELECT sold FROM stock").await?;
    Ok(Sample::default()
        .with("per second", sold / seconds)
        .with("MB", stage.resident_mb()?))
}

pub async fn place_holds(stage: &Stage, thousands: u64) -> anyhow::Result<()> {
    let plan = stage.plan(4, Limit::Count(thousands));
    drive(&plan, |_| batch_of(1_000, || hold("hot")), |_, _| {})
        .await
        .map(drop)
}

/// 100,000 holds end at one instant, while 16 clients go on buying.
pub async fn expiry(stage: &Stage) -> anyhow::Result<Sample> {
    place_holds(stage, 100).await?;
    until_relayed(stage).await?;
    stage.sql("UPDATE orders SET expires_at = now()").await?;
    let sales = stage.plan(16, Limit::Duration(Duration::from_secs(600)));
    let sweep = async {
        let seconds =
            seconds_until(async || Ok(stage.call(Call::get("/v1/stock/hot")).await?["held"] == 0))
                .await;
        sales.stop.cancel();
        seconds
    };
    let (seconds, sales) = tokio::try_join!(sweep, drive(&sales, hot_order, |_, _| {}))?;
    let sales = stage.sample(&sales, 201)?;
    Ok(Sample::default()
        .with("seconds", seconds)
        .with("buyers' p99 ms", sales.get("p99 ms")))
}

fn catalogue(rows: u64) -> String {
    let row = |n| format!("sku-{n},Tour shirt number {n},{PLENTY}\n");
    (1..=rows)
        .map(row)
        .fold("sku,name,total\n".into(), |file, row| file + &row)
}

pub async fn import_skus(stage: &Stage, rows: u64) -> anyhow::Result<f64> {
    let seconds = import_csv(stage, &catalogue(rows), &[]).await?;
    until_relayed(stage).await.map(|_| seconds)
}

/// The seconds that `stocklock import` takes through the service.
pub async fn import_csv(stage: &Stage, text: &str, flags: &[&str]) -> anyhow::Result<f64> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(text.as_bytes())?;
    let mut command = stage.command(&stage.program);
    command.arg("import").arg(file.path()).args(flags);
    command.args(["--url", &stage.url, "--api-key", crate::rig::API_KEY]);
    timed(async {
        let output = command.output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    })
    .await
}

pub async fn import(stage: &Stage) -> anyhow::Result<Sample> {
    let sample = Sample::default().with("seconds", import_skus(stage, IMPORT_ROWS).await?);
    let sample = sample.with("MB", stage.resident_mb()?).with(
        "seconds again, unchanged",
        import_skus(stage, IMPORT_ROWS).await?,
    );
    Ok(sample.with(
        "seconds to export",
        timed(stage.call(Call::get("/v1/exports/stock"))).await?,
    ))
}

pub async fn bare_copy(stage: &Stage) -> anyhow::Result<Sample> {
    stage
        .sql("CREATE TABLE stock (sku text PRIMARY KEY, name text, total bigint NOT NULL)")
        .await?;
    let file = catalogue(IMPORT_ROWS);
    let copy = async {
        let mut copy = stage
            .db
            .copy_in_raw("COPY stock FROM STDIN (FORMAT csv, HEADER)")
            .await?;
        copy.send(file.as_bytes()).await?;
        Ok(copy.finish().await?)
    };
    Ok(Sample::default().with("seconds", timed(copy).await?))
}

/// An order row and a key row, 1,000 to a commit, with nothing else in the way.
pub async fn bare_insert(stage: &Stage) -> anyhow::Result<Sample> {
    stage.sql(
        "CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, sku text, quantity bigint, at timestamptz);
         CREATE TABLE keys (key text COLLATE \"C\" PRIMARY KEY, at timestamptz)",
    ).await?;
    let insert = "WITH placed AS (INSERT INTO orders (sku, quantity, at) SELECT 'hot', 1, now() FROM unnest($1))
        INSERT INTO keys SELECT unnest($1), now()";
    let mut db = stage.db.acquire().await?;
    let (mut rows, mut seconds) = (0.0, 0.0);
    while seconds < stage.duration.as_secs_f64() {
        let keys: Vec<String> = (0..1000).map(|_| new_key()).collect();
        seconds +=
            timed(async { Ok(sqlx::query(insert).bind(keys).execute(&mut *db).await?) }).await?;
        rows += 1000.0;
    }
    Ok(Sample::default().with("per second", rows / seconds))
}
