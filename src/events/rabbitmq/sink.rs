//! Publishes each event to a topic exchange, with its type as the routing key.

use anyhow::Context;
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, ExchangeKind};

use super::link::{Link, Publication, in_time};
use super::name;
use crate::events::batch::{Batch, Event, Types};
use crate::events::relay::{Progress, Sink};

const WIDEST_WINDOW: usize = 1_024;

pub struct RabbitSink {
    uri: AMQPUri,
    exchange: ShortString,
    types: Types,
    link: Option<Link>,
    /// Events published before waiting for their confirms. It starts at one on each link, so
    /// that retrying an event that is refused does not also repeat those behind it.
    window: usize,
}

impl RabbitSink {
    pub fn new(uri: AMQPUri, exchange: ShortString, types: Types) -> Self {
        Self {
            uri,
            exchange,
            types,
            link: None,
            window: 1,
        }
    }

    async fn connect(&self) -> anyhow::Result<Link> {
        let link = Link::open(&self.uri).await?;
        let durable = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        let (exchange, topic) = (self.exchange.clone(), ExchangeKind::Topic);
        link.channel
            .exchange_declare(exchange, topic, durable, FieldTable::default())
            .await?;
        Ok(link)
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
    async fn check(&mut self, _: &Progress) -> anyhow::Result<()> {
        self.link.take_if(|it| !it.channel.status().connected());
        if self.link.is_none() {
            (self.link, self.window) = (Some(in_time(self.connect()).await?), 1);
        }
        Ok(())
    }

    async fn deliver(&mut self, batch: &Batch, progress: &Progress) -> anyhow::Result<()> {
        // Put back only on success, so no confirm of a failed or abandoned try is taken for a later one.
        let link = self.link.take().context("not connected")?;
        let events = Vec::from_iter(batch.events().filter(|event| self.types.admit(event)));
        let mut rest = events.as_slice();
        while !rest.is_empty() {
            let window;
            (window, rest) = rest.split_at(self.window.min(rest.len()));
            let publications = window.iter().map(publication).collect::<Result<_, _>>()?;
            in_time(link.publish(&self.exchange, publications)).await?;
            progress.move_to(rest.first().map_or(batch.end(), |next| next.position - 1));
            self.window = WIDEST_WINDOW.min(2 * self.window);
        }
        progress.move_to(batch.end());
        self.link = Some(link);
        Ok(())
    }
}
