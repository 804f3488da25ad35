//! A connection to RabbitMQ on which every publication is confirmed.

use std::time::Duration;

use anyhow::{Context, bail};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Frees the messages of a consumer that is frozen or cut off.
const HEARTBEAT_SECONDS: u16 = 5;
const PERSISTENT: u8 = 2;

pub struct Link {
    pub connection: Connection,
    pub channel: Channel,
}

pub struct Publication {
    pub routing_key: ShortString,
    pub body: Vec<u8>,
    pub properties: BasicProperties,
    /// Whether it is an error if no queue takes it.
    pub mandatory: bool,
}

pub async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.context("RabbitMQ did not answer")?
}

impl Link {
    pub async fn open(uri: &AMQPUri) -> anyhow::Result<Self> {
        let mut uri = uri.clone();
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let connection = Connection::connect_uri(uri, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel
            .confirm_select(ConfirmSelectOptions::default())
            .await?;
        Ok(Self {
            connection,
            channel,
        })
    }

    /// Succeeds once the broker has all of them.
    pub async fn publish(
        &self,
        exchange: &ShortString,
        all: Vec<Publication>,
    ) -> anyhow::Result<()> {
        let mut confirms = Vec::with_capacity(all.len());
        for it in all {
            let options = BasicPublishOptions {
                mandatory: it.mandatory,
                ..Default::default()
            };
            let (exchange, properties) = (
                exchange.clone(),
                it.properties.with_delivery_mode(PERSISTENT),
            );
            confirms.push(
                self.channel
                    .basic_publish(exchange, it.routing_key, options, &it.body, properties)
                    .await?,
            );
        }
        for confirm in confirms {
            match confirm.await? {
                Confirmation::Ack(None) => {}
                Confirmation::Ack(Some(back)) => {
                    bail!("no queue is bound for {}", back.routing_key)
                }
                _ => bail!("RabbitMQ refused a message"),
            }
        }
        Ok(())
    }
}
