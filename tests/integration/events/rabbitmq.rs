use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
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
        self.declare_with(queue, &[]).await
    }

    async fn declare_with(&self, queue: &str, arguments: &[(&str, Value)]) -> u32 {
        let durable = QueueDeclareOptions {
            durable: true,
            ..Default::default()
        };
        let declared = self
            .channel
            .queue_declare(queue.into(), durable, table(arguments));
        declared.await.unwrap().message_count()
    }

    async fn bind(&self, queue: &str) {
        let (exchange, all) = ("stocklock.events".into(), "#".into());
        let bound =
            self.channel
                .queue_bind(queue.into(), exchange, all, Default::default(), table(&[]));
        bound.await.unwrap();
    }

    async fn delete(&self, queue: &str) {
        let deleted = self.channel.queue_delete(queue.into(), Default::default());
        deleted.await.unwrap();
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

fn table(arguments: &[(&str, Value)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in arguments {
        let value = match value.as_str() {
            Some(text) => AMQPValue::LongString(text.into()),
            None => AMQPValue::LongLongInt(value.as_i64().unwrap()),
        };
        table.insert((*name).into(), value);
    }
    table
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
    client.bind("all").await;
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
    let no_reply_queue = BasicProperties::default().with_reply_to("".into());
    client.send("{", no_reply_queue).await;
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

#[tokio::test]
async fn queues_that_refuse_results_put_no_command_back() {
    let (broker, deployment) = tokio::join!(RabbitMq::start(), Deployment::new());
    let client = Client::of(&broker).await;
    // RabbitMQ 4 has a limit of 20 by default. With 0, one return of a command drops it.
    let quorum = [
        ("x-queue-type", json!("quorum")),
        ("x-delivery-limit", json!(0)),
    ];
    client.declare_with("orders", &quorum).await;
    for (queue, length) in [("full", 0), ("orders.dead", 1)] {
        let bounded = [
            ("x-max-length", json!(length)),
            ("x-overflow", json!("reject-publish")),
        ];
        client.declare_with(queue, &bounded).await;
    }
    let settings = [
        ("STOCKLOCK_RABBITMQ_URL", &*broker.url()),
        ("STOCKLOCK_RABBITMQ_EXCHANGE", ""),
        ("STOCKLOCK_RABBITMQ_QUEUE", "orders"),
    ];
    let api = deployment.start_with(&settings).await;
    api.create("gig", 10).await;
    let to_full = BasicProperties::default().with_reply_to("full".into());
    client.send(&place("a", "gig"), to_full).await;
    eventually("it is answered", async || {
        queue_status(&api).await["answered"] == 1
    })
    .await;
    assert_eq!(
        bodies(&client.take("orders.results", 1).await)[0]["idempotency_key"],
        "a"
    );

    let huge = "x".repeat(1 << 20);
    for command in ["{", &huge] {
        client.send(command, Default::default()).await;
    }
    until_queue_error(&api, "orders.dead refuses").await;
    client.send(&place("b", "gig"), Default::default()).await;
    let dead = client.take("orders.dead", 2).await;
    assert!(dead.iter().map(|it| it.data.len()).eq([1, (256 << 10) + 1]));
    let results = bodies(&client.take("orders.results", 3).await);
    assert!(
        results
            .iter()
            .map(|it| &it["status"])
            .eq(&[400, 413, 201].map(Value::from))
    );

    // A queue that was deleted is declared again.
    client.delete("orders.dead").await;
    client.send(&huge, Default::default()).await;
    eventually("it is answered", async || {
        queue_status(&api).await["answered"] == 5
    })
    .await;
    assert_eq!(client.take("orders.dead", 1).await.len(), 1);
    assert_eq!(api.counters("gig").await, [10, 8, 0, 2, 0]);
}

#[tokio::test]
async fn chosen_types_reach_an_existing_exchange_and_a_memory_alarm_opens_no_connection() {
    let (broker, deployment) = tokio::join!(RabbitMq::start(), Deployment::new());
    let client = Client::of(&broker).await;
    let durable = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    let (name, arguments) = (
        "stocklock.events".into(),
        table(&[("alternate-exchange", json!("amq.fanout"))]),
    );
    let declared = client
        .channel
        .exchange_declare(name, ExchangeKind::Topic, durable, arguments);
    declared.await.unwrap();
    client.declare("all").await;
    client.bind("all").await;
    client.declare("orders").await;
    let settings = [
        ("STOCKLOCK_RABBITMQ_URL", &*broker.url()),
        (
            "STOCKLOCK_RABBITMQ_TYPES",
            "order.confirmed, stock.sold_out",
        ),
        ("STOCKLOCK_RABBITMQ_QUEUE", "orders"),
    ];
    let api = deployment.start_with(&settings).await;
    api.create("gig", 2).await;
    api.buy("gig", 1).await.expect(201);
    caught_up(&api, "rabbitmq").await;

    // The command is taken before the alarm, and runs during it.
    let mut blocker = deployment.db.begin().await.unwrap();
    sqlx::query("SELECT FROM stock FOR UPDATE")
        .execute(&mut *blocker)
        .await
        .unwrap();
    client.send(&place("a", "gig"), Default::default()).await;
    eventually("it waits", async || api.metric("queue_depth").await > 0.0).await;
    broker.set_memory_alarm(true).await;
    let connections = broker.connections().await;
    assert_eq!(connections.len(), 3);
    blocker.rollback().await.unwrap();
    until_sink_error(&api, "rabbitmq", "alarm").await;
    until_queue_error(&api, "alarm").await;
    // Longer than a publisher waits for a broker that does not answer.
    tokio::time::sleep(std::time::Duration::from_secs(12)).await;
    assert_eq!(broker.connections().await, connections);

    broker.set_memory_alarm(false).await;
    assert_eq!(
        bodies(&client.take("orders.results", 1).await)[0]["status"],
        201
    );
    assert_eq!(bodies(&client.take("all", 3).await), feed(&api).await[1..]);
    until_sink(&api, "rabbitmq", "state", json!("active")).await;
}
