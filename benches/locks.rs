//! Each lock back end's rate and hand-over latency, on private servers, as a Markdown table.
//!
//! `cargo bench --all-features --bench locks [-- SECONDS_PER_MEASUREMENT]`

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use stocklock::{
    embedded::{Options, Postgres, Redis, RedisCluster, Sentinel},
    txlock::{BackendKind, LockError, LockOptions, LockRequest, LockSettings, Locks},
};
use tokio::sync::oneshot;

const WAIT: Duration = Duration::from_secs(30);
/// Time for the waiter to reach the queue before the holder lets go.
const HOLD: Duration = Duration::from_millis(5);

#[tokio::main]
async fn main() -> Result<()> {
    let seconds = std::env::args().skip(1).find(|arg| !arg.starts_with("--"));
    let seconds = seconds.map_or(Ok(3.0), |text| text.parse());
    let time = Duration::try_from_secs_f64(seconds.context("give the seconds as a number")?)?;

    let postgres = Postgres::start(Options::temporary()).await?;
    let start = || Redis::start(Options::temporary());
    let nodes = [start().await?, start().await?, start().await?];
    let sentinel = Sentinel::start(&nodes[0]).await?;
    let cluster = RedisCluster::start(Options::temporary()).await?;
    #[cfg(feature = "zookeeper")]
    let zookeeper = stocklock::embedded::ZooKeeper::start(Options::temporary()).await?;

    println!(
        "| Back end | 1 client, locks/s | 8 clients on 8 keys, locks/s | 8 clients on 1 key, \
         locks/s | 128 keys at once, locks/s | Hand-over p50, ms | Hand-over p99, ms |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (backend, urls) in [
        (BackendKind::Redis, vec![]),
        (BackendKind::Sentinel, vec![sentinel.url()]),
        (BackendKind::Cluster, cluster.urls()),
        (BackendKind::Redlock, nodes.iter().map(Redis::url).collect()),
        (BackendKind::Postgres, vec![postgres.url()]),
        #[cfg(feature = "zookeeper")]
        (BackendKind::Zookeeper, vec![zookeeper.address()]),
    ] {
        let settings = LockSettings {
            backend,
            urls,
            redis_url: Some(nodes[0].url()),
            sentinel_name: Some(Sentinel::SERVICE.into()),
            options: LockOptions {
                timeout: WAIT,
                ..LockOptions::default()
            },
            ..LockSettings::default()
        };
        let locks = Locks::from_settings(&settings)?;
        let many: Vec<_> = (0..128).map(|key| format!("many-{key}")).collect();
        let own = |client| vec![format!("own-{client}")];
        rate(&locks, 8, time / 3, own).await?;
        let rates = [
            rate(&locks, 1, time, own).await?,
            rate(&locks, 8, time, own).await?,
            rate(&locks, 8, time, |_| vec!["hot".into()]).await?,
            rate(&locks, 1, time, |_| many.clone()).await?,
        ];
        let micros = hand_over(&locks, &Locks::from_settings(&settings)?, time).await?;
        let rates = rates.map(|rate| format!("{rate:.0}")).join(" | ");
        let [p50, p99] = [0.5, 0.99].map(|q| micros.value_at_quantile(q) as f64 / 1000.0);
        println!("| {backend} | {rates} | {p50:.2} | {p99:.2} |");
    }
    Ok(())
}

/// Locks taken and released per second, with no work in between.
async fn rate(
    locks: &Locks,
    clients: usize,
    time: Duration,
    keys: impl Fn(usize) -> Vec<String>,
) -> Result<f64> {
    let started = Instant::now();
    let client = async |client| {
        let request = LockRequest::new(keys(client)).wait(WAIT);
        let mut taken = 0;
        while started.elapsed() < time {
            let once = locks.run(request.clone(), async |_| Ok::<_, LockError>(1));
            taken += once.await?;
        }
        anyhow::Ok(taken)
    };
    let taken: u32 = try_join_all((0..clients).map(client)).await?.iter().sum();
    Ok(f64::from(taken) / started.elapsed().as_secs_f64())
}

/// Microseconds from the end of one holder's work to the start of a queued client's.
async fn hand_over(holder: &Locks, waiter: &Locks, time: Duration) -> Result<Histogram<u64>> {
    let mut micros = Histogram::new(3)?;
    let request = LockRequest::new(["baton"]).wait(WAIT);
    let started = Instant::now();
    while started.elapsed() < time {
        let (taken, is_taken) = oneshot::channel();
        let hold = holder.run(request.clone(), async |_| {
            let _ = taken.send(());
            tokio::time::sleep(HOLD).await;
            anyhow::Ok(Instant::now())
        });
        let follow = async {
            is_taken.await?;
            let work = async |lease: stocklock::txlock::Lease| Ok((Instant::now(), lease));
            waiter.run(request.clone(), work).await
        };
        let (released, (received, lease)) = tokio::try_join!(hold, follow)?;
        if !lease.is_uncontended() {
            micros.record((received - released).as_micros() as u64)?;
        }
    }
    anyhow::ensure!(!micros.is_empty(), "the waiter never had to queue");
    Ok(micros)
}
