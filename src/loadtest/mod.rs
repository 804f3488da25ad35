//! `stocklock loadtest`: sells fresh SKUs through HTTP, then checks that everything adds up.

mod args;
mod buyers;
mod checks;
pub mod driver;
mod ledger;
mod report;
mod service;
mod workload;

use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;

pub use args::{Args, Scenario};
use buyers::Buyers;
use report::Report;
use service::Service;
use workload::Workload;

/// Runs the load test and prints its report. The code is a success only if every check passed.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let workload = Arc::new(Workload::new(&args)?);
    let service = Service::new(&args)?;
    // Fail now, rather than after a long run.
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    if let Some(path) = &args.html {
        check_writable(path).with_context(|| cannot_write(path))?;
    }

    service.check_reachable().await?;
    if !args.allow_webhooks {
        service.check_no_webhooks().await?;
    }
    service.create_skus(&workload).await?;
    let buyers = Arc::new(Buyers::new(workload.clone(), &args));
    let stats = buyers.run(&service, args.rate).await?;
    let checks = checks::run_all(&service, &workload, &buyers).await;
    let report = Report::new(&args, &service, &workload, &buyers.ledger(), &stats, checks);

    let mut text = Vec::new();
    if args.json {
        report.write_json(&mut text)?;
    } else {
        report.write_text(&mut text)?;
    }
    crate::cli::print(&text)?;
    if let Some(path) = &args.html {
        std::fs::write(path, report.html(&stats)?).with_context(|| cannot_write(path))?;
    }
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Leaves the file as it is, or absent.
fn check_writable(path: &Path) -> std::io::Result<()> {
    match File::create_new(path) {
        Ok(_) => std::fs::remove_file(path),
        Err(_) => File::options().append(true).open(path).map(drop),
    }
}
