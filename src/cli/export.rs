//! `stocklock export`

use std::process::ExitCode;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;

use super::print;
use super::target::{self, Target};
use crate::bulk;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: target::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut pages = match args.target.open(Method::GET, "/v1/exports/stock").await? {
        Target::Database(database) => bulk::export(database.reads)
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
