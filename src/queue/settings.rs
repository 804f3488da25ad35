//! The settings of the command queues.

use clap::value_parser;

#[derive(clap::Args, Clone)]
#[group(id = "queue")]
#[command(next_help_heading = "Queues")]
pub struct Settings {
    /// A RabbitMQ queue to take order commands from
    #[arg(
        long,
        env = "STOCKLOCK_RABBITMQ_QUEUE",
        default_value = "",
        hide_default_value = true
    )]
    pub rabbitmq_queue: String,
    /// A Redis stream to take order commands from
    #[arg(
        long,
        env = "STOCKLOCK_QUEUE_STREAM",
        default_value = "",
        hide_default_value = true
    )]
    pub queue_stream: String,
    /// The client that queued commands' idempotency keys belong to
    #[arg(long, env = "STOCKLOCK_QUEUE_CLIENT", default_value = "queue")]
    pub queue_client: String,
    /// About how many results, and how many dead letters, are kept
    #[arg(long, env = "STOCKLOCK_QUEUE_MAX_RESULTS", default_value_t = 250_000, value_parser = value_parser!(u32).range(1..))]
    pub queue_max_results: u32,
}
