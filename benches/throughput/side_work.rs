//! What readers, webhooks, searches and stock counts cost a sale, and how fast they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::{Router, routing::post};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use stocklock::loadtest::driver::{Call, Limit, drive};
use tokio_util::task::AbortOnDropHandle;

use crate::chores::{import_csv, import_skus, seconds_until};
use crate::orders::{batch_of, hot_order, order, place};
use crate::report::Sample;
use crate::rig::{API_KEY, CONNECTIONS, Stage};

pub const WEBHOOK_FLAGS: &[&str] = &["--webhook-allow-networks", "127.0.0.1/32"];
const COUNTS: u64 = 60_000;

/// 200 SSE readers whose filter matches nothing.
pub async fn idle_readers(stage: &Stage) -> anyhow::Result<Sample> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let open = |_| {
        let request = client.get(format!("{}/v1/events?type=order.shipped", stage.url));
        request
            .bearer_auth(API_KEY)
            .header("accept", "text/event-stream")
            .send()
    };
    let readers = try_join_all((0..200).map(open)).await?;
    anyhow::ensure!(readers.iter().all(|reader| reader.status() == 200));
    stage.load(CONNECTIONS, 201, hot_order).await
}

/// Takes 50 ms for each request, and counts them.
struct Receiver {
    url: String,
    requests: Arc<AtomicU64>,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    fn start() -> anyhow::Result<Self> {
        let requests = Arc::<AtomicU64>::default();
        let counter = requests.clone();
        let receive = async move |_body: String| {
            tokio::time::sleep(Duration::from_millis(50)).await;
            counter.fetch_add(1, Relaxed);
        };
        let listener = stocklock::service::listen(([127, 0, 0, 1], 0).into())?;
        let url = format!("http://{}/", listener.local_addr()?);
        let serving = axum::serve(listener, Router::new().route("/", post(receive)));
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving.into_future()));
        Ok(Self {
            url,
            requests,
            _serving,
        })
    }
}

async fn add_webhook(stage: &Stage, webhook: Value) -> anyhow::Result<()> {
    stage
        .call(Call::post("/v1/webhooks", webhook.to_string()))
        .await
        .map(drop)
}

/// 50 webhooks whose filter matches nothing.
pub async fn idle_webhooks(stage: &Stage) -> anyhow::Result<Sample> {
    let receiver = Receiver::start()?;
    for _ in 0..50 {
        add_webhook(
            stage,
            json!({"url": receiver.url, "types": ["order.shipped"]}),
        )
        .await?;
    }
    stage.load(CONNECTIONS, 201, hot_order).await
}

/// The time counts from the first delivery, and the orders are placed meanwhile.
pub async fn slow_receiver(stage: &Stage) -> anyhow::Result<Sample> {
    let (receiver, thousands) = (Receiver::start()?, 12);
    add_webhook(stage, json!({"url": receiver.url, "concurrency": 200})).await?;
    let orders = async {
        for _ in 0..thousands {
            stage.call(batch_of(1_000, || order("hot"))).await?;
        }
        Ok(())
    };
    let deliveries = async {
        seconds_until(async || Ok(receiver.requests.load(Relaxed) > 0)).await?;
        let first = receiver.requests.load(Relaxed);
        let is_done = async || Ok(receiver.requests.load(Relaxed) >= thousands * 1_000);
        anyhow::Ok((thousands * 1_000 - first) as f64 / seconds_until(is_done).await?)
    };
    let ((), rate) = tokio::try_join!(orders, deliveries)?;
    Ok(Sample::default().with("per second", rate))
}

/// 160 clients search 200,000 SKUs for a name that none has.
pub async fn searches(stage: &Stage) -> anyhow::Result<Sample> {
    import_skus(stage, 200_000).await?;
    let plan = stage.plan(160, Limit::Duration(stage.duration));
    let (_, ready, read) = tokio::try_join!(
        drive(&plan, |_| Call::get("/v1/stock?search=nothing"), |_, _| {}),
        stage.load(1, 200, |_| Call::get("/readyz")),
        stage.load(1, 200, |_| Call::get("/v1/stock/hot")),
    )?;
    let sample = Sample::default().with("readiness p99 ms", ready.get("p99 ms"));
    Ok(sample.with("one SKU's p99 ms", read.get("p99 ms")))
}

/// A file of 60,000 counts, 1% of them changed, while 256 clients buy those SKUs.
pub async fn counts(stage: &Stage) -> anyhow::Result<Sample> {
    let file = |changed: u64| {
        let row = |n| format!("sku-{n},{}\n", 100_000 + changed * u64::from(n % 100 == 0));
        (1..=COUNTS)
            .map(row)
            .fold("sku,on_hand\n".to_owned(), |file, row| file + &row)
    };
    let flags = ["--counted-at", "now"];
    import_csv(stage, &file(0), &flags).await?;
    let sale = stage.plan(CONNECTIONS, Limit::Duration(Duration::from_secs(300)));
    let random = |_| place(order(&format!("sku-{}", rand::random_range(1..=COUNTS))));
    let import = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let seconds = import_csv(stage, &file(7), &flags).await;
        sale.stop.cancel();
        seconds
    };
    let (sales, seconds) = tokio::try_join!(drive(&sale, random, |_, _| {}), import)?;
    let events = "SELECT count(*) FROM outbox, string_to_table(events, E'\\n') AS line
                  WHERE starts_with(line, 'stock.changed')";
    Ok(Sample::default()
        .with("seconds", seconds)
        .with("events", stage.number(events).await?)
        .with("buyers' p99 ms", stage.sample(&sales, 201)?.get("p99 ms")))
}
