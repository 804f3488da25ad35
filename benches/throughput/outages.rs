//! How long buyers wait, and how fast they are served, when something fails in mid-sale.

use std::time::Duration;

use nix::sys::signal::Signal;
use stocklock::loadtest::driver::{Limit, Plan, Stats, TICK, drive};
use tokio::time::sleep;

use crate::orders::{hot_order, order, place};
use crate::report::Sample;
use crate::rig::{CONNECTIONS, PLENTY, Rig, Stage};

const BEFORE: Duration = Duration::from_secs(2);
const DURING: Duration = Duration::from_secs(6);

fn longest_wait_ms(stats: &Stats) -> f64 {
    stats.latency_at(1.0).as_secs_f64() * 1e3
}

/// Freezes the second instance while it is inside a transaction on the hot SKU.
pub async fn frozen_instance(stage: &Stage) -> anyhow::Result<Sample> {
    stage
        .create(serde_json::json!({"sku": "other", "total": PLENTY}))
        .await?;
    let on = |instance: usize| {
        Plan::new(
            vec![stage.targets[instance].clone()],
            64,
            Limit::Duration(DURING),
        )
    };
    let is_caught = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL";
    let frozen = on(1);
    let meanwhile = async {
        loop {
            sleep(TICK).await;
            stage.signal(1, Signal::SIGSTOP)?;
            sleep(TICK).await;
            if stage.number(is_caught).await? > 0.0 {
                break;
            }
            anyhow::ensure!(
                !frozen.stop.is_cancelled(),
                "never caught inside a transaction"
            );
            stage.signal(1, Signal::SIGCONT)?;
        }
        let plan = on(0);
        let sales = tokio::try_join!(
            drive(&plan, hot_order, |_, _| {}),
            drive(&plan, |_| place(order("other")), |_, _| {})
        );
        stage.signal(1, Signal::SIGCONT).and(sales)
    };
    let victims = async {
        drive(&frozen, hot_order, |_, _| {})
            .await
            .inspect(|_| frozen.stop.cancel())
    };
    let (_, (hot, other)) = tokio::try_join!(victims, meanwhile)?;
    stage.sample(&hot, 201).and(stage.sample(&other, 201))?;
    let sample = Sample::default().with(
        "longest wait for its SKU, ms",
        longest_wait_ms(&hot) + TICK.as_secs_f64() * 1e3,
    );
    Ok(sample.with("for another SKU, ms", longest_wait_ms(&other)))
}

/// Redis stops answering, which costs more than a refused connection. The rate is for that time.
pub async fn frozen_redis(rig: &Rig, stage: &Stage) -> anyhow::Result<Sample> {
    let plan = stage.plan(CONNECTIONS, Limit::Duration(BEFORE + DURING));
    let freeze = async {
        sleep(BEFORE).await;
        rig.redis.signal(Signal::SIGSTOP)
    };
    let result = tokio::try_join!(drive(&plan, hot_order, |_, _| {}), freeze);
    rig.redis.signal(Signal::SIGCONT)?;
    let (stats, ()) = result?;
    stage.sample(&stats, 201)?;
    let during = stats
        .timeline
        .iter()
        .skip(BEFORE.div_duration_f64(TICK) as usize);
    let rate = during.map(|tick| tick.accepted).sum::<u64>() as f64 / DURING.as_secs_f64();
    Ok(Sample::default()
        .with("per second", rate)
        .with("longest wait, ms", longest_wait_ms(&stats)))
}
