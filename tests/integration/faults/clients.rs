//! Clients that stall, vanish or crowd.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::servers::eventually;
use crate::support::{ADMIN_KEY, Api, Deployment, Proxy, one_instance, order_of, rush};

async fn send(api: &Api, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(api.url.trim_start_matches("http://"))
        .await
        .unwrap();
    socket.write_all(bytes.as_bytes()).await.unwrap();
    socket
}

async fn until_closed(mut socket: TcpStream) -> String {
    let mut answer = String::new();
    let reading = tokio::time::timeout(
        std::time::Duration::from_secs(60),
        socket.read_to_string(&mut answer),
    );
    reading.await.expect("the connection was left open").ok();
    answer
}

fn order_head(length: usize) -> String {
    format!(
        "POST /v1/orders HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\
         Idempotency-Key: k\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    )
}

#[tokio::test]
async fn clients_that_stall_idle_or_never_read_are_cut_off_alone() {
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_CLIENT_TIMEOUT", "3")])
        .await;
    api.create("gig", 10).await;
    let silent = send(&api, "").await;
    let half_a_head = send(&api, "POST /v1/orders HTTP/1.1\r\nHost").await;
    let half_a_body = send(&api, &(order_head(100) + "{")).await;
    let idle = send(&api, "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n").await;
    let _never_reads = send(
        &api,
        &"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: x\r\n\r\n".repeat(30),
    )
    .await;
    api.buy("gig", 1).await.expect(201);

    assert_eq!(
        until_closed(silent).await + &until_closed(half_a_head).await,
        ""
    );
    assert!(until_closed(idle).await.starts_with("HTTP/1.1 200"));
    assert!(until_closed(half_a_body).await.contains("request_timeout"));
    eventually("only this client is left", async || {
        api.metric("http_connections").await == 1.0
    })
    .await;
    assert!(
        until_closed(send(&api, &order_head(1 << 30)).await)
            .await
            .contains("too_large")
    );
}

#[tokio::test]
async fn an_order_whose_client_vanished_is_found_by_its_key() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    let mut blocker = deployment.db.begin().await.unwrap();
    sqlx::query("SELECT FROM stock FOR UPDATE")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let body = order_of("gig", 1).to_string();
    let socket = send(&api, &(order_head(body.len()) + &body)).await;
    eventually("the order waits", async || {
        api.metric("queue_depth").await > 0.0
    })
    .await;
    drop(socket);
    blocker.rollback().await.unwrap();
    assert!(
        api.post_keyed("/v1/orders", "k", order_of("gig", 1))
            .await
            .expect(201)
            .is_replay()
    );
    assert_eq!(api.counters("gig").await[3], 1);
}

#[tokio::test]
async fn a_flood_on_a_busy_sku_is_shed_while_others_sell() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 1_000_000).await;
    api.create("shirt", 1).await;
    let mut blocker = deployment.db.begin().await.unwrap();
    sqlx::query("SELECT FROM stock WHERE sku = 'gig' FOR UPDATE")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let flood = rush(12, |batch| {
        let order = |n| json!({"idempotency_key": format!("{batch}-{n}"), "items": [{"sku": "gig", "quantity": 1}]});
        api.post(
            "/v1/orders/batch",
            json!({"orders": (0..1000).map(order).collect::<Vec<_>>()}),
        )
    });
    let meanwhile = async {
        eventually("some are shed", async || {
            api.get("/metrics").await.text.contains("overloaded")
        })
        .await;
        api.buy("shirt", 1).await.expect(201);
        blocker.rollback().await.unwrap();
    };
    let (batches, ()) = tokio::join!(flood, meanwhile);
    let results: Vec<&Value> = batches
        .iter()
        .filter_map(|batch| batch["results"].as_array())
        .flatten()
        .collect();
    let placed = results
        .iter()
        .filter(|result| result["status"] == 201)
        .count();
    assert!(
        placed < 12_000
            && results
                .iter()
                .all(|r| r["status"] == 201 || r["body"]["code"] == "overloaded")
    );
    assert_eq!(api.counters("gig").await[3], placed as i64);
}

#[tokio::test]
async fn stalled_uploads_do_not_keep_other_batches_out() {
    let (_deployment, api) = one_instance().await;
    let head = order_head(1 << 20).replace("/v1/orders", "/v1/orders/batch") + "{";
    let _stalled = rush(32, |_| send(&api, &head)).await;
    api.post("/v1/orders/batch", json!({"orders": [{}]}))
        .await
        .expect(200);
}

#[tokio::test]
async fn readiness_and_single_reads_do_not_wait_behind_lists() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    let order = api.buy("gig", 1).await.expect(201);
    // Only the lists of movements need this table, so they take every connection that they can.
    let mut blocker = deployment.db.begin().await.unwrap();
    sqlx::query("LOCK TABLE ledger")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
    let lists = futures_util::future::join_all((0..160).map(async |_| {
        loop {
            api.get("/v1/stock/gig/movements").await;
        }
    }));
    let meanwhile = async {
        eventually("the lists have their connections", async || {
            deployment.count(waiting).await >= 10
        })
        .await;
        for path in [
            "/readyz",
            "/v1/stock/gig",
            &order.order_path(""),
            "/v1/status",
        ] {
            api.get(path).await.expect(200);
        }
    };
    tokio::select! {
        () = meanwhile => {}
        _ = lists => unreachable!(),
    }
}

#[tokio::test]
async fn readiness_takes_no_lock_per_call() {
    let deployment = Deployment::new().await;
    let redis = Proxy::start(&deployment.redis.url(), deployment.redis.port()).await;
    let api = deployment
        .start_with(&[("REDIS_URL", &redis.url), ("STOCKLOCK_EVENT_STREAM", "")])
        .await;
    for _ in 0..300 {
        api.get("/readyz").await.expect(200);
    }
    assert!((1..150).contains(&redis.take_exchanges()));
}
