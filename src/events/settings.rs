//! The settings of the sinks, the queue consumer and retention.

use clap::value_parser;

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
    /// About how much memory the stream takes at most
    #[arg(long, env = "STOCKLOCK_EVENT_STREAM_MAX_MB", default_value_t = 128, value_parser = value_parser!(u32).range(1..))]
    pub event_stream_max_mb: u32,
}
