//! Three instances run a seeded mix of every command while faults strike. Each request and answer
//! is recorded, and the six guarantees are checked against the final state and the events.
//!
//! The seed fixes each client's commands and the order of faults, not how they interleave.

mod catalogue;
mod check;
mod history;
mod ledger;
mod nemesis;
mod refusals;
mod replay;
mod workload;

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use self::nemesis::{Cluster, FAULTS, Fault};
use crate::support::Guards;

const CLIENTS: u64 = 48;
const MANY_ITEMS: usize = 3_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Returns the violations. It goes on until `operations` are answered and `faults` have struck.
async fn run(
    seed: u64,
    items: usize,
    guards: Guards,
    operations: u64,
    faults: &[Fault],
) -> Vec<String> {
    let started = Instant::now();
    let mut cluster = Cluster::start(guards).await;
    let shop = workload::Shop::open(cluster.addresses(), operations, items).await;
    let stop = CancellationToken::new();
    let clients: Vec<_> = (0..CLIENTS)
        .map(|n| {
            tokio::spawn(workload::client(
                shop.clone(),
                seed * 1000 + n,
                stop.clone(),
            ))
        })
        .collect();
    cluster
        .torment(seed, faults, || shop.answered() as f64 / operations as f64)
        .await;
    stop.cancel();
    let mut history = Vec::new();
    for client in clients {
        history.extend(client.await.unwrap());
    }
    let checks_started = Instant::now();
    let violations = check::all(&shop, &cluster.deployment, &history).await;
    let resent = history
        .iter()
        .filter(|operation| operation.attempts > 1)
        .count();
    println!(
        "seed {seed}, {items} more SKUs: {} operations, {resent} resent, {} faults, {} violations, {:.0?} with {:.0?} of checks",
        history.len(),
        faults.len(),
        violations.len(),
        started.elapsed(),
        checks_started.elapsed()
    );
    violations
}

/// Odd seeds run on a few busy SKUs, and even seeds on thousands. The two kinds are separate
/// tests, so that they run side by side. `scripts/faults` sets the variables for a long run.
async fn assert_guarantees_hold(items: usize) {
    let first = setting("FAULT_FIRST_SEED", 1);
    let seeds = first..first + setting("FAULT_SEEDS", 2);
    for seed in seeds.filter(|seed| (seed % 2 == 0) == (items > 0)) {
        let operations = setting("FAULT_OPERATIONS", 5_000);
        let violations = run(seed, items, Guards::On, operations, &FAULTS).await;
        assert!(
            violations.is_empty(),
            "seed {seed}:\n{}",
            violations[..violations.len().min(20)].join("\n")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_guarantees_hold_while_faults_strike() {
    assert_guarantees_hold(0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_guarantees_hold_while_faults_strike_thousands_of_skus() {
    assert_guarantees_hold(MANY_ITEMS).await;
}

async fn assert_fails(guards: Guards, guarantee: &str) {
    let violations = run(1, 0, guards, 3_000, &[]).await;
    assert!(
        violations
            .iter()
            .any(|violation| violation.starts_with(guarantee)),
        "{violations:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn control_without_version_check_is_caught() {
    assert_fails(Guards::NoVersionCheck, "1 ").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn control_without_unique_keys_is_caught() {
    assert_fails(Guards::NoUniqueKeys, "4 ").await;
}
