use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::support::*;
use crate::servers::{self, eventually};
use crate::support::{Deployment, order_of};

const QUEUE: (&str, &str) = ("STOCKLOCK_QUEUE_STREAM", "orders");

async fn send(deployment: &Deployment, command: &str) {
    redis::<()>(deployment, &["XADD", "orders", "*", "command", command]).await;
}

/// Every result, once the queue is empty.
async fn results(deployment: &Deployment) -> Vec<Value> {
    let is_empty = async || redis::<u64>(deployment, &["XLEN", "orders"]).await == 0;
    eventually("every command is answered", is_empty).await;
    entries(deployment, "orders:results").await
}

fn statuses(results: &[Value]) -> Vec<u64> {
    results
        .iter()
        .map(|it| it["status"].as_u64().unwrap())
        .collect()
}

async fn until_taken(deployment: &Deployment) {
    let pending = ["XPENDING", "orders", "stocklock", "-", "+", "1"];
    let is_taken = async || {
        !redis::<Vec<redis::Value>>(deployment, &pending)
            .await
            .is_empty()
    };
    eventually("a command is taken", is_taken).await;
}

#[tokio::test]
async fn each_command_gets_its_result_and_a_repeat_has_one_effect() {
    let deployment = Deployment::new().await;
    let api = deployment.start_with(&[QUEUE]).await;
    api.create("gig", 3).await;
    for key in ["paid", "dropped"] {
        let hold = json!({"items": [{"sku": "gig", "quantity": 1}], "hold_seconds": 600});
        send(
            &deployment,
            &json!({"idempotency_key": key, "place": hold}).to_string(),
        )
        .await;
    }
    for (key, sku) in [("a", "gig"), ("a", "gig"), ("b", "gig"), ("c", "other")] {
        send(&deployment, &place(key, sku)).await;
    }
    let placed = results(&deployment).await;
    assert_eq!(statuses(&placed), [201, 201, 201, 201, 409, 422]);
    assert_eq!(placed[3]["replayed"], true);
    assert_eq!(placed[4]["idempotency_key"], "b");
    assert_eq!(placed[4]["body"]["code"], "insufficient_stock");

    for (action, order) in ["confirm", "cancel"].into_iter().zip(&placed) {
        let command = json!({"idempotency_key": action, action: {"order_id": order["body"]["id"]}});
        send(&deployment, &command.to_string()).await;
    }
    assert_eq!(statuses(&results(&deployment).await[6..]), [200, 200]);
    assert_eq!(api.counters("gig").await, [3, 1, 0, 2, 0]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn a_malformed_command_is_a_dead_letter_with_its_reason() {
    let deployment = Deployment::new().await;
    let api = deployment.start_with(&[QUEUE]).await;
    api.create("gig", 1).await;
    let typo = place("typo", "gig").replace("quantity", "qty");
    let bad = [
        ("{", "not JSON"),
        (&typo, "qty"),
        (r#"{"idempotency_key": "none"}"#, "one of place"),
        (&place("", "gig"), "idempotency key"),
    ];
    for (command, _) in bad {
        send(&deployment, command).await;
    }
    send(&deployment, &place("good", "gig")).await;
    let results = results(&deployment).await;
    assert_eq!(statuses(&results), [400, 422, 422, 400, 201]);
    assert_eq!(results[1]["idempotency_key"], "typo");
    let dead: Vec<(String, Vec<String>)> =
        redis(&deployment, &["XRANGE", "orders:dead", "-", "+"]).await;
    assert_eq!(dead.len(), bad.len());
    for ((_, fields), (command, reason)) in dead.iter().zip(bad) {
        assert_eq!(fields[1], command);
        assert!(fields[3].contains(reason), "{}", fields[3]);
    }
}

#[tokio::test]
async fn a_killed_consumers_commands_are_taken_over() {
    let deployment = Deployment::new().await;
    let first = deployment.start_with(&[QUEUE]).await;
    first.create("gig", 1_000).await;
    let mut blocker = deployment.db.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM stock FOR UPDATE");
    lock.execute(&mut *blocker).await.unwrap();
    for key in 0..50 {
        send(&deployment, &place(key, "gig")).await;
    }
    until_taken(&deployment).await;
    first.end(Signal::SIGKILL).await;
    blocker.rollback().await.unwrap();

    let second = deployment.start_with(&[QUEUE]).await;
    assert_eq!(statuses(&results(&deployment).await), [201; 50]);
    assert_eq!(second.counters("gig").await, [1_000, 950, 0, 50, 0]);
}

#[tokio::test]
async fn commands_and_events_wait_out_a_database_outage() {
    let mut postgres = servers::postgres().await;
    let deployment = Deployment::on(postgres.create_database("shop").await.unwrap()).await;
    let api = deployment.start_with(&[QUEUE]).await;
    api.create("gig", 5).await;
    postgres.kill().await.unwrap();
    send(&deployment, &place("k", "gig")).await;
    until_taken(&deployment).await;
    api.buy("gig", 1).await.expect(503);
    postgres.restart().await.unwrap();

    assert!(
        statuses(&results(&deployment).await)
            .iter()
            .all(|it| *it == 201)
    );
    let has_both = async || entries(&deployment, STREAM).await.len() == 2;
    eventually("the order's event is relayed", has_both).await;
    assert_eq!(deployment.count("SELECT sold FROM stock").await, 1);
}

async fn dead_letters(deployment: &Deployment) -> Vec<Vec<String>> {
    let dead: Vec<(String, Vec<String>)> =
        redis(deployment, &["XRANGE", "orders:dead", "-", "+"]).await;
    dead.into_iter().map(|(_, fields)| fields).collect()
}

#[tokio::test]
async fn a_command_that_postgres_always_rejects_is_a_dead_letter_and_not_retryable() {
    let deployment = Deployment::new().await;
    let api = deployment.start_with(&[QUEUE]).await;
    api.create("gig", 10).await;
    let damaged = api.buy("gig", 1).await.expect(201);
    let damage = r#"UPDATE receipts SET lines = '"damaged"' WHERE status IS NOT NULL;
        ALTER TABLE receipts ADD CHECK (reference <> 'forbidden')"#;
    deployment.sql(damage).await;
    let mut forbidden = order_of("gig", 1);
    forbidden["reference"] = json!("forbidden");
    let reply = api.post("/v1/orders", forbidden.clone()).await;
    assert!(
        !reply
            .expect_problem(422, "rejected")
            .headers
            .contains_key("retry-after")
    );

    let rejected = json!({"idempotency_key": "r", "place": forbidden}).to_string();
    let cancel = json!({"idempotency_key": "c", "cancel": {"order_id": damaged["id"]}}).to_string();
    for command in [&place("a", "gig"), &rejected, &cancel, &place("b", "gig")] {
        send(&deployment, command).await;
    }
    assert_eq!(statuses(&results(&deployment).await), [201, 422, 500, 201]);
    let dead = dead_letters(&deployment).await;
    assert!(
        dead.iter()
            .map(|fields| &fields[1])
            .eq([&rejected, &cancel])
    );
    assert!(dead[0][3].contains("rejected") && dead[1][3].contains("internal_error"));
    let expected = json!({"name": "redis", "state": "active", "error": null, "answered": 4, "dead_letters": 2});
    eventually("the status counts them", async || {
        queue_status(&api).await == expected
    })
    .await;
    let metrics = api.get("/metrics").await.text;
    assert!(metrics.contains(r#"stocklock_command_queue_dead_letters_total{queue="redis"} 2"#));

    // A rejection does not use up the idempotency key.
    deployment
        .sql("ALTER TABLE receipts DROP CONSTRAINT receipts_reference_check")
        .await;
    send(&deployment, &rejected).await;
    assert_eq!(statuses(&results(&deployment).await[4..]), [201]);
}

#[tokio::test]
async fn a_queue_that_cannot_go_on_says_why_in_the_status() {
    let mut deployment = Deployment::new().await;
    let api = deployment.start_with(&[QUEUE]).await;
    api.create("gig", 10).await;
    deployment.sql("ALTER TABLE ledger RENAME TO gone").await;
    send(&deployment, &place("k", "gig")).await;
    until_queue_error(&api, "unavailable").await;
    let metrics = api.get("/metrics").await.text;
    assert!(metrics.contains(r#"stocklock_command_queue_failing{queue="redis"} 1"#));
    deployment.sql("ALTER TABLE gone RENAME TO ledger").await;
    assert_eq!(statuses(&results(&deployment).await)[0], 201);

    deployment.redis.stop().await.unwrap();
    until_queue_error(&api, "refused").await;
    deployment.redis.restart().await.unwrap();
    let is_active = async || queue_status(&api).await["state"] == "active";
    eventually("the queue works again", is_active).await;
}

#[tokio::test]
async fn a_huge_command_is_cut_before_it_leaves_redis() {
    let deployment = Deployment::new().await;
    redis::<()>(&deployment, &["CONFIG", "SET", "appendonly", "no"]).await;
    let huge = format!(
        r#"{{"idempotency_key": "huge", "place": "{}"}}"#,
        "x".repeat(80 << 20)
    );
    send(&deployment, &huge).await;
    let api = deployment.start_with(&[QUEUE]).await;
    eventually("it is answered", async || {
        queue_status(&api).await["answered"] == 1
    })
    .await;
    let results = results(&deployment).await;
    assert_eq!(statuses(&results), [413]);
    assert_eq!(results[0]["idempotency_key"], "huge");
    assert!(dead_letters(&deployment).await[0][1] == huge[..=256 << 10]);

    let stats: String = redis(&deployment, &["INFO", "stats"]).await;
    let sent = stats
        .lines()
        .find_map(|line| line.strip_prefix("total_net_output_bytes:"));
    assert!(sent.unwrap().parse::<u64>().unwrap() < 4 << 20, "{sent:?}");
}
