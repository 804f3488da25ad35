//! Sales go on without Redis, and return to it.

use nix::sys::signal::Signal;

use crate::servers::{RedisPair, eventually};
use crate::support::{Api, Deployment, Proxy, count_status, rush};

/// Twenty orders succeed, and readiness and metrics come to report `healthy`.
async fn assert_sells(api: &Api, healthy: bool) {
    let reports = async || {
        assert_eq!(
            count_status(&rush(20, |_| api.buy("gig", 1)).await, 201),
            20
        );
        api.get("/readyz").await.expect(200)["lock"]["healthy"] == healthy
    };
    eventually("readiness tells the lock's health", reports).await;
    let counter = if healthy {
        "lock_acquisitions_total"
    } else {
        "lock_bypassed_total"
    };
    let before = api.metric(counter).await;
    api.buy("gig", 1).await.expect(201);
    assert!(api.metric(counter).await > before);
}

#[tokio::test]
async fn redis_may_be_down_at_the_start_frozen_slow_or_killed() {
    let mut deployment = Deployment::new().await;
    let proxy = Proxy::start(&deployment.redis.url(), deployment.redis.port()).await;
    deployment.redis.kill().await.unwrap();
    let api = deployment.start_with(&[("REDIS_URL", &proxy.url)]).await;
    api.create("gig", 1_000_000).await;
    assert_sells(&api, false).await;
    assert_eq!(api.metric("lock_up").await, 0.0);
    deployment.redis.restart().await.unwrap();
    assert_sells(&api, true).await;

    deployment.redis.signal(Signal::SIGSTOP).unwrap();
    assert_sells(&api, false).await;
    deployment.redis.signal(Signal::SIGCONT).unwrap();
    assert_sells(&api, true).await;

    proxy.delay_replies(150);
    assert_sells(&api, false).await;
    proxy.delay_replies(0);
    assert_sells(&api, true).await;
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn locks_follow_a_sentinel_failover() {
    let (deployment, mut pair) = tokio::join!(Deployment::new(), RedisPair::start());
    let (sentinel, primary) = (pair.sentinel.url(), pair.primary.url());
    let settings = [
        ("STOCKLOCK_LOCK_BACKEND", "sentinel"),
        ("STOCKLOCK_LOCK_URLS", &sentinel),
        ("REDIS_URL", &primary),
        (
            "STOCKLOCK_SENTINEL_NAME",
            stocklock::embedded::Sentinel::SERVICE,
        ),
    ];
    let api = deployment.start_with(&settings).await;
    api.create("gig", 1_000_000).await;
    assert_sells(&api, true).await;
    pair.primary.kill().await.unwrap();
    api.buy("gig", 1).await.expect(201);
    pair.failed_over().await;
    assert_sells(&api, true).await;
}
