//! `stocklock export`

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;

use super::print;
use super::target::{self, Target};
use crate::bulk;
use crate::store::stock::Filter;

#[derive(clap::Args)]
pub struct Args {
    /// Export archived SKUs too
    #[arg(long)]
    archived: bool,
    #[command(flatten)]
    target: target::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = format!("/v1/exports/stock?archived={}", args.archived);
    let filter = Filter {
        archived: args.archived,
        ..Filter::default()
    };
    let mut pages = match args.target.open(Method::GET, &path).await? {
        Target::Database(database) => bulk::export(database.reads, filter)
            .err_into::<anyhow::Error>()
            .boxed_local(),
        Target::Service(request) => target::send(request)
            .await?
            .bytes_stream()
            .map_ok(Vec::from)
            .err_into()
            .boxed_local(),
    };
    while let Some(page) = pages.try_next().await? {
        print(&page)?;
    }
    Ok(ExitCode::SUCCESS)
}
