//! A Redis with little memory, or with an ACL.

use futures_util::future::join_all;
use serde_json::json;

use super::support::*;
use crate::servers::eventually;
use crate::support::{Deployment, count_status};

const QUEUE: (&str, &str) = ("STOCKLOCK_QUEUE_STREAM", "orders");
const MAXMEMORY: u64 = 8 << 20;
/// Limits are checked between calls of a script, each of which adds up to this much.
const ONE_CALL: u64 = 400 << 10;

async fn small_redis(policy: &str) -> Deployment {
    let deployment = Deployment::new().await;
    let maxmemory = MAXMEMORY.to_string();
    for (name, value) in [
        ("appendonly", "no"),
        ("maxmemory", &maxmemory),
        ("maxmemory-policy", policy),
    ] {
        redis::<()>(&deployment, &["CONFIG", "SET", name, value]).await;
    }
    deployment
}

async fn bytes_of(deployment: &Deployment, key: &str) -> u64 {
    redis(deployment, &["MEMORY", "USAGE", key, "SAMPLES", "0"]).await
}

async fn send_commands(deployment: &Deployment, keys: std::ops::Range<usize>) {
    let mut commands = redis::pipe();
    for key in keys {
        commands
            .cmd("XADD")
            .arg(&["orders", "*", "command", &place(key, "gig")]);
    }
    let client = redis::Client::open(deployment.redis.url()).unwrap();
    commands
        .exec(&mut client.get_connection().unwrap())
        .unwrap();
    let is_empty = async || redis::<u64>(deployment, &["XLEN", "orders"]).await == 0;
    eventually("every command is answered", is_empty).await;
}

#[tokio::test]
async fn events_and_results_keep_to_their_share_of_maxmemory() {
    for policy in ["noeviction", "allkeys-lru"] {
        let deployment = small_redis(policy).await;
        let api = deployment.start_with(&[QUEUE]).await;
        api.create("gig", 100_000).await;
        // More than fits into this Redis.
        for round in 0..12 {
            send_commands(&deployment, round * 1_000..(round + 1) * 1_000).await;
        }
        caught_up(&api, "redis").await;
        assert!(bytes_of(&deployment, STREAM).await < MAXMEMORY / 4 + ONE_CALL);
        assert!(bytes_of(&deployment, "orders:results").await < MAXMEMORY / 16 + ONE_CALL);
        let kept = entries(&deployment, STREAM).await;
        assert!(kept.iter().map(sequence).eq(sequence(&kept[0])..=12_001));
        redis::<()>(&deployment, &["SET", "another-application", "works"]).await;
        let stats: String = redis(&deployment, &["INFO", "stats"]).await;
        assert!(stats.contains("evicted_keys:0\r"), "{stats}");
    }
}

#[tokio::test]
async fn events_wait_while_others_have_nearly_filled_redis() {
    let deployment = small_redis("noeviction").await;
    let api = deployment.start().await;
    let fill = "for i = 1, 10000 do
        local used = string.match(redis.call('INFO', 'memory'), 'used_memory:(%d+)')
        if tonumber(used) > 0.95 * ARGV[1] then break end
        redis.call('RPUSH', KEYS[1], string.rep('x', 8000)) end";
    redis::<()>(
        &deployment,
        &["EVAL", fill, "1", "other", &MAXMEMORY.to_string()],
    )
    .await;
    api.create("gig", 1).await;
    until_sink_error(&api, "redis", "90% of its maxmemory").await;
    redis::<()>(&deployment, &["DEL", "other"]).await;
    until_stream_is_the_feed(&deployment, &api).await;
}

#[tokio::test]
async fn a_stream_that_is_evicted_again_and_again_is_resent_ever_more_slowly() {
    let deployment = small_redis("allkeys-lru").await;
    let api = deployment.start().await;
    api.create("gig", 10_000).await;
    buy_many(&api, "gig", 1_000).await;
    caught_up(&api, "redis").await;
    // With less than an empty Redis uses, it evicts every key.
    let set_maxmemory = async |bytes| {
        redis::<()>(&deployment, &["CONFIG", "SET", "maxmemory", bytes]).await;
    };
    for _ in 0..2 {
        until_stream_is_the_feed(&deployment, &api).await;
        set_maxmemory("1").await;
        let is_evicted = async || !redis::<bool>(&deployment, &["EXISTS", STREAM]).await;
        eventually("the stream is evicted", is_evicted).await;
        set_maxmemory("8mb").await;
    }
    until_sink_error(&api, "redis", "lost the stream 2 times in a row").await;
    until_stream_is_the_feed(&deployment, &api).await;
    until_sink(&api, "redis", "state", json!("active")).await;
}

#[tokio::test]
async fn the_documented_acl_is_enough_for_locks_the_stream_and_the_queue() {
    let deployment = small_redis("noeviction").await;
    let url = documented_user(&deployment.redis, &["~orders*"]);
    let few = ("STOCKLOCK_EVENT_STREAM_MAX_ENTRIES", "200");
    let settings = [QUEUE, few, ("REDIS_URL", &url)];
    let (one, two) = tokio::join!(
        deployment.start_with(&settings),
        deployment.start_with(&settings)
    );
    one.create("gig", 100_000).await;
    caught_up(&one, "redis").await;
    // A group with an unacknowledged entry makes the relay use all its commands.
    redis::<()>(&deployment, &["XGROUP", "CREATE", STREAM, "slow", "0"]).await;
    redis::<()>(
        &deployment,
        &["XREADGROUP", "GROUP", "slow", "c", "STREAMS", STREAM, ">"],
    )
    .await;
    eventually("an instance has waited for a lock", async || {
        let replies = join_all((0..20).flat_map(|_| [one.buy("gig", 1), two.buy("gig", 1)])).await;
        assert_eq!(count_status(&replies, 201), 40);
        one.metric("lock_contended_total").await > 0.0
    })
    .await;
    send_commands(&deployment, 0..2_000).await;
    until_sink_error(&one, "redis", "slow is behind").await;
    redis::<()>(&deployment, &["XGROUP", "DESTROY", STREAM, "slow"]).await;
    caught_up(&one, "redis").await;

    let denied: Vec<redis::Value> = redis(&deployment, &["ACL", "LOG"]).await;
    assert!(denied.is_empty(), "{denied:?}");
}

#[tokio::test]
async fn an_acl_that_hides_memory_use_stops_the_stream_and_the_queue_visibly() {
    let deployment = Deployment::new().await;
    let url = documented_user(&deployment.redis, &["~orders*"]);
    let allow = async |rule: &str| {
        redis::<()>(&deployment, &["ACL", "SETUSER", "stocklock", rule]).await;
    };
    allow("-memory").await;
    let api = deployment.start_with(&[QUEUE, ("REDIS_URL", &url)]).await;
    api.create("gig", 10).await;
    until_sink_error(&api, "redis", "needs MEMORY").await;
    allow("-info").await;
    until_sink_error(&api, "redis", "needs INFO").await;
    let cure = async {
        until_queue_error(&api, "needs INFO").await;
        allow("+info").await;
        allow("+memory|usage").await;
    };
    tokio::join!(send_commands(&deployment, 0..1), cure);
    until_stream_is_the_feed(&deployment, &api).await;
}
