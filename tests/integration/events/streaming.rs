//! Server-sent events, and what their readers cost.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::receiver::{ALLOW_LOOPBACK, Receiver};
use super::support::*;
use crate::servers::{self, eventually};
use crate::support::{Api, Deployment, Proxy, order_of};

struct Reader {
    response: Response,
    unread: String,
}

impl Reader {
    async fn open(api: &Api, query: &str, last_event_id: &str) -> Self {
        let request = api
            .request(Method::GET, &format!("/v1/events?{query}"))
            .timeout(Duration::from_secs(120))
            .header("accept", "text/event-stream")
            .header("last-event-id", last_event_id);
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200);
        Self {
            response,
            unread: String::new(),
        }
    }

    /// The next message's id, and its event if it has one. `None` when the stream ends.
    async fn next(&mut self) -> Option<(i64, Option<Value>)> {
        loop {
            let Some(end) = self.unread.find("\n\n") else {
                self.unread += str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
                continue;
            };
            let message = String::from_iter(self.unread.drain(..end + 2));
            let field = |name| message.lines().find_map(|line| line.strip_prefix(name));
            if let Some(id) = field("id: ") {
                let event = field("data: ").map(|json| serde_json::from_str(json).unwrap());
                return Some((id.parse().unwrap(), event));
            }
        }
    }

    async fn next_event(&mut self) -> Value {
        loop {
            if let Some(event) = self.next().await.unwrap().1 {
                return event;
            }
        }
    }
}

#[tokio::test]
async fn a_filtered_streams_id_moves_on_so_that_it_resumes_after_retention() {
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_EVENT_RETENTION_SECONDS", "1")])
        .await;
    let mut reader = Reader::open(&api, "type=stock.sold_out", "0").await;
    api.create("gig", 11).await;
    buy_many(&api, "gig", 10).await;
    while reader.next().await.unwrap() != (11, None) {}
    let is_pruned = async || deployment.count("SELECT pruned_position FROM feed").await == 11;
    eventually("the events are pruned", is_pruned).await;
    api.get("/v1/events?after=0").await.expect(410);

    let mut resumed = Reader::open(&api, "type=stock.sold_out", "11").await;
    api.buy("gig", 1).await.expect(201);
    for reader in [&mut reader, &mut resumed] {
        assert_eq!(reader.next_event().await["type"], "stock.sold_out");
    }
}

#[tokio::test]
async fn streams_stay_open_and_can_be_opened_while_postgres_is_away() {
    let mut postgres = servers::postgres().await;
    let deployment = Deployment::on(postgres.create_database("shop").await.unwrap()).await;
    let api = deployment.start().await;
    api.create("a", 1).await;
    api.create("b", 1).await;
    let before = Reader::open(&api, "", "1").await;
    postgres.kill().await.unwrap();
    let (page, during, mut beyond_the_head) = tokio::join!(
        api.get("/v1/events"),
        Reader::open(&api, "", "1"),
        Reader::open(&api, "", "99"),
    );
    page.expect_problem(503, "unavailable");
    postgres.restart().await.unwrap();
    api.buy_insistently("b", "k").await.expect(201);

    for mut reader in [before, during] {
        for position in 2..=3 {
            assert_eq!(sequence(&reader.next_event().await), position);
        }
    }
    assert_eq!(beyond_the_head.next().await, None);
}

#[tokio::test]
async fn readers_and_webhooks_that_want_nothing_add_no_queries() {
    const ORDERS: u32 = 30;
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let port = servers::shared_postgres().await.port();
    let proxy = Proxy::start(&deployment.database_url, port).await;
    let api = deployment
        .start_with(&[ALLOW_LOOPBACK, ("DATABASE_URL", &proxy.url)])
        .await;
    api.create("gig", 1_000).await;
    for _ in 0..50 {
        let hook = json!({"url": receiver.url, "types": ["order.held"]});
        api.post("/v1/webhooks", hook).await.expect(201);
    }
    let mut readers = join_all((0..200).map(|_| Reader::open(&api, "type=order.held", "1"))).await;
    let mut witness = Reader::open(&api, "", "1").await;
    let all_sinks_are_at = async |position: i64| {
        eventually("every sink has caught up", async || {
            let status = api.get("/v1/status").await;
            let mut sinks = status["sinks"].as_array().unwrap().iter();
            sinks.all(|sink| sink["position"].as_i64() >= Some(position))
        })
        .await;
    };
    api.buy("gig", 1).await.expect(201);
    witness.next_event().await;
    all_sinks_are_at(2).await;

    // Background work is paced by the clock, so the bounds are rates. A query takes two exchanges,
    // so one per commit or per second from each webhook would exceed them.
    let (started, _) = (Instant::now(), proxy.take_exchanges());
    for _ in 0..ORDERS {
        api.buy("gig", 1).await.expect(201);
        witness.next_event().await;
    }
    let bound = f64::from(12 * ORDERS) + 200.0 * started.elapsed().as_secs_f64();
    let exchanges = proxy.take_exchanges() as f64;
    assert!(
        exchanges < bound,
        "{exchanges} exchanges in a sale, not under {bound}"
    );
    tokio::time::sleep(Duration::from_secs(1)).await;
    let (started, _) = (Instant::now(), proxy.take_exchanges());
    tokio::time::sleep(Duration::from_secs(2)).await;
    let rate = proxy.take_exchanges() as f64 / started.elapsed().as_secs_f64();
    assert!(rate < 100.0, "{rate} exchanges a second while idle");

    let mut hold = order_of("gig", 1);
    hold["hold_seconds"] = json!(600);
    let hold = api.post("/v1/orders", hold).await.expect(201);
    for reader in &mut readers {
        assert_eq!(reader.next_event().await["subject"], hold["id"]);
    }
    all_sinks_are_at(i64::from(ORDERS) + 3).await;
    assert_eq!(receiver.calls().len(), 50);
}
