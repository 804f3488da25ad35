//! Commands from a RabbitMQ queue.

use anyhow::Context;
use futures_util::StreamExt;
use futures_util::stream::ReadyChunks;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation};
use tokio::sync::Mutex;

use super::command::READ_BYTES_MAX;
use super::consumer::{BATCH, Message, Outcome, PAUSE_MAX, Queue, Session};
use super::settings::Settings;
use crate::rabbitmq::{Publication, Publisher, name, with_timeout};
use crate::txlock::outage::Outage;

#[derive(Clone)]
pub struct RabbitQueue {
    uri: AMQPUri,
    commands: ShortString,
    results: ShortString,
    dead: ShortString,
    results_max: u32,
}

pub struct RabbitSession {
    queue: RabbitQueue,
    publisher: Publisher,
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
            results_max: settings.queue_max_results,
        })
    }

    async fn connect(&self) -> anyhow::Result<RabbitSession> {
        let publisher = Publisher::open(&self.uri).await?;
        self.declare_queues(&publisher).await?;
        let channel = &publisher.channel;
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
            publisher,
            deliveries: Mutex::new(consumer.ready_chunks(BATCH)),
        })
    }

    async fn declare_queues(&self, publisher: &Publisher) -> anyhow::Result<()> {
        let (unbounded, mut bounded) = (FieldTable::default(), FieldTable::default());
        let length_max = AMQPValue::LongLongInt(self.results_max.into());
        bounded.insert("x-max-length".into(), length_max);
        for (queue, arguments) in [
            (&self.commands, &unbounded),
            (&self.results, &bounded),
            (&self.dead, &bounded),
        ] {
            let declare = |channel: Channel, passive| async move {
                let options = QueueDeclareOptions {
                    passive,
                    durable: true,
                    ..Default::default()
                };
                let declared = channel.queue_declare(queue.clone(), options, arguments.clone());
                declared.await.map(drop)
            };
            publisher.declare(declare).await?;
        }
        Ok(())
    }
}

impl RabbitSession {
    /// Publishes until the broker has taken each message. Ending the session instead would put
    /// all its commands back, and a quorum queue drops a command that comes back too often.
    async fn publish_all(
        &self,
        mut publications: Vec<Publication>,
        on_delay: &(dyn Fn(&str) + Sync),
    ) -> anyhow::Result<()> {
        let (publisher, default_exchange) = (&self.publisher, ShortString::default());
        let mut outage = Outage::of("publishing the results of queued commands");
        while !publications.is_empty() {
            let publish = publisher.publish(&default_exchange, &publications);
            let answers = publisher.wait_for(publish, on_delay).await?;
            let is_a_queue_missing = answers.iter().any(|answer| {
                matches!(
                    answer,
                    Confirmation::Ack(Some(_)) | Confirmation::Nack(Some(_))
                )
            });
            let mut refusing_queue = None;
            for (mut it, answer) in std::mem::take(&mut publications).into_iter().zip(answers) {
                if answer.is_ack() && !(it.mandatory && is_a_queue_missing) {
                    continue;
                }
                if it.mandatory {
                    refusing_queue = Some(it.routing_key.clone());
                } else {
                    // A full `reply_to` queue must not stop the commands of other senders.
                    (it.routing_key, it.mandatory) = (self.queue.results.clone(), true);
                }
                publications.push(it);
            }
            if is_a_queue_missing {
                let declare = self.queue.declare_queues(publisher);
                publisher.wait_for(declare, on_delay).await?;
            }
            if let Some(queue) = refusing_queue {
                let why = format!("the queue {queue} refuses messages");
                on_delay(&why);
                outage.watch(Err::<(), _>(why));
                outage.pause(PAUSE_MAX).await;
            }
        }
        outage.end();
        Ok(())
    }
}

impl Queue for RabbitQueue {
    const NAME: &str = "rabbitmq";
    type Session = RabbitSession;

    async fn open(&self) -> anyhow::Result<RabbitSession> {
        with_timeout(self.connect()).await
    }
}

impl Session for RabbitSession {
    type Tag = Delivery;

    async fn receive(&self) -> anyhow::Result<Vec<Message<Delivery>>> {
        let deliveries = self.deliveries.lock().await.next().await;
        let deliveries = deliveries.context("RabbitMQ cancelled the consumer")?;
        let message = |delivery: lapin::Result<Delivery>| {
            let mut tag = delivery?;
            let mut body = std::mem::take(&mut tag.data);
            body.truncate(READ_BYTES_MAX);
            body.shrink_to_fit();
            Ok(Message { tag, body })
        };
        deliveries.into_iter().map(message).collect()
    }

    async fn acknowledge(
        &self,
        outcomes: Vec<Outcome<Delivery>>,
        on_delay: &(dyn Fn(&str) + Sync),
    ) -> anyhow::Result<()> {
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
            let reply_to = sent
                .reply_to()
                .as_ref()
                .filter(|name| !name.as_str().is_empty());
            publications.push(Publication {
                routing_key: reply_to.unwrap_or(&self.queue.results).clone(),
                body: outcome.result.into(),
                properties: properties.with_content_type("application/json".into()),
                // A sender that has gone must not stop the queue.
                mandatory: reply_to.is_none(),
            });
        }
        self.publish_all(publications, on_delay).await?;
        let all_so_far = BasicAckOptions { multiple: true };
        let ack = async { Ok(self.publisher.channel.basic_ack(last, all_so_far).await?) };
        self.publisher.wait_for(ack, on_delay).await
    }
}
