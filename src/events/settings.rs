//! The settings of the sinks and of retention.

use clap::value_parser;

const DAY: u32 = 24 * 60 * 60;

#[derive(clap::Args, Clone)]
#[group(id = "events")]
#[command(next_help_heading = "Events")]
pub struct Settings {
    /// The Redis stream that gets every event; empty for none
    #[arg(
        long,
        env = "STOCKLOCK_EVENT_STREAM",
        default_value = "stocklock:events"
    )]
    pub event_stream: String,
    /// About how many events the stream holds at most
    #[arg(long, env = "STOCKLOCK_EVENT_STREAM_MAX_ENTRIES", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(200..))]
    pub event_stream_max_entries: u32,
    /// About how much memory the stream takes at most; never more than a quarter of Redis's maxmemory
    #[arg(long, env = "STOCKLOCK_EVENT_STREAM_MAX_MB", default_value_t = 128, value_parser = value_parser!(u32).range(1..))]
    pub event_stream_max_mb: u32,
    /// How long delivered events stay in the feed
    #[arg(long, env = "STOCKLOCK_EVENT_RETENTION_SECONDS", default_value_t = 7 * DAY, value_parser = value_parser!(u32).range(1..))]
    pub event_retention_seconds: u32,
    /// How long the idempotency key of a refused request is remembered; one that had an effect is kept for ever
    #[arg(long, env = "STOCKLOCK_KEY_RETENTION_SECONDS", default_value_t = 7 * DAY, value_parser = value_parser!(u32).range(1..))]
    pub key_retention_seconds: u32,
    /// How long a sink may be dead before it is disabled, and retention stops waiting for it
    #[arg(long, env = "STOCKLOCK_SINK_DISABLE_SECONDS", default_value_t = 3 * DAY, value_parser = value_parser!(u32).range(1..))]
    pub sink_disable_seconds: u32,
    /// Comma-separated private networks that webhooks may reach, such as 10.1.0.0/16
    #[arg(long, env = "STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", value_delimiter = ',')]
    pub webhook_allow_networks: Vec<String>,
    /// How long a receiver has to answer
    #[arg(long, env = "STOCKLOCK_WEBHOOK_TIMEOUT_SECONDS", default_value_t = 15, value_parser = value_parser!(u32).range(1..=300))]
    pub webhook_timeout_seconds: u32,
    /// How often an event is tried before it is parked; 24 take three to four days
    #[arg(long, env = "STOCKLOCK_WEBHOOK_ATTEMPTS", default_value_t = 24, value_parser = value_parser!(i32).range(1..=1000))]
    pub webhook_attempts: i32,
    /// RabbitMQ, as amqp://user:password@host/%2f; needs the `rabbitmq` cargo feature
    #[arg(long, env = "STOCKLOCK_RABBITMQ_URL", hide_env_values = true)]
    pub rabbitmq_url: Option<String>,
    /// The topic exchange that gets the events; empty for none
    #[arg(
        long,
        env = "STOCKLOCK_RABBITMQ_EXCHANGE",
        default_value = "stocklock.events"
    )]
    pub rabbitmq_exchange: String,
    /// Comma-separated event types to publish there; all by default
    #[arg(long, env = "STOCKLOCK_RABBITMQ_TYPES", value_delimiter = ',')]
    pub rabbitmq_types: Vec<String>,
}
