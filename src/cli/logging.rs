//! Logs go to standard error, as text or JSON.

use std::io::IsTerminal;

use anyhow::Context;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// A level or tracing filter; `stocklock=debug` logs each request
    #[arg(long, global = true, env = "STOCKLOCK_LOG", default_value = "info")]
    log: String,
    /// The form of log lines
    #[arg(
        long,
        global = true,
        env = "STOCKLOCK_LOG_FORMAT",
        default_value = "text"
    )]
    log_format: Format,
}

pub fn start(args: &Args) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(&args.log).context("STOCKLOCK_LOG is not a level or filter")?;
    // It logs each failed reconnect as an error; the sinks report an outage once.
    let filter = filter.add_directive("lapin=off".parse()?);
    // It logs each refused connection as an error; the pools report a run of them once.
    let filter = filter.add_directive("sqlx_core::pool=off".parse()?);
    // It logs each request that waited long for a connection.
    let filter = filter.add_directive("sqlx::pool::acquire=off".parse()?);
    // It logs unknown URL parameters and bad .pgpass lines with their values, which may be passwords.
    let filter = filter.add_directive("sqlx_postgres::options=off".parse()?);
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match args.log_format {
        Format::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        Format::Json => logs.json().init(),
    }
    Ok(())
}
