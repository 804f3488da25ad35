//! `stocklock dev`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use super::print;
use crate::domain::{self, Code, Command};
use crate::embedded::{Options, Postgres, Redis, default_data_dir};
use crate::http::Access;
use crate::service::{self, Service};

const SAMPLE: &str = r#"{"sku": "sample-ticket", "name": "Sample ticket", "total": 100}"#;

#[derive(clap::Args)]
pub struct Args {
    /// Where Postgres and Redis keep their data; delete it to start afresh
    #[arg(long, env = "STOCKLOCK_DATA_DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: service::Settings,
}

pub async fn run(Args { data_dir, settings }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        settings.listen.ip().is_loopback(),
        "`dev` has no API key, so it listens on loopback only; use `serve` for {}",
        settings.listen
    );
    let listener = service::listen(settings.listen)?;
    let data_dir = data_dir.map_or_else(default_data_dir, Ok)?;
    let mut postgres = Postgres::start(Options::in_dir(data_dir.join("postgres"))).await?;
    let mut redis = Redis::start(Options::in_dir(data_dir.join("redis"))).await?;
    let database_url = postgres.create_database("stocklock").await?;

    let urls = write_urls(&data_dir, &database_url, &redis.url())?;

    let service = Service::start(
        &settings,
        &database_url,
        Some(&redis.url()),
        Access::Open,
        CancellationToken::new(),
    )
    .await?;
    let sample = service
        .engine
        .submit(Command::Create(domain::parse(SAMPLE.as_bytes())?).into())
        .await;
    ensure!(
        sample.is_success() || sample.code == Some(Code::SkuExists),
        "cannot add the sample SKU: {}",
        sample.body
    );
    service.stop_on_signal(Duration::ZERO)?;
    let url = format!("http://{}", listener.local_addr()?);
    print(welcome(&url, &data_dir, &urls).as_bytes())?;

    service.run(listener).await;
    redis.stop().await?;
    postgres.stop().await?;
    Ok(ExitCode::SUCCESS)
}

/// The URLs have passwords, so they go to a file that only its owner can read.
fn write_urls(data_dir: &Path, database_url: &str, redis_url: &str) -> anyhow::Result<PathBuf> {
    let path = data_dir.join("urls.sh");
    let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
    writeln!(
        file,
        "export DATABASE_URL='{database_url}' REDIS_URL='{redis_url}'"
    )?;
    file.persist(&path)?;
    Ok(path)
}

fn welcome(url: &str, data_dir: &Path, urls: &Path) -> String {
    format!(
        r#"Listening on {url}

  Dashboard  {url}/
  API docs   {url}/docs
  Data       {data}
  URLs       {urls} (of Postgres and Redis, for your own programs)

Buy a ticket:

  curl {url}/v1/orders -H "Idempotency-Key: try-$RANDOM" -H 'Content-Type: application/json' -d '{{"items":[{{"sku":"sample-ticket","quantity":1}}]}}'

Ctrl-C stops the service, Postgres and Redis.
"#,
        data = data_dir.display(),
        urls = urls.display()
    )
}
