//! `stocklock serve`

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::print;
use crate::http::{Access, ApiKeys};
use crate::service::{self, Service};

#[derive(clap::Args)]
pub struct Args {
    /// Postgres, as postgres://user:password@host/database
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database_url: String,
    /// Redis, for locks and the event stream, as redis://:password@host
    #[arg(long, env = "REDIS_URL", hide_env_values = true)]
    redis_url: Option<String>,
    /// Keys that may do anything: comma-separated `key` or `client:key`, 16 characters or more
    #[arg(long, env = "STOCKLOCK_ADMIN_KEYS", hide_env_values = true)]
    admin_keys: Option<String>,
    /// Keys that may read stock, place orders, and read, confirm, extend or cancel one by its id
    #[arg(long, env = "STOCKLOCK_CHECKOUT_KEYS", hide_env_values = true)]
    checkout_keys: Option<String>,
    #[command(flatten)]
    settings: service::Settings,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let keys = ApiKeys::parse(
        &args.admin_keys.unwrap_or_default(),
        &args.checkout_keys.unwrap_or_default(),
    )?;
    let redis_url = args.redis_url.as_deref().filter(|url| !url.is_empty());
    let shutdown = CancellationToken::new();
    let service = Service::start(
        &args.settings,
        &args.database_url,
        redis_url,
        Access::Keys(keys),
        shutdown.clone(),
    )
    .await?;
    let listener = service::listen(args.settings.listen)?;
    cancel_on_signal(shutdown)?;
    print(format!("Listening on http://{}\n", listener.local_addr()?).as_bytes())?;
    service.run(listener).await;
    Ok(ExitCode::SUCCESS)
}

pub fn cancel_on_signal(shutdown: CancellationToken) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping: finishing the requests under way");
        shutdown.cancel();
    });
    Ok(())
}
