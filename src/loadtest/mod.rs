//! `stocklock loadtest`: sells fresh SKUs through HTTP, then checks that everything adds up.

mod args;
mod buyers;
pub mod driver;
mod ledger;
mod report;
mod service;
mod verdict;
mod workload;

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
    // Found out now, rather than after a long run.
    let html = args.html.as_ref().map(|path| {
        std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()))
    });
    let html = html.transpose()?;

    service.create_skus(&workload).await?;
    let buyers = Arc::new(Buyers::new(workload.clone(), &args));
    let stats = buyers.rush(&service, args.rate).await?;
    let checks = verdict::judge(&service, &workload, &buyers).await;
    let report = Report::new(&args, &service, &workload, &buyers.ledger(), &stats, checks);

    let mut stdout = std::io::stdout().lock();
    if args.json {
        report.write_json(&mut stdout)?;
    } else {
        report.write_text(&mut stdout)?;
    }
    if let Some(mut file) = html {
        report.write_html(&stats, &mut file)?;
    }
    Ok(if report.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
