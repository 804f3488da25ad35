use nix::sys::signal::Signal;
use serde_json::json;

use super::support::*;
use crate::servers::{self, RedisPair, eventually};
use crate::support::{Deployment, one_instance};

#[tokio::test]
async fn an_instance_killed_between_commit_and_publish_loses_nothing() {
    let (deployment, first) = one_instance().await;
    first.create("gig", 1_000).await;
    caught_up(&first, "redis").await;
    // With the feed's row locked, a commit cannot be numbered, and so not published.
    let mut blocker = deployment.db.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM feed FOR UPDATE");
    lock.execute(&mut *blocker).await.unwrap();
    buy_many(&first, "gig", 600).await;
    first.end(Signal::SIGKILL).await;
    blocker.rollback().await.unwrap();
    assert_eq!(entries(&deployment, STREAM).await.len(), 1);

    let second = deployment.start().await;
    assert_eq!(feed(&second).await.len(), 601);
    until_stream_is_the_feed(&deployment, &second).await;
    assert_feed_matches_orders(&second).await;
}

#[tokio::test]
async fn a_frozen_relay_is_replaced_and_adds_nothing_when_it_thaws() {
    let (deployment, frozen) = one_instance().await;
    frozen.create("gig", 100_000).await;
    caught_up(&frozen, "redis").await;
    let other = deployment.start().await;
    let sale = Sale::start(&[&frozen, &other], "gig");
    sale.sells_more().await;
    frozen.signal(Signal::SIGSTOP);
    sale.sells_more().await;
    let due = feed(&other).await.len();
    let has_moved_on = async || entries(&deployment, STREAM).await.len() >= due;
    eventually("the other instance relays", has_moved_on).await;
    frozen.signal(Signal::SIGCONT);
    sale.sells_more().await;
    sale.end().await;
    until_stream_is_the_feed(&deployment, &other).await;
}

#[tokio::test]
async fn redis_killed_mid_sale_gets_every_event_once_and_in_order() {
    let (mut deployment, api) = one_instance().await;
    api.create("gig", 100_000).await;
    let sale = Sale::start(&[&api], "gig");
    sale.sells_more().await;
    deployment.redis.kill().await.unwrap();
    sale.sells_more().await;
    until_sink(&api, "redis", "state", json!("failing")).await;
    deployment.redis.restart().await.unwrap();
    sale.sells_more().await;
    sale.end().await;
    until_stream_is_the_feed(&deployment, &api).await;
    assert_feed_matches_orders(&api).await;
}

#[tokio::test]
async fn lost_data_is_sent_again_unasked() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 1_000).await;
    for loss in [&["FLUSHALL"][..], &["DEL", STREAM]] {
        buy_many(&api, "gig", 10).await;
        caught_up(&api, "redis").await;
        redis::<()>(&deployment, loss).await;
        until_stream_is_the_feed(&deployment, &api).await;
    }
}

#[tokio::test]
async fn a_stream_that_another_database_owns_is_refused_until_it_is_handed_over() {
    const BOOKMARKS: &str = "stocklock:events:bookmarks";
    let (deployment, old) = one_instance().await;
    old.create("old", 10).await;
    caught_up(&old, "redis").await;
    let mut expected = feed(&old).await;
    old.end(Signal::SIGKILL).await;

    let url = servers::database().await;
    let new = deployment.start_with(&[("DATABASE_URL", &url)]).await;
    new.create("new", 10).await;
    new.buy("new", 1).await.expect(201);
    until_sink_error(&new, "redis", text(&expected[0], "source")).await;
    // Version 0.1.0 left a bookmark and no owner.
    assert!(redis::<bool>(&deployment, &["HDEL", BOOKMARKS, "owner"]).await);
    new.post("/v1/sinks/redis/replay", json!({}))
        .await
        .expect(204);
    until_sink_error(&new, "redis", "belongs to another database").await;
    assert_eq!(entries(&deployment, STREAM).await, expected);

    redis::<()>(&deployment, &["DEL", BOOKMARKS]).await;
    caught_up(&new, "redis").await;
    expected.extend(feed(&new).await);
    assert_eq!(entries(&deployment, STREAM).await, expected);
}

#[tokio::test]
async fn the_relay_and_the_queue_follow_a_sentinel_failover() {
    let (mut deployment, mut pair) = tokio::join!(Deployment::new(), RedisPair::start());
    let (sentinel, primary) = (pair.sentinel.url(), pair.primary.url());
    let settings = [
        ("STOCKLOCK_LOCK_BACKEND", "sentinel"),
        ("STOCKLOCK_LOCK_URLS", &sentinel),
        (
            "STOCKLOCK_SENTINEL_NAME",
            stocklock::embedded::Sentinel::SERVICE,
        ),
        ("REDIS_URL", &primary),
        ("STOCKLOCK_QUEUE_STREAM", "orders"),
    ];
    let api = deployment.start_with(&settings).await;
    api.create("gig", 100_000).await;
    caught_up(&api, "redis").await;
    let sale = Sale::start(&[&api], "gig");
    sale.sells_more().await;
    pair.primary.kill().await.unwrap();
    sale.sells_more().await;
    sale.end().await;
    pair.failed_over().await;

    std::mem::swap(&mut deployment.redis, &mut pair.replica);
    redis::<()>(
        &deployment,
        &["XADD", "orders", "*", "command", &place("k", "gig")],
    )
    .await;
    let is_answered = async || !entries(&deployment, "orders:results").await.is_empty();
    eventually("the command is answered", is_answered).await;
    until_stream_is_the_feed(&deployment, &api).await;
}

#[tokio::test]
async fn a_restored_database_sends_the_positions_that_it_uses_again() {
    let (deployment, before) = one_instance().await;
    before.create("kept", 1).await;
    before.create("lost", 1).await;
    caught_up(&before, "redis").await;
    before.end(Signal::SIGTERM).await;
    let restore = "DELETE FROM outbox WHERE position > 1; UPDATE feed SET head = 1;
        UPDATE sinks SET position = 1";
    deployment.sql(restore).await;
    let unrelayed = [("STOCKLOCK_EVENT_STREAM", "")];
    let writer = deployment.start_with(&unrelayed).await;
    writer.create("new", 1).await;
    assert_eq!(feed(&writer).await.len(), 2);

    let after = deployment.start().await;
    caught_up(&after, "redis").await;
    let events = entries(&deployment, STREAM).await;
    let subjects = Vec::from_iter(events.iter().map(|event| text(event, "subject")));
    assert_eq!(subjects, ["kept", "lost", "new"]);
}

#[tokio::test]
async fn a_full_stream_waits_for_a_consumer_group() {
    let deployment = Deployment::new().await;
    let create = ["XGROUP", "CREATE", STREAM, "slow", "0", "MKSTREAM"];
    redis::<()>(&deployment, &create).await;
    let small = [("STOCKLOCK_EVENT_STREAM_MAX_ENTRIES", "200")];
    let api = deployment.start_with(&small).await;
    api.create("gig", 10_000).await;
    buy_many(&api, "gig", 999).await;
    let why = json!("the stream is full: the consumer group slow is behind");
    until_sink(&api, "redis", "error", why).await;

    let mut read = Vec::new();
    eventually("the group has read every event", async || {
        let held = entries(&deployment, STREAM).await.len();
        assert!(held <= 450, "{held}");
        let next = ["XREADGROUP", "GROUP", "slow", "c", "STREAMS", STREAM, ">"];
        type Read = Option<Vec<(String, Vec<(String, Vec<String>)>)>>;
        let streams = redis::<Read>(&deployment, &next).await.unwrap_or_default();
        let mut ack = vec!["XACK", STREAM, "slow", "0-1"];
        for (id, fields) in streams.iter().flat_map(|(_, entries)| entries) {
            read.push(sequence(&serde_json::from_str(&fields[1]).unwrap()));
            ack.push(id);
        }
        redis::<()>(&deployment, &ack).await;
        read.len() >= 1_000
    })
    .await;
    assert!(read.into_iter().eq(1..=1_000));
}

#[tokio::test]
async fn without_a_group_the_stream_keeps_the_newest_events_that_fit() {
    let deployment = Deployment::new().await;
    let small = [("STOCKLOCK_EVENT_STREAM_MAX_MB", "1")];
    let api = deployment.start_with(&small).await;
    api.create("gig", 10_000).await;
    for _ in 0..4 {
        buy_many(&api, "gig", 1_000).await;
    }
    caught_up(&api, "redis").await;
    let kept = entries(&deployment, STREAM).await;
    assert!((1_000..3_000).contains(&kept.len()), "{}", kept.len());
    assert!(kept.iter().map(sequence).eq(sequence(&kept[0])..=4_001));
}
