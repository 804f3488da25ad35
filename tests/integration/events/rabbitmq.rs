use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::support::*;
use crate::servers::{RabbitMq, eventually};
use crate::support::Deployment;

struct Client {
    channel: Channel,
    _connection: Connection,
}

impl Client {
    async fn of(broker: &RabbitMq) -> Self {
        let connection = Connection::connect(&broker.url(), Default::default())
            .await
            .unwrap();
        Self {
            channel: connection.create_channel().await.unwrap(),
            _connection: connection,
        }
    }

    /// Returns how many messages wait in it.
    async fn declare(&self, queue: &str) -> u32 {
        let durable = QueueDeclareOptions {
            durable: true,
            ..Default::default()
        };
        let declared = self
            .channel
            .queue_declare(queue.into(), durable, Default::default());
        declared.await.unwrap().message_count()
    }

    async fn send(&self, body: &str, properties: BasicProperties) {
        let (exchange, queue, body) = ("".into(), "orders".into(), body.as_bytes());
        let sent =
            self.channel
                .basic_publish(exchange, queue, Default::default(), body, properties);
        sent.await.unwrap();
    }

    /// All that is in the queue, once that is at least `count`.
    async fn take(&self, queue: &str, count: usize) -> Vec<Delivery> {
        let (mut taken, options) = (Vec::new(), BasicGetOptions { no_ack: true });
        eventually("the messages arrive", async || {
            while let Some(got) = self.channel.basic_get(queue.into(), options).await.unwrap() {
                taken.push(got.delivery);
            }
            taken.len() >= count
        })
        .await;
        taken
    }
}

fn bodies(messages: &[Delivery]) -> Vec<Value> {
    messages
        .iter()
        .map(|it| serde_json::from_slice(&it.data).unwrap())
        .collect()
}

#[tokio::test]
async fn events_wait_for_a_queue_and_outlast_the_broker_and_the_relay() {
    let (mut broker, deployment) = tokio::join!(RabbitMq::start(), Deployment::new());
    let settings = [("STOCKLOCK_RABBITMQ_URL", &*broker.url())];
    let first = deployment.start_with(&settings).await;
    first.create("gig", 100_000).await;
    let unroutable = json!("no queue is bound for stock.created");
    until_sink(&first, "rabbitmq", "error", unroutable).await;
    let client = Client::of(&broker).await;
    client.declare("all").await;
    let (queue, exchange) = ("all".into(), "stocklock.events".into());
    let bound = client.channel.queue_bind(
        queue,
        exchange,
        "#".into(),
        Default::default(),
        Default::default(),
    );
    bound.await.unwrap();
    caught_up(&first, "rabbitmq").await;

    let second = deployment.start_with(&settings).await;
    let sale = Sale::start(&[&first, &second], "gig");
    sale.sells_more().await;
    first.end(Signal::SIGKILL).await;
    sale.sells_more().await;
    broker.server.kill().await.unwrap();
    sale.sells_more().await;
    until_sink(&second, "rabbitmq", "state", json!("failing")).await;
    sale.end().await;
    caught_up(&second, "redis").await;
    broker.server.restart().await.unwrap();
    caught_up(&second, "rabbitmq").await;

    let expected = feed(&second).await;
    let messages = Client::of(&broker).await.take("all", expected.len()).await;
    assert_eq!(without_repeats(bodies(&messages)), expected);
    assert_feed_matches_orders(&second).await;
}

#[tokio::test]
async fn commands_are_answered_dead_lettered_and_taken_over() {
    let (broker, deployment) = tokio::join!(RabbitMq::start(), Deployment::new());
    let client = Client::of(&broker).await;
    client.declare("orders").await;
    client.declare("replies").await;
    let settings = [
        ("STOCKLOCK_RABBITMQ_URL", &*broker.url()),
        ("STOCKLOCK_RABBITMQ_EXCHANGE", ""),
        ("STOCKLOCK_RABBITMQ_QUEUE", "orders"),
    ];
    let first = deployment.start_with(&settings).await;
    first.create("gig", 3).await;
    let ask = BasicProperties::default().with_reply_to("replies".into());
    client
        .send(&place("a", "gig"), ask.with_correlation_id("c-1".into()))
        .await;
    let replies = client.take("replies", 1).await;
    assert_eq!(bodies(&replies)[0]["status"], 201);
    assert_eq!(*replies[0].properties.correlation_id(), Some("c-1".into()));

    let mut blocker = deployment.db.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM stock FOR UPDATE");
    lock.execute(&mut *blocker).await.unwrap();
    for body in ["b", "a", "c", "d"].map(|key| place(key, "gig")) {
        client.send(&body, Default::default()).await;
    }
    client.send("{", Default::default()).await;
    eventually("they are taken", async || {
        client.declare("orders").await == 0
    })
    .await;
    first.end(Signal::SIGKILL).await;
    blocker.rollback().await.unwrap();

    let second = deployment.start_with(&settings).await;
    let results = bodies(&client.take("orders.results", 5).await);
    assert!(
        results
            .iter()
            .map(|it| &it["status"])
            .eq(&[201, 201, 201, 409, 400].map(Value::from))
    );
    assert_eq!(second.counters("gig").await, [3, 0, 0, 3, 0]);
    let dead = client.take("orders.dead", 1).await;
    assert_eq!(dead[0].data, b"{");
    let reason = &dead[0].properties.headers().as_ref().unwrap().inner()["reason"];
    assert!(
        reason
            .as_long_string()
            .unwrap()
            .to_string()
            .contains("not JSON")
    );
}
