//! `stocklock audit`

use std::process::ExitCode;

use reqwest::Method;
use serde_json::Value;

use super::print;
use super::target::{self, Target};
use crate::store::audit::audit;

#[derive(clap::Args)]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: target::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report: Value = match args.target.open(Method::GET, "/v1/audit").await? {
        Target::Database(database) => serde_json::to_value(audit(&database.reads).await?)?,
        Target::Service(request) => target::send(request).await?.json().await?,
    };
    let is_clean = report["ok"] == true;
    let text = if args.json {
        format!("{report:#}")
    } else if is_clean {
        "ok: counters, orders, ledger and events agree".into()
    } else {
        let problems = report["problems"].as_array().into_iter().flatten();
        problems
            .filter_map(|problem| problem["detail"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    };
    print((text + "\n").as_bytes())?;
    Ok(if is_clean {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
