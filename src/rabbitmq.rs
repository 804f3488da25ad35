//! A connection to RabbitMQ on which every publication is confirmed.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::types::ShortString;
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Frees the messages of a consumer that is frozen or cut off.
const HEARTBEAT_SECONDS: u16 = 5;
const BLOCKED_POLL: Duration = Duration::from_millis(250);
const PERSISTENT: u8 = 2;

pub fn parse_url(url: &str) -> anyhow::Result<AMQPUri> {
    // The parser's message could quote the password.
    let invalid = |_| anyhow!("STOCKLOCK_RABBITMQ_URL must be like amqp://user:password@host/%2f");
    url.parse().map_err(invalid)
}

pub fn name(text: &str) -> anyhow::Result<ShortString> {
    Ok(ShortString::try_new(text)?)
}

pub struct Publisher {
    connection: Connection,
    pub channel: Channel,
}

pub struct Publication {
    pub routing_key: ShortString,
    pub body: Vec<u8>,
    pub properties: BasicProperties,
    /// Whether it is an error if no queue takes it.
    pub mandatory: bool,
}

pub async fn with_timeout<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.context("RabbitMQ did not answer")?
}

impl Publisher {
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

    /// Declares a queue or an exchange only if it is missing, so that one which exists can have
    /// any type and arguments. `declare` gets a channel, and whether to declare passively.
    pub async fn declare<F: Future<Output = lapin::Result<()>>>(
        &self,
        declare: impl Fn(Channel, bool) -> F,
    ) -> lapin::Result<()> {
        // A refusal closes its channel.
        match declare(self.connection.create_channel().await?, true).await {
            Ok(()) => Ok(()),
            Err(_) => declare(self.connection.create_channel().await?, false).await,
        }
    }

    /// Bounds `work` in time, except while an alarm in the broker blocks this connection. The
    /// broker would not notice that a blocked connection was closed, and would block the next too.
    pub async fn wait_for<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
        on_blocked: &(dyn Fn(&str) + Sync),
    ) -> anyhow::Result<T> {
        let (mut work, mut since) = (pin!(work), Instant::now());
        loop {
            if let Ok(result) = tokio::time::timeout(BLOCKED_POLL, &mut work).await {
                return result;
            }
            let status = self.connection.status();
            if status.connected() && status.blocked() {
                on_blocked("RabbitMQ blocks publishers: it has a memory or disk alarm");
                since = Instant::now();
            }
            ensure!(since.elapsed() < TIMEOUT, "RabbitMQ did not answer");
        }
    }

    /// The broker's answer to each. A returned message can come with the answer to another.
    pub async fn publish(
        &self,
        exchange: &ShortString,
        all: &[Publication],
    ) -> anyhow::Result<Vec<Confirmation>> {
        let mut confirms = Vec::with_capacity(all.len());
        for it in all {
            let options = BasicPublishOptions {
                mandatory: it.mandatory,
                ..Default::default()
            };
            let (exchange, routing_key) = (exchange.clone(), it.routing_key.clone());
            let properties = it.properties.clone().with_delivery_mode(PERSISTENT);
            confirms.push(
                self.channel
                    .basic_publish(exchange, routing_key, options, &it.body, properties)
                    .await?,
            );
        }
        let mut answers = Vec::with_capacity(all.len());
        for confirm in confirms {
            answers.push(confirm.await?);
        }
        Ok(answers)
    }
}
