//! Publishes each event to a topic exchange, with its type as the routing key.

use anyhow::{Context, bail};
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, ExchangeKind};

use super::Settings;
use crate::domain::EventType;
use crate::rabbitmq::{Publication, Publisher, name, parse_url, with_timeout};
use crate::txlock::outbox::{Batch, Event, Progress, Sink, Types};

const WINDOW_MAX: usize = 1_024;

pub struct RabbitSink {
    uri: AMQPUri,
    exchange: ShortString,
    types: Types,
    publisher: Option<Publisher>,
    /// Events published before waiting for their confirms. It starts at one on each connection, so
    /// that retrying an event that is refused does not also repeat those behind it.
    window: usize,
}

impl RabbitSink {
    /// `None` if no exchange is set.
    pub fn new(url: &str, settings: &Settings) -> anyhow::Result<Option<Self>> {
        let uri = parse_url(url)?;
        if settings.rabbitmq_exchange.is_empty() {
            return Ok(None);
        }
        let types = settings.rabbitmq_types.iter().filter(|it| !it.is_empty());
        let types: Result<Vec<EventType>, _> = types
            .map(|it| serde_json::from_value(it.trim().into()))
            .collect();
        Ok(Some(Self {
            uri,
            exchange: name(&settings.rabbitmq_exchange).context("STOCKLOCK_RABBITMQ_EXCHANGE")?,
            types: Types::new(&types.context("STOCKLOCK_RABBITMQ_TYPES")?),
            publisher: None,
            window: 1,
        }))
    }

    async fn connect(&self) -> anyhow::Result<Publisher> {
        let publisher = Publisher::open(&self.uri).await?;
        let declare = |channel: Channel, passive| async move {
            let options = ExchangeDeclareOptions {
                passive,
                durable: true,
                ..Default::default()
            };
            let (exchange, topic) = (self.exchange.clone(), ExchangeKind::Topic);
            channel
                .exchange_declare(exchange, topic, options, FieldTable::default())
                .await
        };
        publisher.declare(declare).await?;
        Ok(publisher)
    }
}

fn publication(event: &Event) -> anyhow::Result<Publication> {
    let properties = BasicProperties::default()
        .with_content_type("application/cloudevents+json".into())
        .with_message_id(name(&event.id())?);
    Ok(Publication {
        routing_key: name(event.line.event_type)?,
        body: event.to_json().into(),
        properties,
        mandatory: true,
    })
}

impl Sink for RabbitSink {
    type Error = anyhow::Error;

    fn types(&self) -> Types {
        self.types.clone()
    }

    async fn check(&mut self, _: &Progress) -> anyhow::Result<()> {
        self.publisher
            .take_if(|it| !it.channel.status().connected());
        if self.publisher.is_none() {
            (self.publisher, self.window) = (Some(with_timeout(self.connect()).await?), 1);
        }
        Ok(())
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> anyhow::Result<()> {
        // Put back only on success, so no confirm of a failed or abandoned try is taken for a later one.
        let publisher = self.publisher.take().context("not connected")?;
        let events = Vec::from_iter(batch.events_of(&self.types));
        let on_blocked = |why: &str| progress.set_error(Some(why.into()));
        let mut rest = events.as_slice();
        while !rest.is_empty() {
            let window;
            (window, rest) = rest.split_at(self.window.min(rest.len()));
            let publications: Vec<_> = window.iter().map(publication).collect::<Result<_, _>>()?;
            let publish = publisher.publish(&self.exchange, &publications);
            for answer in publisher.wait_for(publish, &on_blocked).await? {
                match answer {
                    Confirmation::Ack(None) => {}
                    Confirmation::Ack(Some(returned)) => {
                        bail!("no queue is bound for {}", returned.routing_key)
                    }
                    _ => bail!("RabbitMQ refused a message"),
                }
            }
            progress.move_to(rest.first().map_or(batch.end(), |next| next.position - 1));
            self.window = WINDOW_MAX.min(2 * self.window);
        }
        progress.move_to(batch.end());
        self.publisher = Some(publisher);
        Ok(())
    }
}
