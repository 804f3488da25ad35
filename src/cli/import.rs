//! `stocklock import`

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::print;
use super::target::{self, Target};
use crate::bulk::{self, MOST_BYTES, Options, Report};

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file with a `sku` column, or - for standard input
    file: PathBuf,
    /// Check the file and count its changes, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// The file's encoding, such as windows-1252; a byte order mark overrides it
    #[arg(long, default_value = "utf-8")]
    charset: String,
    #[command(flatten)]
    target: target::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = Options::new(args.dry_run, Some(&args.charset))?;
    let file = read(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let path = format!("/v1/imports/stock?dry_run={}", args.dry_run);
    let report: Report = match args.target.open(Method::POST, &path).await? {
        Target::Database(database) => match bulk::import(&database, file, options).await {
            Ok(report) => report,
            Err(problem) => bail!(target::describe(&serde_json::to_value(problem)?)),
        },
        Target::Service(request) => {
            let request =
                request.header(CONTENT_TYPE, format!("text/csv; charset={}", args.charset));
            target::send(request.body(file)).await?.json().await?
        }
    };
    let Report {
        dry_run,
        rows,
        created,
        updated,
        unchanged,
        ignored_columns,
    } = report;
    let mut text =
        format!("{rows} rows: {created} created, {updated} updated, {unchanged} unchanged\n");
    if !ignored_columns.is_empty() {
        text += &format!("Ignored columns: {}\n", ignored_columns.join(", "));
    }
    if dry_run {
        text += "This was a dry run: nothing was changed.\n";
    }
    print(text.as_bytes())
}

fn read(path: &std::path::Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MOST_BYTES,
        "a file may have at most {MOST_BYTES} bytes"
    );
    Ok(bytes)
}
