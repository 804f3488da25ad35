use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use super::support::*;
use crate::servers::{self, PgBouncer};
use crate::support::{CHECKOUT_KEY, Deployment, one_instance};

#[tokio::test]
async fn a_client_finds_its_cloud_event_as_soon_as_it_has_its_answer() {
    let (_deployment, api) = one_instance().await;
    let empty = api.get("/v1/events").await.expect(200);
    assert_eq!((&empty["data"], &empty["next"]), (&json!([]), &json!("0")));

    let sku = r#"vip "A" \ 票"#;
    api.create(sku, 1).await;
    let order = api.buy(sku, 1).await.expect(201);
    api.buy(sku, 1).await.expect(409);
    let events = feed(&api).await;
    let [created, confirmed, sold_out] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(text(created, "subject"), sku);
    assert_eq!(sold_out["type"], "stock.sold_out");
    assert_ne!(confirmed["id"], sold_out["id"]);
    assert_eq!(
        *confirmed,
        json!({"specversion": "1.0", "id": confirmed["id"], "source": created["source"],
            "type": "order.confirmed", "subject": order["id"], "time": order["created_at"],
            "sequence": "00000000000000000002", "data": order.json})
    );
}

#[tokio::test]
async fn pages_split_a_commit_and_filter_by_type() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 30).await;
    buy_many(&api, "gig", 30).await;
    let paged = api.all("/v1/events?limit=7").await;
    assert!(paged.iter().map(sequence).eq(1..=32));
    let stock = "/v1/events?limit=1&type=stock.created&type=stock.sold_out";
    assert!(api.all(stock).await.iter().map(sequence).eq([1, 32]));
    let none = api.get("/v1/events?type=order.held").await;
    assert_eq!(
        none.json,
        json!({"data": [], "next": "32", "has_more": false})
    );

    for query in ["after=33", "after=-1", "after=x", "type=order", "limit=0"] {
        let reply = api.get(&format!("/v1/events?{query}")).await;
        reply.expect_problem(422, "invalid_request");
    }
    let reply = api.with_key(CHECKOUT_KEY).get("/v1/events").await;
    reply.expect_problem(403, "forbidden");
}

#[tokio::test]
async fn an_open_transaction_is_neither_waited_for_nor_skipped() {
    let (deployment, api) = one_instance().await;
    let insert = "INSERT INTO outbox (at, event_count, events)
        VALUES (now(), 1, E'stock.changed\\t' || $1 || E'\\t1\\t{}\\n')";
    let mut late = deployment.db.begin().await.unwrap();
    let mut undone = deployment.db.begin().await.unwrap();
    for (transaction, subject) in [(&mut late, "late"), (&mut undone, "undone")] {
        let insert = sqlx::query(insert).bind(subject);
        insert.execute(&mut **transaction).await.unwrap();
    }
    api.create("gig", 1).await;
    let first = api.get("/v1/events").await;
    assert_eq!(first["data"][0]["subject"], "gig");
    let id_cursor = deployment.count("SELECT max(id) FROM outbox").await;

    late.commit().await.unwrap();
    undone.rollback().await.unwrap();
    let after = format!("/v1/events?after={}", text(&first.json, "next"));
    let second = api.get(&after).await;
    assert_eq!(second["data"][0]["subject"], "late");
    assert_eq!(second["next"], "2");
    // The control: a reader of row ids misses it.
    let by_id = format!("SELECT count(*) FROM outbox WHERE id > {id_cursor}");
    assert_eq!(deployment.count(&by_id).await, 0);
}

#[tokio::test]
async fn server_sent_events_resume_follow_other_instances_and_end_at_shutdown() {
    let deployment = Deployment::new().await;
    let [reader, writer] = deployment.start_two().await;
    writer.create("a", 1).await;
    writer.create("b", 1).await;
    let request = reader
        .request(Method::GET, "/v1/events?after=0")
        .header("accept", "text/event-stream")
        .header("last-event-id", "1");
    let mut response = request.send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    writer.create("c", 1).await;

    let mut body = String::new();
    while !(body.contains("id: 3\n") && body.ends_with("\n\n")) {
        body += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<Value> = data.map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(events, feed(&writer).await[1..]);
    assert!(reader.end(Signal::SIGTERM).await.success());
    // A stream that was cut off, rather than ended, is an error.
    while response.chunk().await.unwrap().is_some() {}
}

#[tokio::test]
async fn events_flow_through_a_transaction_pooler() {
    let pooler = PgBouncer::start(servers::shared_postgres().await).await;
    let deployment = Deployment::on(pooler.pooled(&servers::database().await)).await;
    let [one, two] = deployment.start_two().await;
    one.create("gig", 100_000).await;
    let sale = Sale::start(&[&one, &two], "gig");
    sale.sells_more().await;
    sale.end().await;
    caught_up(&one, "redis").await;
    assert_eq!(entries(&deployment, STREAM).await, feed(&two).await);
    assert_feed_matches_orders(&one).await;
}
