//! `stocklock lab`: each classic mistake beside its cure, on real servers.
//!
//! The broken code is private to this module, and runs only on servers that the lab starts.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::builder::{PossibleValue, PossibleValuesParser};
use tracing::subscriber::NoSubscriber;

mod race;
mod report;
mod scenarios;
mod stage;
mod worker;

use race::Servers;
pub use report::{Event, Report, Run};
use scenarios::SCENARIOS;
use stage::Variant;

/// Reproduce each classic mistake beside its cure
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The scenario to run; all of them if absent
    #[arg(value_parser = scenario_names())]
    pub scenario: Option<String>,
    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,
}

fn scenario_names() -> PossibleValuesParser {
    let value = |s: &scenarios::Scenario| PossibleValue::new(s.name).help(s.mistake);
    PossibleValuesParser::new(SCENARIOS.iter().map(value))
}

/// Prints the results. Succeeds if every scenario went as expected.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The mistakes make the toolkit log warnings. One thread without a log runs every task.
    let without_logs = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let _logs = tracing::subscriber::set_default(NoSubscriber::new());
        runtime
            .enable_all()
            .build()?
            .block_on(run_until_interrupted(args))
    };
    tokio::task::spawn_blocking(without_logs).await?
}

async fn run_until_interrupted(args: Args) -> anyhow::Result<ExitCode> {
    // Returning on Ctrl-C, instead of dying, lets the servers remove their folders.
    let result = tokio::select! {
        result = print_results(args) => result,
        Ok(()) = tokio::signal::ctrl_c() => Ok(ExitCode::from(130)),
    };
    let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match result {
        Err(error) if error.downcast_ref().is_some_and(reader_left) => Ok(ExitCode::SUCCESS),
        result => result,
    }
}

async fn print_results(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout();
    let show = |report: &Report| match args.json {
        true => Ok(()),
        false => write!(out, "{report}"),
    };
    let reports = experiment(args.scenario.as_deref(), show).await?;
    let shown = reports.iter().filter(|report| report.as_expected).count();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&reports)?)?;
    } else {
        let all = reports.len();
        writeln!(out, "{shown} of {all} scenarios went as expected.")?;
    }
    Ok(ExitCode::from(u8::from(shown < reports.len())))
}

/// Runs one scenario, or all, and calls `progress` after each.
pub async fn experiment(
    only: Option<&str>,
    mut progress: impl FnMut(&Report) -> io::Result<()>,
) -> anyhow::Result<Vec<Report>> {
    let chosen = |scenario: &&scenarios::Scenario| only.is_none_or(|name| name == scenario.name);
    let chosen: Vec<_> = SCENARIOS.iter().filter(chosen).collect();
    anyhow::ensure!(!chosen.is_empty(), "there is no such scenario");
    let servers = Servers::start().await?;
    let mut reports = Vec::new();
    for scenario in chosen {
        let broken = servers.play(scenario, Variant::Broken).await?;
        let cured = servers.play(scenario, Variant::Cured).await?;
        let shows_mistake = match scenario.is_only_slow {
            true => broken.problems.is_empty() && broken.commits > cured.commits,
            false => !broken.problems.is_empty(),
        };
        let report = Report {
            scenario: scenario.name,
            mistake: scenario.mistake,
            cure: scenario.cure,
            as_expected: shows_mistake && cured.problems.is_empty(),
            is_only_slow: scenario.is_only_slow,
            broken,
            cured,
        };
        progress(&report)?;
        reports.push(report);
    }
    Ok(reports)
}
