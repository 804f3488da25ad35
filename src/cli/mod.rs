//! The command line: one file per subcommand.

mod audit;
mod dev;
mod distribute;
mod export;
mod failure;
mod import;
mod logging;
mod serve;
mod target;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use crate::store::Schema;

/// Deducts tickets and inventory without overselling.
///
/// Start with `stocklock dev`, then run `stocklock loadtest` in another terminal.
/// Settings are flags, environment variables or lines of a `.env` file, in that order.
#[derive(Parser)]
#[command(name = "stocklock", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Serve on private Postgres and Redis children, with data kept between runs
    Dev(dev::Args),
    /// Serve on DATABASE_URL and REDIS_URL, applying any migrations first
    Serve(InSchema<serve::Args>),
    /// Sell a fresh SKU out through HTTP and verify it; exit 0 only if everything adds up
    Loadtest(crate::loadtest::Args),
    /// Reproduce each classic locking mistake beside its cure, on private servers
    Lab(crate::lab::Args),
    /// Reconcile counters, orders, ledger and events; exit 1 on a mismatch
    Audit(InSchema<audit::Args>),
    /// Create or update SKUs from a CSV file, all or nothing
    Import(InSchema<import::Args>),
    /// Print all SKUs as CSV
    Export(InSchema<export::Args>),
    /// Spread orders and the ledger over the workers of a Citus cluster
    Distribute(InSchema<distribute::Args>),
    /// Print the OpenAPI document
    Openapi,
    /// Print a shell completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// The arguments of a command that can open DATABASE_URL.
#[derive(clap::Args)]
struct InSchema<T: clap::Args> {
    /// The Postgres schema that holds the tables [default: the connection's own, usually public]
    #[arg(long, env = "STOCKLOCK_SCHEMA")]
    schema: Option<String>,
    #[command(flatten)]
    args: T,
}

impl<T: clap::Args> InSchema<T> {
    fn choose_schema(self) -> anyhow::Result<T> {
        if let Some(name) = self.schema.filter(|name| !name.is_empty()) {
            name.parse::<Schema>()?.choose()?;
        }
        Ok(self.args)
    }
}

/// Exits with 1 when a check finds a fault, and with 2 when the command cannot do its job.
pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("stocklock: {}", failure::describe(&error));
        ExitCode::from(2)
    })
}

fn run() -> anyhow::Result<ExitCode> {
    match dotenvy::from_path(".env") {
        // The error's own text quotes the line, which may hold a secret.
        Err(dotenvy::Error::LineParse(..)) => anyhow::bail!(
            ".env has a line that is not NAME=value; quote values that contain spaces"
        ),
        Err(error) if !error.not_found() => return Err(error).context("cannot read .env"),
        _ => {}
    }
    let cli = Cli::parse();
    logging::start(&cli.logging)?;
    crate::choose_tls_provider();
    tokio::runtime::Runtime::new()?.block_on(async {
        match cli.command {
            Command::Dev(args) => dev::run(args).await,
            Command::Serve(args) => serve::run(args.choose_schema()?).await,
            Command::Loadtest(args) => crate::loadtest::run(args).await,
            Command::Lab(args) => crate::lab::run(args).await,
            Command::Audit(args) => audit::run(args.choose_schema()?).await,
            Command::Import(args) => import::run(args.choose_schema()?).await,
            Command::Export(args) => export::run(args.choose_schema()?).await,
            Command::Distribute(args) => distribute::run(args.choose_schema()?).await,
            Command::Openapi => {
                print((crate::http::document().to_pretty_json()? + "\n").as_bytes())
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "stocklock", &mut script);
                print(&script)
            }
        }
    })
}

/// Unlike `print!`, it does not panic when a reader such as `head` has gone.
pub(crate) fn print(bytes: &[u8]) -> anyhow::Result<ExitCode> {
    match std::io::stdout().write_all(bytes) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
