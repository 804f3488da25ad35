use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use stocklock::store::Database;
use stocklock::store::receipts::prune_keys;

use super::support::*;
use crate::servers::{PgBouncer, eventually, shared_postgres};
use crate::support::{Deployment, one_instance, order_of};

const BRIEF_EVENTS: (&str, &str) = ("STOCKLOCK_EVENT_RETENTION_SECONDS", "1");
const REPLAY: &str = "/v1/sinks/redis/replay";

async fn until_pruned(deployment: &Deployment, position: i64) {
    let pruned = async || deployment.count("SELECT pruned_position FROM feed").await;
    eventually("events are pruned", async || pruned().await >= position).await;
    assert_eq!(pruned().await, position);
}

async fn streamed(deployment: &Deployment) -> Vec<i64> {
    entries(deployment, STREAM)
        .await
        .iter()
        .map(sequence)
        .collect()
}

#[tokio::test]
async fn only_delivered_events_and_refusals_go() {
    let mut deployment = Deployment::new().await;
    let brief_keys = ("STOCKLOCK_KEY_RETENTION_SECONDS", "1");
    let api = deployment.start_with(&[BRIEF_EVENTS, brief_keys]).await;
    api.create("gig", 10).await;
    let order = async || {
        api.post_keyed("/v1/orders", "kept", order_of("gig", 1))
            .await
    };
    order().await.expect(201);
    caught_up(&api, "redis").await;
    deployment.redis.stop().await.unwrap();
    api.buy("gig", 1).await.expect(201);
    api.buy("gig", 99).await.expect(409);

    // The refusal's key is younger than the undelivered event, so retention has passed over that.
    let keys = "SELECT count(*) FROM receipts WHERE prunable";
    eventually("keys are pruned", async || {
        deployment.count(keys).await == 0
    })
    .await;
    until_pruned(&deployment, 2).await;
    assert!(feed(&api).await.iter().map(sequence).eq([3]));
    api.get("/v1/events?after=1")
        .await
        .expect_problem(410, "cursor_expired");
    api.assert_audit_is_clean().await;

    deployment.redis.restart().await.unwrap();
    until_pruned(&deployment, 3).await;
    assert_eq!(streamed(&deployment).await, [1, 2, 3]);
    assert_eq!(api.get("/v1/events").await["next"], "3");
    assert!(order().await.expect(201).is_replay());
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_dead_sink_is_disabled_and_its_gap_must_be_accepted() {
    let mut deployment = Deployment::new().await;
    let impatient = ("STOCKLOCK_SINK_DISABLE_SECONDS", "2");
    let api = deployment.start_with(&[BRIEF_EVENTS, impatient]).await;
    deployment.redis.stop().await.unwrap();
    api.create("missed", 1).await;
    until_sink(&api, "redis", "state", json!("disabled")).await;
    let metrics = api.get("/metrics").await.text;
    assert!(metrics.contains(r#"stocklock_sink_disabled{sink="redis"} 1"#));
    until_pruned(&deployment, 1).await;

    deployment.redis.restart().await.unwrap();
    api.post(REPLAY, json!({}))
        .await
        .expect_problem(410, "cursor_expired");
    api.post(REPLAY, json!({"after": "1"})).await.expect(204);
    api.create("seen", 1).await;
    caught_up(&api, "redis").await;
    // The relay from before the replay may send it too, until it next renews its lease.
    let mut positions = streamed(&deployment).await;
    positions.dedup();
    assert_eq!(positions, [2]);
}

#[tokio::test]
async fn a_sink_can_be_rewound_and_once_unattended_forgotten() {
    let (deployment, api) = one_instance().await;
    api.create("a", 1).await;
    api.create("b", 1).await;
    caught_up(&api, "redis").await;
    api.post(REPLAY, json!({"after": "3"}))
        .await
        .expect_problem(422, "invalid_request");
    api.post(REPLAY, json!({"after": "1"})).await.expect(204);
    caught_up(&api, "redis").await;
    assert_eq!(streamed(&deployment).await, [1, 2, 2]);
    delete(&api, "/v1/sinks/redis")
        .await
        .expect_problem(422, "invalid_request");
    api.end(Signal::SIGTERM).await;

    let api = deployment
        .start_with(&[("STOCKLOCK_EVENT_STREAM", "")])
        .await;
    deployment
        .sql("UPDATE sinks SET lease_until = now() - interval '1 minute'")
        .await;
    assert_eq!(sink(&api, "redis").await["state"], "unattended");
    delete(&api, "/v1/sinks/redis").await.expect(204);
    assert_eq!(api.get("/v1/status").await["sinks"], json!([]));
}

#[tokio::test]
async fn a_key_that_had_an_effect_is_kept_also_behind_pgbouncer() {
    let deployment = Deployment::new().await;
    let pooler = PgBouncer::start(shared_postgres().await).await;
    let url = pooler.pooled(&deployment.database_url);
    let settings = [
        ("DATABASE_URL", &*url),
        ("STOCKLOCK_KEY_RETENTION_SECONDS", "1"),
    ];
    let api = deployment.start_with(&settings).await;
    api.create("gig", 10).await;
    let order = api.buy("gig", 5).await.expect(201);
    let (refunds, confirm) = (order.order_path("/refunds"), order.order_path("/confirm"));
    let adjustments = "/v1/stock/gig/adjustments";
    let requests = [
        (adjustments, json!({"delta": 5}), 200),
        (
            &refunds,
            json!({"items": [{"sku": "gig", "quantity": 1}]}),
            200,
        ),
        (&confirm, json!({"payment_reference": "first"}), 200),
        // These two emit an event, and pause the SKU. The last does nothing.
        (&confirm, json!({"payment_reference": "second"}), 409),
        (adjustments, json!({"counted": 1}), 409),
        (adjustments, json!({"delta": -99}), 409),
    ];
    let send_all = async || {
        let mut replays = Vec::new();
        for (key, (path, body, status)) in requests.iter().enumerate() {
            let reply = api.post_keyed(path, &key.to_string(), body.clone()).await;
            replays.push(reply.expect(*status).is_replay());
        }
        replays
    };
    send_all().await;
    let keys = "SELECT count(*) FROM receipts WHERE prunable";
    eventually("keys are pruned", async || {
        deployment.count(keys).await == 0
    })
    .await;
    assert_eq!(send_all().await, [true, true, true, true, true, false]);
    assert_eq!(api.counters("gig").await, [15, 11, 0, 4, 0]);
}

#[tokio::test]
async fn of_a_releases_keys_only_those_surely_without_effect_can_go() {
    let deployment = Deployment::new().await;
    // A connection of its own, as a dump changes the search path.
    let mut db = deployment.db.acquire().await.unwrap().detach();
    let dump = sqlx::raw_sql(include_str!("../../releases/0.1.0/database.sql"));
    dump.execute(&mut db).await.unwrap();
    let database = Database::open(&deployment.database_url, 2).await.unwrap();
    let stored = async || -> Vec<(i16, String)> {
        let sql = "SELECT answer_status, answer FROM receipts WHERE status IS NULL ORDER BY seq";
        sqlx::query_as(sql).fetch_all(&deployment.db).await.unwrap()
    };
    let mut expected = stored().await;
    let before = expected.len();
    let signs_of_effect = ["; the sale is paused", "hold_expired", "invalid_state"];
    expected.retain(|(status, body)| {
        *status != 409 || signs_of_effect.iter().any(|sign| body.contains(sign))
    });
    assert!(expected.len() < before && expected.iter().any(|(status, _)| *status == 409));

    deployment
        .sql("UPDATE receipts SET created_at = '2000-01-01'")
        .await;
    while prune_keys(&database.writes, Duration::from_secs(1))
        .await
        .unwrap()
    {}
    assert_eq!(stored().await, expected);
}
