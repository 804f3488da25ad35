//! How a Redis lock passes from its owner to the next waiter.

use std::time::Duration;

use redis::AsyncCommands;
use stocklock::txlock::*;

use super::{backends::Deployment, support::*};
use crate::servers::eventually;

/// In microseconds.
const FAR_FUTURE: u64 = 1 << 53;

/// A waiter that never retries by itself. `entry` is what the script notes after its ticket.
async fn add_waiter(node: &mut RedisHandle, prefix: &str, key: &str, token: &str, entry: &str) {
    let (lock, ticket) = (format!("{prefix}lock:{key}"), format!("{:020}", 1));
    let member = format!("{}:{lock}{ticket}{token}", lock.len());
    let mut add = redis::pipe();
    add.hset(
        format!("{prefix}waiters"),
        token,
        format!("{ticket} {entry}"),
    );
    add.zadd(format!("{prefix}queue"), member, 0);
    add.exec_async(node).await.unwrap();
}

#[tokio::test]
async fn a_dead_redis_waiter_is_removed_although_nobody_asks_for_its_key() {
    let on = Deployment::redis().await;
    let (prefix, url) = (&on.settings.options.prefix, &on.settings.urls[0]);
    let mut node = RedisHandle::open(url).unwrap().with_timeout(LONG);
    add_waiter(&mut node, prefix, "forgotten", "dead.1", "1").await;
    let holder = Holder::start(&on.client(), queue_for(&["k"])).await;
    let brief = LockRequest::new(["k"]).wait(Duration::from_millis(200));
    eventually("the queue and the waiters are gone", async || {
        touch(&on.client(), brief.clone()).await.unwrap_err();
        let shared = ["queue", "waiters"].map(|key| format!("{prefix}{key}"));
        node.exists::<_, u32>(&shared).await.unwrap() == 0
    })
    .await;
    holder.release().await;
}

#[tokio::test]
async fn a_redis_release_wakes_the_first_waiter() {
    let on = Deployment::redis().await;
    let locks = on.client();
    let holder = Holder::start(&locks, queue_for(&["k"])).await;
    let (prefix, url) = (&on.settings.options.prefix, &on.settings.urls[0]);
    let mut node = RedisHandle::open(url).unwrap().with_timeout(LONG);
    add_waiter(&mut node, prefix, "k", "me.1", &FAR_FUTURE.to_string()).await;

    holder.release().await;

    let woken: Vec<(String, [String; 2])> = node.xrange_all(format!("{prefix}wake")).await.unwrap();
    assert!(matches!(&woken[..], [(_, [_, tokens])] if tokens == "me.1"));
    let many = LockRequest::new(["j", "k", "k0", "l"]).skip_busy();
    assert_eq!(touch(&locks, many).await.unwrap().busy_keys(), ["k"]);
    assert!(
        !is_free(&locks, "k").await,
        "the key is kept for the waiter"
    );
}

#[tokio::test]
async fn a_release_hands_the_lock_only_to_a_new_waiter_that_wants_no_other_key() {
    let on = Deployment::redis().await;
    let (prefix, url) = (&on.settings.options.prefix, &on.settings.urls[0]);
    let mut node = RedisHandle::open(url).unwrap().with_timeout(LONG);
    let its_ttl = 10 * LONG.as_millis();
    for (name, accepts_until, keys, is_handed_over) in [
        ("new", FAR_FUTURE, 1, true),
        ("old", 1, 1, false),
        ("wide", FAR_FUTURE, 2, false),
    ] {
        let holder = Holder::start(&on.client(), queue_for(&[name, "other"])).await;
        let last_fence = holder.lease.fence().unwrap();
        let entry = format!("{FAR_FUTURE} {accepts_until} {keys} {its_ttl}");
        add_waiter(&mut node, prefix, name, name, &entry).await;

        holder.release().await;

        let lock = format!("{prefix}lock:{name}");
        let owner: Option<String> = node.get(&lock).await.unwrap();
        assert_eq!(owner.as_deref(), is_handed_over.then_some(name));
        let woken: Vec<(String, [String; 2])> =
            node.xrange_all(format!("{prefix}wake")).await.unwrap();
        let (_, [_, news]) = woken.last().unwrap();
        if is_handed_over {
            let fence = news.strip_prefix("new=").unwrap();
            assert!(fence.parse::<u64>().unwrap() > last_fence);
            assert!(node.pttl::<_, u128>(&lock).await.unwrap() > LONG.as_millis());
        } else {
            assert_eq!(news, name);
        }
    }
}

/// What a waiter with this `ttl` gets from news of a hand-over that comes after `delay`, while
/// another owner has the lock.
async fn after_news_of_a_hand_over(ttl: Duration, delay: Duration) -> Lease {
    let mut on = Deployment::redis().await;
    let holder = Holder::start(&on.client(), queue_for(&["k"])).await;
    on.settings.options.ttl = ttl;
    let locks = on.client();
    let waiter = tokio::spawn(async move { touch(&locks, queue_for(&["k"])).await });
    on.queued("k", 1).await;
    tokio::time::sleep(delay).await;

    let (prefix, url) = (&on.settings.options.prefix, &on.settings.urls[0]);
    let mut node = RedisHandle::open(url).unwrap().with_timeout(LONG);
    on.queued("k", 1).await;
    let tokens: Vec<String> = node.hkeys(format!("{prefix}waiters")).await.unwrap();
    let news = [("tokens", format!("{}=7", tokens[0]))];
    let _: String = node
        .xadd(format!("{prefix}wake"), "*", &news)
        .await
        .unwrap();

    let mut waiter = std::pin::pin!(waiter);
    match tokio::time::timeout(Duration::from_millis(300), &mut waiter).await {
        Ok(ended) => ended,
        Err(_) => {
            holder.release().await;
            waiter.await
        }
    }
    .unwrap()
    .unwrap()
}

#[tokio::test]
async fn a_waiter_believes_only_prompt_news_of_a_hand_over() {
    let believes = async |ttl, delay| {
        let lease = after_news_of_a_hand_over(ttl, Duration::from_millis(delay)).await;
        lease.fence() == Some(7)
    };
    eventually("prompt news is believed", async || believes(LONG, 0).await).await;
    let short = Duration::from_millis(60);
    assert!(!believes(short, 60).await, "its lease could have ended");
    assert!(!believes(LONG, 1000).await, "Redis has refused it since");
}
