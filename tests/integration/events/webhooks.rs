use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::receiver::{ALLOW_LOOPBACK, HANG, Receiver};
use super::support::*;
use crate::servers::eventually;
use crate::support::{Api, CHECKOUT_KEY, Deployment, Instance, one_instance};

const TWO_ATTEMPTS: (&str, &str) = ("STOCKLOCK_WEBHOOK_ATTEMPTS", "2");

struct Hook {
    id: String,
    path: String,
    secret: String,
}

async fn subscribe(api: &Api, body: Value) -> Hook {
    let created = api.post("/v1/webhooks", body).await.expect(201).json;
    let id = text(&created, "id");
    Hook {
        id: id.into(),
        path: format!("/v1/webhooks/{id}"),
        secret: text(&created, "secret").into(),
    }
}

async fn subscribed(settings: &[(&str, &str)]) -> (Deployment, Instance, Receiver, Hook) {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let api = deployment
        .start_with(&[settings, &[ALLOW_LOOPBACK]].concat())
        .await;
    let hook = subscribe(&api, json!({"url": receiver.url})).await;
    (deployment, api, receiver, hook)
}

async fn rename(api: &Api, sku: &str, name: &str) {
    let path = format!("/v1/stock/{sku}");
    api.patch(&path, json!({"name": name})).await.expect(200);
}

/// Keeps the order within each subject.
fn by_subject(mut events: Vec<Value>) -> Vec<Value> {
    events.sort_by_key(|event| text(event, "subject").to_owned());
    events
}

#[tokio::test]
async fn requests_are_signed_and_a_rotation_overlaps() {
    let (_deployment, api, receiver, hook) = subscribed(&[]).await;
    api.create("a", 1).await;
    assert_eq!(receiver.until_accepted(1).await, feed(&api).await);
    let mut secrets = vec![hook.secret];
    for (overlap, sku) in [(json!({}), "b"), (json!({"overlap_seconds": 0}), "c")] {
        let rotated = api.post(&format!("{}/rotate", hook.path), overlap).await;
        secrets.push(text(&rotated.expect(200).json, "secret").into());
        api.create(sku, 1).await;
        receiver.until_accepted(secrets.len()).await;
    }
    let calls = receiver.calls();
    let signers = [
        [true, false, false],
        [true, true, false],
        [false, false, true],
    ];
    for (call, expected) in calls.iter().zip(signers) {
        assert!(
            secrets
                .iter()
                .map(|it| call.is_signed_with(it))
                .eq(expected)
        );
        assert_eq!(call.headers["webhook-id"], text(&call.events()[0], "id"));
    }
    for path in ["/v1/webhooks", &hook.path] {
        assert!(!api.get(path).await.expect(200).text.contains("whsec_"));
    }
    delete(&api, &hook.path).await.expect(204);
    api.get(&hook.path).await.expect_problem(404, "not_found");
    assert_eq!(api.get("/v1/webhooks").await["data"], json!([]));
}

#[tokio::test]
async fn a_rejected_event_is_parked_and_holds_up_only_its_subject() {
    let (_deployment, api, receiver, hook) = subscribed(&[TWO_ATTEMPTS]).await;
    receiver.answer(|body| if body.contains("poison") { 500 } else { 200 });
    for sku in ["replayed", "discarded"] {
        api.create(sku, 1).await;
        rename(&api, sku, "poison").await;
        rename(&api, sku, "cured").await;
    }
    until_sink(&api, &hook.id, "parked", json!(2)).await;
    api.create("unrelated", 1).await;
    let accepted = receiver.until_accepted(3).await;
    assert!(
        accepted
            .iter()
            .all(|event| event["type"] == "stock.created")
    );
    let failures = api.all(&format!("{}/failures?limit=3", hook.path)).await;
    let states = Vec::from_iter(failures.iter().map(|it| text(it, "state")));
    assert_eq!(states, ["parked", "waiting", "parked", "waiting"]);
    assert_eq!(failures[0]["event"], feed(&api).await[1]);
    assert!(text(&failures[0], "error").contains("500"));
    let metrics = api.get("/metrics").await.text;
    assert!(metrics.contains(r#"stocklock_sink_parked{sink="webhooks"} 2"#));

    let fifth = format!("{}/failures/5", hook.path);
    delete(&api, &fifth).await.expect(204);
    delete(&api, &fifth).await.expect_problem(404, "not_found");
    assert_eq!(sequence(&receiver.until_accepted(4).await[3]), 6);
    receiver.answer(|_| 200);
    api.post(&format!("{}/replay", hook.path), json!({}))
        .await
        .expect(204);
    assert!(
        receiver.until_accepted(6).await[4..]
            .iter()
            .map(sequence)
            .eq([2, 3])
    );
    until_sink(&api, &hook.id, "set_aside", json!(0)).await;
}

#[tokio::test]
async fn a_batch_is_filtered_and_one_bad_event_does_not_sink_it() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let api = deployment.start_with(&[ALLOW_LOOPBACK, TWO_ATTEMPTS]).await;
    api.create("gig", 100).await;
    api.buy("gig", 1).await.expect(201);
    let body = json!({"url": receiver.url, "types": ["order.confirmed"], "batch_size": 10});
    let hook = subscribe(&api, body).await;
    receiver.answer(|body| {
        if body.contains("0000000000000000005\"") {
            400
        } else {
            200
        }
    });
    rename(&api, "gig", "filtered out").await;
    buy_many(&api, "gig", 25).await;

    assert_eq!(receiver.until_accepted(24).await.len(), 24);
    until_sink(&api, &hook.id, "set_aside", json!(1)).await;
    let first = &receiver.calls()[0];
    assert!(first.events().iter().map(sequence).eq(4..14));
    assert!(first.is_signed_with(&hook.secret));
}

#[tokio::test]
async fn a_redirect_and_a_timeout_are_failures_and_410_disables() {
    let quick = ("STOCKLOCK_WEBHOOK_TIMEOUT_SECONDS", "1");
    let (_deployment, api, receiver, hook) = subscribed(&[quick]).await;
    receiver.answer(|body| if body.contains("slow") { HANG } else { 307 });
    api.create("slow", 1).await;
    api.create("moved", 1).await;
    until_sink(&api, &hook.id, "set_aside", json!(2)).await;
    receiver.answer(|_| 200);
    receiver.until_accepted(2).await;
    assert!(receiver.calls().iter().all(|call| call.path == "/hook"));

    receiver.answer(|_| 410);
    api.create("gone", 1).await;
    until_sink(&api, &hook.id, "state", json!("disabled")).await;
    receiver.answer(|_| 200);
    api.post(&format!("{}/replay", hook.path), json!({}))
        .await
        .expect(204);
    assert_eq!(receiver.until_accepted(3).await[2]["subject"], "gone");
}

#[tokio::test]
async fn a_receiver_that_is_down_delays_nobody_and_catches_up_after_a_kill() {
    let (deployment, first, healthy, _) = subscribed(&[]).await;
    // Bound and not listening, so connections are refused.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/hook", socket.local_addr().unwrap());
    let hook = subscribe(&first, json!({"url": url})).await;
    first.create("gig", 1_000).await;
    buy_many(&first, "gig", 100).await;
    for name in ["a", "b", "c"] {
        rename(&first, "gig", name).await;
    }
    let expected = by_subject(feed(&first).await);
    assert_eq!(by_subject(healthy.until_accepted(104).await), expected);
    until_sink(&first, &hook.id, "state", json!("failing")).await;
    assert_eq!(sink(&first, &hook.id).await["set_aside"], 0);

    let _second = deployment.start_with(&[ALLOW_LOOPBACK]).await;
    first.end(Signal::SIGKILL).await;
    let revived = Receiver::on(socket.listen(128).unwrap());
    assert_eq!(by_subject(revived.until_accepted(104).await), expected);
}

#[tokio::test]
async fn a_receiver_that_fails_everything_gets_a_pause_and_then_every_event() {
    let (_deployment, api, receiver, hook) = subscribed(&[]).await;
    receiver.answer(|_| 503);
    api.create("gig", 1_000).await;
    buy_many(&api, "gig", 400).await;
    until_sink(&api, &hook.id, "state", json!("failing")).await;
    receiver.answer(|_| 200);
    let accepted = receiver.until_accepted(401).await;
    assert_eq!(by_subject(accepted), by_subject(feed(&api).await));
}

#[tokio::test]
async fn loopback_is_refused_at_creation_and_at_delivery_unless_allowed() {
    let (deployment, lenient, receiver, by_address) = subscribed(&[]).await;
    let named = receiver.url.replace("127.0.0.1", "localhost");
    let by_name = subscribe(&lenient, json!({"url": named})).await;
    lenient.end(Signal::SIGTERM).await;

    let strict = deployment.start().await;
    for url in [&receiver.url, &named] {
        let reply = strict.post("/v1/webhooks", json!({"url": url})).await;
        assert!(
            reply
                .expect_problem(422, "invalid_request")
                .text
                .contains("not public")
        );
    }
    strict.create("gig", 1).await;
    for hook in [by_address, by_name] {
        until_sink(&strict, &hook.id, "state", json!("failing")).await;
        let shown = strict.get(&hook.path).await;
        assert!(text(&shown["delivery"], "error").contains("not public"));
    }
    assert!(receiver.calls().is_empty());

    strict.end(Signal::SIGTERM).await;
    let _lenient = deployment.start_with(&[ALLOW_LOOPBACK]).await;
    eventually("both are called", async || receiver.calls().len() >= 2).await;
}

#[tokio::test]
async fn a_key_creates_one_webhook_and_bad_input_creates_none() {
    let (deployment, api, receiver, _) = subscribed(&[]).await;
    let url = &receiver.url;
    let create = |_| api.post_keyed("/v1/webhooks", "k", json!({"url": url}));
    let replies = join_all((0..6).map(create)).await;
    assert!(
        replies
            .iter()
            .all(|it| it.status == 201 && it.text == replies[0].text)
    );
    assert_eq!(replies.iter().filter(|it| !it.is_replay()).count(), 1);
    let other = api.post_keyed("/v1/webhooks", "k", json!({"url": url, "batch_size": 2}));
    other.await.expect_problem(422, "idempotency_key_reused");

    for body in [
        json!({"url": "hook"}),
        json!({"url": url.replace("http", "ftp")}),
        json!({"url": url.replace("//", "//user:password@")}),
        json!({"url": url, "types": ["order"]}),
        json!({"url": url, "batch_size": 0}),
        json!({"url": url, "concurrency": 0}),
        json!({"url": url, "concurrency": 257}),
    ] {
        api.post("/v1/webhooks", body)
            .await
            .expect_problem(422, "invalid_request");
    }
    assert_eq!(deployment.count("SELECT count(*) FROM webhooks").await, 2);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn the_routes_need_an_admin_and_a_webhook() {
    let (_deployment, api) = one_instance().await;
    let path = format!("/v1/webhooks/{}", uuid::Uuid::new_v4());
    for (api, status) in [(api.with_key(CHECKOUT_KEY), 403), (Api::clone(&api), 404)] {
        api.get(&path).await.expect(status);
        api.get(&format!("{path}/failures")).await.expect(status);
        delete(&api, &path).await.expect(status);
        for action in ["rotate", "replay"] {
            api.post(&format!("{path}/{action}"), json!({}))
                .await
                .expect(status);
        }
    }
}

#[tokio::test]
async fn a_webhook_has_as_many_requests_open_as_its_concurrency() {
    let deployment = Deployment::new().await;
    let api = deployment.start_with(&[ALLOW_LOOPBACK]).await;
    api.create("gig", 1_000).await;
    let mut receivers = Vec::new();
    for (mut body, expected) in [
        (json!({}), 16),
        (json!({"concurrency": 1}), 1),
        (json!({"concurrency": 200}), 200),
        (json!({"batch_size": 10}), 1),
        (json!({"batch_size": 10, "concurrency": 4}), 4),
    ] {
        let receiver = Receiver::start().await;
        receiver.is_paused.send_replace(true);
        body["url"] = json!(receiver.url);
        let hook = subscribe(&api, body).await;
        assert_eq!(api.get(&hook.path).await["concurrency"], expected);
        receivers.push((receiver, expected));
    }
    // One commit, so that all its events are ready at once. Each of 250 subjects has two.
    let commit = "INSERT INTO outbox (at, event_count, events)
        SELECT now(), 500, string_agg(E'stock.changed\\t' || n % 250 || E'\\t1\\t{}\\n', '')
        FROM generate_series(1, 500) AS n";
    deployment.sql(commit).await;
    for (receiver, expected) in &receivers {
        eventually("the requests arrive", async || {
            receiver.calls().len() >= *expected
        })
        .await;
    }
    let events = by_subject(feed(&api).await[1..].to_vec());
    for (receiver, expected) in receivers {
        assert_eq!(receiver.calls().len(), expected);
        receiver.is_paused.send_replace(false);
        assert_eq!(by_subject(receiver.until_accepted(500).await), events);
    }
}

#[tokio::test]
async fn retry_after_is_obeyed_in_seconds_or_as_a_date_up_to_six_hours() {
    let (deployment, api, receiver, hook) = subscribed(&[]).await;
    receiver.answer(|_| 429);
    let in_two_hours = chrono::Utc::now() + chrono::Duration::hours(2);
    let date = in_two_hours.format("%a, %d %b %Y %T GMT").to_string();
    for (count, (header, hours)) in (1..).zip([("3600", 1), (&*date, 2), ("999999999", 6)]) {
        receiver.retry_after.send_replace(header.into());
        api.create(&format!("sku-{count}"), 1).await;
        until_sink(&api, &hook.id, "set_aside", json!(count)).await;
        let wait = format!(
            "SELECT (extract(epoch FROM due_at - now()) / 3600)::bigint
             FROM webhook_failures WHERE position = {count}"
        );
        assert_eq!(deployment.count(&wait).await, hours);
    }
    assert_eq!(receiver.calls().len(), 3);
}

#[tokio::test]
async fn a_webhook_with_too_many_events_set_aside_stops_until_one_is_discarded() {
    let (deployment, api, receiver, hook) = subscribed(&[]).await;
    let parked =
        "INSERT INTO webhook_failures (webhook, position, subject, event_id, event, attempts)
        SELECT id, 1000 + n, n, n, '{}', 24 FROM webhooks, generate_series(1, 100000) AS n";
    deployment.sql(parked).await;
    api.create("gig", 1).await;
    until_sink_error(&api, &hook.id, "100000 events are set aside").await;
    assert!(receiver.calls().is_empty());
    delete(&api, &format!("{}/failures/1001", hook.path))
        .await
        .expect(204);
    assert_eq!(receiver.until_accepted(1).await, feed(&api).await);
}
