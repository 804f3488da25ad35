//! `stocklock import`

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::print;
use super::target::{self, Target};
use crate::bulk::{self, FILE_BYTES_MAX, Options, Report, RowNote};

const LISTED_ROWS_MAX: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file with a `sku` column, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    options: Options,
    /// The file's encoding, such as windows-1252; a byte order mark overrides it
    #[arg(long, default_value = "utf-8")]
    charset: String,
    /// Print the whole report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: target::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let encoding = bulk::encoding(Some(&args.charset))?;
    let file = read(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let place = args.target.name()?;
    let query = serde_html_form::to_string(&args.options)?;
    let path = format!("/v1/imports/stock?{query}");
    let report: Report = match args.target.open(Method::POST, &path).await? {
        Target::Database(database) => {
            match bulk::import(&database, file, encoding, args.options, Default::default()).await {
                Ok(report) => Ok(report),
                Err(problem) => Err(anyhow!(target::describe(&serde_json::to_value(problem)?))),
            }
        }
        Target::Service(request) => {
            let request = request
                .header(CONTENT_TYPE, format!("text/csv; charset={}", args.charset))
                .body(file);
            async { Ok(target::send(request).await?.json().await?) }.await
        }
    }
    .with_context(|| format!("the import into {place} failed"))?;
    let text = if args.json {
        let mut json = serde_json::to_value(report)?;
        json["target"] = place.into();
        format!("{json:#}")
    } else {
        summary(&report, &place).join("\n")
    };
    print((text + "\n").as_bytes())
}

fn summary(report: &Report, place: &str) -> Vec<String> {
    let mut lines = vec![format!(
        "{} rows: {} created, {} updated, {} unchanged",
        report.rows, report.created, report.updated, report.unchanged
    )];
    if report.choices > 0 {
        lines.push(format!("Choices created or extended: {}", report.choices));
    }
    for renamed in &report.read_as {
        lines.push(format!("Read {:?} as {}", renamed.heading, renamed.column));
    }
    if !report.ignored_columns.is_empty() {
        let headings = report.ignored_columns.join(", ");
        lines.push(format!("Ignored columns: {}", printable(&headings)));
    }
    let (bad, empty) = report.skipped.iter().partition(|row| row.code.is_some());
    lines.extend(listed("Skipped rows without a quantity", empty));
    lines.extend(listed("Skipped bad rows", bad));
    lines.extend(listed("Short counts", report.short.iter().collect()));
    lines.push(if report.dry_run {
        format!("This was a dry run: nothing was changed in {place}.")
    } else {
        format!("Imported into {place}.")
    });
    lines
}

fn listed(title: &str, rows: Vec<&RowNote>) -> Vec<String> {
    let title = (!rows.is_empty()).then(|| format!("{title}: {}", rows.len()));
    let first = rows.iter().take(LISTED_ROWS_MAX);
    let lines =
        first.map(|it| format!("  row {}, {}: {}", it.row, it.column, printable(&it.detail)));
    let more = (rows.len() > LISTED_ROWS_MAX).then(|| "  and more: --json lists all".into());
    title.into_iter().chain(lines).chain(more).collect()
}

/// A file's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn read(path: &std::path::Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source
        .take(FILE_BYTES_MAX as u64 + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= FILE_BYTES_MAX,
        "a file may have at most {FILE_BYTES_MAX} bytes"
    );
    Ok(bytes)
}
