//! `stocklock distribute`

use std::process::ExitCode;

use super::print;
use crate::store::citus;

#[derive(clap::Args)]
pub struct Args {
    /// The database on the Citus coordinator
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// Shards for each table, which is the most workers that it can use. Fewer shards sell faster
    #[arg(long, default_value_t = citus::DEFAULT_SHARDS, value_parser = clap::value_parser!(u16).range(2..=1024))]
    shards: u16,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut text = String::new();
    for table in citus::distribute(&args.database_url, args.shards).await? {
        let state = if table.is_new { "now" } else { "already" };
        text += &format!(
            "{} is {state} in {} shards on {} workers\n",
            table.name, table.shards, table.workers
        );
    }
    print(text.as_bytes())
}
