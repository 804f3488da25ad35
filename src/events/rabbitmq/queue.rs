//! Commands from a RabbitMQ queue.

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Connection};
use tokio::sync::Mutex;

use super::link::{Link, Publication, in_time};
use super::name;
use crate::events::Settings;
use crate::events::queue::{BATCH, Message, Outcome, Queue, Session};

#[derive(Clone)]
pub struct RabbitQueue {
    uri: AMQPUri,
    commands: ShortString,
    results: ShortString,
    dead: ShortString,
    most_results: u32,
}

pub struct RabbitSession {
    queue: RabbitQueue,
    link: Link,
    deliveries: Mutex<ReadyChunks<lapin::Consumer>>,
}

impl RabbitQueue {
    pub fn new(uri: AMQPUri, settings: &Settings) -> anyhow::Result<Self> {
        let queue = &settings.rabbitmq_queue;
        Ok(Self {
            uri,
            commands: name(queue)?,
            results: name(&format!("{queue}.results"))?,
            dead: name(&format!("{queue}.dead"))?,
            most_results: settings.queue_max_results,
        })
    }

    async fn connect(&self) -> anyhow::Result<RabbitSession> {
        let link = Link::open(&self.uri).await?;
        let mut bounded = FieldTable::default();
        let most = AMQPValue::LongLongInt(self.most_results.into());
        bounded.insert("x-max-length".into(), most);
        declare(&link.connection, &self.commands, FieldTable::default()).await?;
        declare(&link.connection, &self.results, bounded.clone()).await?;
        declare(&link.connection, &self.dead, bounded).await?;
        let channel = &link.channel;
        // One batch for each stage of the consumer.
        channel
            .basic_qos(3 * BATCH as u16, Default::default())
            .await?;
        let (queue, tag) = (self.commands.clone(), "stocklock".into());
        let consumer = channel
            .basic_consume(queue, tag, Default::default(), FieldTable::default())
            .await?;
        Ok(RabbitSession {
            queue: self.clone(),
            link,
            deliveries: Mutex::new(consumer.ready_chunks(BATCH)),
        })
    }
}

/// A queue that exists is left as it is, whatever its type and arguments.
async fn declare(
    connection: &Connection,
    queue: &ShortString,
    arguments: FieldTable,
) -> lapin::Result<()> {
    let declare = async |passive| {
        let options = QueueDeclareOptions {
            passive,
            durable: true,
            ..Default::default()
        };
        // A refusal closes its channel.
        let channel = connection.create_channel().await?;
        let declared = channel.queue_declare(queue.clone(), options, arguments.clone());
        declared.await.map(drop)
    };
    match declare(true).await {
        Ok(()) => Ok(()),
        Err(_) => declare(false).await,
    }
}

impl Queue for RabbitQueue {
    const NAME: &str = "RabbitMQ";
    type Session = RabbitSession;

    async fn open(&self) -> anyhow::Result<RabbitSession> {
        in_time(self.connect()).await
    }
}

impl Session for RabbitSession {
    type Tag = Delivery;

    async fn receive(&self) -> anyhow::Result<Vec<Message<Delivery>>> {
        let deliveries = self.deliveries.lock().await.next().await;
        let deliveries = deliveries.context("RabbitMQ cancelled the consumer")?;
        let message = |delivery: lapin::Result<Delivery>| {
            let mut tag = delivery?;
            let body = std::mem::take(&mut tag.data);
            Ok(Message { tag, body })
        };
        deliveries.into_iter().map(message).collect()
    }

    async fn settle(&self, outcomes: Vec<Outcome<Delivery>>) -> anyhow::Result<()> {
        let Some(last) = outcomes.last().map(|it| it.message.tag.delivery_tag) else {
            return Ok(());
        };
        let mut publications = Vec::with_capacity(outcomes.len());
        for outcome in outcomes {
            let sent = &outcome.message.tag.properties;
            let mut properties = BasicProperties::default();
            if let Some(id) = sent.correlation_id() {
                properties = properties.with_correlation_id(id.clone());
            }
            if let Some(reason) = outcome.dead_because {
                let mut headers = FieldTable::default();
                headers.insert("reason".into(), AMQPValue::LongString(reason.into()));
                publications.push(Publication {
                    routing_key: self.queue.dead.clone(),
                    body: outcome.message.body,
                    properties: properties.clone().with_headers(headers),
                    mandatory: true,
                });
            }
            let reply_to = sent.reply_to().as_ref();
            publications.push(Publication {
                routing_key: reply_to.unwrap_or(&self.queue.results).clone(),
                body: outcome.result.into(),
                properties: properties.with_content_type("application/json".into()),
                // A sender that has gone must not stop the queue.
                mandatory: reply_to.is_none(),
            });
        }
        in_time(async {
            self.link.publish(&"".into(), publications).await?;
            let all_so_far = BasicAckOptions { multiple: true };
            Ok(self.link.channel.basic_ack(last, all_so_far).await?)
        })
        .await
    }
}
