//! What locks cost, and how they behave when servers fail.

use std::time::Duration;

use nix::sys::signal::Signal;
use redis::AsyncCommands;
use stocklock::{embedded::Sentinel, txlock::*};

use super::{backends::Deployment, support::*};
use crate::servers::{self, RedisPair, eventually};
use crate::support::Proxy;

fn fail_open() -> LockOptions {
    LockOptions {
        fail_open: true,
        slow: LONG,
        ..LockOptions::default()
    }
}

async fn runs_locked(locks: &Locks) -> bool {
    let lease = touch(locks, queue_for(&["k"])).await;
    lease.is_ok_and(|lease| lease.is_locked())
}

async fn recovers(locks: &Locks) {
    eventually("the lock is used again", async || runs_locked(locks).await).await;
    eventually("it is healthy", async || locks.is_healthy()).await;
}

#[tokio::test]
async fn redis_takes_any_number_of_keys_in_one_round_trip_and_releases_in_one() {
    let redis = servers::redis().await;
    let proxy = Proxy::start(&redis.url(), redis.port()).await;
    let locks = locks_at(&proxy.url, patient());
    assert!(locks.check().await);
    for (count, round_trips) in [(0, 0), (1, 2), (20_500, 2)] {
        proxy.take_exchanges();
        let keys = (0..count).map(|n| n.to_string());
        touch(&locks, LockRequest::new(keys)).await.unwrap();
        assert_eq!(proxy.take_exchanges(), round_trips);
    }
    let mut node = RedisHandle::open(&redis.url()).unwrap().with_timeout(LONG);
    let left: Vec<String> = node.keys("*").await.unwrap();
    assert!(matches!(&left[..], [only] if only.ends_with("fence")));
}

#[tokio::test]
async fn too_many_keys_is_an_error_and_no_outage() {
    let locks = Deployment::postgres().await.client();
    let keys = |count| LockRequest::new((0..count).map(|n: u32| n.to_string()));
    touch(&locks, keys(1024)).await.unwrap();
    let refused = touch(&locks, keys(1025)).await;
    assert!(matches!(refused, Err(LockError::TooManyKeys(1024))));
    assert!(locks.is_healthy());
}

#[tokio::test]
async fn a_full_postgres_lock_pool_is_busy_and_no_outage() {
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1);
    let pool = pool.connect(&servers::database().await).await.unwrap();
    let options = LockOptions {
        timeout: Duration::from_secs(2),
        ..patient()
    };
    let locks = Locks::postgres(pool, options).unwrap();
    let holder = Holder::start(&locks, queue_for(&["a"])).await;
    assert!(!is_free(&locks, "b").await && locks.is_healthy());
    holder.release().await;
    assert!(is_free(&locks, "b").await);
}

#[tokio::test]
async fn an_absent_redis_stops_the_work_unless_failing_open() {
    let mut redis = servers::redis().await;
    redis.kill().await.unwrap();
    let closed = locks_at(&redis.url(), LockOptions::default());
    let open = locks_at(&redis.url(), fail_open());

    let refused = touch(&closed, queue_for(&["k"])).await;
    assert!(matches!(refused, Err(LockError::Unavailable(_))));
    assert!(!touch(&open, queue_for(&["k"])).await.unwrap().is_locked());
    assert!(!open.is_healthy() && !closed.is_healthy());
    assert_eq!(open.stats().ran_without_lock, 1);

    redis.restart().await.unwrap();
    recovers(&closed).await;
    recovers(&open).await;
}

#[tokio::test]
async fn a_restart_between_calls_goes_unnoticed_and_the_fence_keeps_rising() {
    let (mut redis, locks) = redis_locks().await;
    let before = touch(&locks, queue_for(&["k"])).await.unwrap();
    redis.kill().await.unwrap();
    redis.restart().await.unwrap();
    let after = touch(&locks, queue_for(&["k"])).await.unwrap();
    assert!(after.fence() > before.fence());
}

#[tokio::test]
async fn a_frozen_redis_costs_one_timeout_and_no_more() {
    let redis = servers::redis().await;
    let locks = locks_at(&redis.url(), fail_open());
    recovers(&locks).await;
    redis.signal(Signal::SIGSTOP).unwrap();
    assert!(!runs_locked(&locks).await);
    let waited = locks.stats().total_wait;

    for _ in 0..100 {
        assert!(!runs_locked(&locks).await);
    }

    assert_eq!(locks.stats().total_wait, waited);
    redis.signal(Signal::SIGCONT).unwrap();
    recovers(&locks).await;
}

#[tokio::test]
async fn a_slow_redis_is_bypassed_until_it_is_quick_again() {
    let redis = servers::redis().await;
    let proxy = Proxy::start(&redis.url(), redis.port()).await;
    let options = LockOptions {
        fail_open: true,
        slow: Duration::from_millis(100),
        ..patient()
    };
    let locks = locks_at(&proxy.url, options);
    proxy.delay_replies(150);
    eventually("it is bypassed", async || !runs_locked(&locks).await).await;
    proxy.delay_replies(0);
    recovers(&locks).await;
}

#[tokio::test]
async fn an_acquire_whose_reply_is_lost_is_released() {
    let redis = servers::redis().await;
    let proxy = Proxy::start(&redis.url(), redis.port()).await;
    let options = LockOptions {
        timeout: Duration::from_secs(1),
        ttl: 10 * LONG,
        ..patient()
    };
    let locks = locks_at(&proxy.url, options);
    recovers(&locks).await;
    proxy.mute(true);
    assert!(!runs_locked(&locks).await);
    proxy.mute(false);
    recovers(&locks).await;
}

#[tokio::test]
async fn sentinel_leads_to_the_new_primary() {
    let mut pair = RedisPair::start().await;
    let (urls, primary) = ([pair.sentinel.url()], pair.primary.url());
    let node = RedisHandle::sentinel(&urls, Sentinel::SERVICE, Some(&primary)).unwrap();
    let locks = Locks::redis(node, LockOptions::default()).unwrap();
    recovers(&locks).await;
    pair.primary.kill().await.unwrap();
    pair.failed_over().await;
    recovers(&locks).await;
}

#[tokio::test]
async fn a_handle_reconnects_after_readonly() {
    let (redis, other) = (servers::redis().await, servers::redis().await);
    let mut node = RedisHandle::open(&redis.url()).unwrap().with_timeout(LONG);
    let before: u64 = node.client_id().await.unwrap();
    let mut demote = redis::cmd("REPLICAOF");
    demote.arg("127.0.0.1").arg(other.port());
    demote.exec_async(&mut node).await.unwrap();
    assert_eq!(node.client_id::<u64>().await.unwrap(), before);

    assert!(node.set::<_, _, ()>("k", 1).await.is_err());

    assert_ne!(node.client_id::<u64>().await.unwrap(), before);
}

#[tokio::test]
async fn redlock_needs_only_a_majority() {
    let mut nodes = futures_util::future::join_all((0..3).map(|_| servers::redis())).await;
    let urls: Vec<_> = nodes.iter().map(|node| node.url()).collect();
    let locks = Locks::redlock(&urls, patient()).unwrap();
    nodes[0].signal(Signal::SIGSTOP).unwrap();
    let without_waiting_for_it = async {
        let holder = Holder::start(&locks, queue_for(&["k"])).await;
        assert!(!is_free(&locks, "k").await);
        holder.release().await;
        assert!(is_free(&locks, "k").await);
    };
    tokio::time::timeout(LONG / 2, without_waiting_for_it)
        .await
        .unwrap();

    nodes[0].kill().await.unwrap();
    nodes[1].kill().await.unwrap();
    let refused = touch(&locks, queue_for(&["k"])).await;
    assert!(matches!(refused, Err(LockError::Unavailable(_))));
}

async fn survives_a_restart(
    backend: BackendKind,
    url: String,
    server: &mut stocklock::embedded::Server,
) {
    let settings = LockSettings {
        backend,
        urls: vec![url],
        options: LockOptions {
            timeout: Duration::from_secs(2),
            ..fail_open()
        },
        ..LockSettings::default()
    };
    let locks = Locks::from_settings(&settings).unwrap();
    recovers(&locks).await;
    let holder = Holder::start(&locks, queue_for(&["k"])).await;
    server.kill().await.unwrap();
    holder.lease.lost().await;
    holder.release().await;
    assert!(!runs_locked(&locks).await);
    server.restart().await.unwrap();
    recovers(&locks).await;
}

#[tokio::test]
async fn postgres_locks_come_back_after_a_restart() {
    let mut server = servers::postgres().await;
    survives_a_restart(BackendKind::Postgres, server.url(), &mut server).await;
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
async fn zookeeper_locks_come_back_after_a_restart() {
    use stocklock::embedded::{Options, ZooKeeper};
    let mut server = ZooKeeper::start(Options::temporary()).await.unwrap();
    survives_a_restart(BackendKind::Zookeeper, server.address(), &mut server).await;
}
