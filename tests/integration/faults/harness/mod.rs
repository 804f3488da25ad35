//! Three instances run a seeded mix of every command while faults strike. Each request and answer
//! is recorded, and the six guarantees are checked against the final state and the events.
//!
//! The seed fixes each client's commands and the order of faults, not how they interleave.

mod check;
mod history;
mod nemesis;
mod replay;
mod workload;

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use self::nemesis::{Cluster, FAULTS, Fault};
use crate::support::Guards;

const CLIENTS: u64 = 48;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Returns the violations. It goes on until `operations` are answered and `faults` have struck.
async fn run(seed: u64, guards: Guards, operations: u64, faults: &[Fault]) -> Vec<String> {
    let started = Instant::now();
    let mut cluster = Cluster::start(guards).await;
    let shop = workload::Shop::open(cluster.addresses(), operations).await;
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
    let violations = check::all(&shop, &cluster.deployment, &history).await;
    let resent = history
        .iter()
        .filter(|operation| operation.attempts > 1)
        .count();
    println!(
        "seed {seed}: {} operations, {resent} resent, {} faults, {} violations, {:.0?}",
        history.len(),
        faults.len(),
        violations.len(),
        started.elapsed()
    );
    violations
}

/// `scripts/faults` sets the variables for a long run.
#[tokio::test(flavor = "multi_thread")]
async fn the_guarantees_hold_while_faults_strike() {
    let first = setting("FAULT_FIRST_SEED", 1);
    for seed in first..first + setting("FAULT_SEEDS", 1) {
        let violations = run(
            seed,
            Guards::On,
            setting("FAULT_OPERATIONS", 5_000),
            &FAULTS,
        )
        .await;
        assert!(
            violations.is_empty(),
            "seed {seed}:\n{}",
            violations[..violations.len().min(20)].join("\n")
        );
    }
}

async fn assert_fails(guards: Guards, guarantee: &str) {
    let violations = run(1, guards, 3_000, &[]).await;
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
