//! `stocklock serve`

use std::process::ExitCode;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::print;
use crate::http::{Access, ApiKeys, Role};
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
    /// Keys that may read stock, orders, reports, events and status, and change nothing
    #[arg(long, env = "STOCKLOCK_READ_KEYS", hide_env_values = true)]
    read_keys: Option<String>,
    /// Keys that may read /metrics only
    #[arg(long, env = "STOCKLOCK_METRICS_KEYS", hide_env_values = true)]
    metrics_keys: Option<String>,
    /// Seconds to go on serving after SIGTERM while /readyz fails, for a load balancer to notice
    #[arg(long, env = "STOCKLOCK_DRAIN_SECONDS", default_value_t = 7)]
    drain_seconds: u32,
    #[command(flatten)]
    settings: service::Settings,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let keys = ApiKeys::parse([
        (Role::Admin, args.admin_keys),
        (Role::Checkout, args.checkout_keys),
        (Role::Read, args.read_keys),
        (Role::Metrics, args.metrics_keys),
    ])?;
    let redis_url = args.redis_url.as_deref().filter(|url| !url.is_empty());
    // Before the migrations, after which an older binary could not start again.
    drop(service::listen(args.settings.listen)?);
    let service = Service::start(
        &args.settings,
        &args.database_url,
        redis_url,
        Access::Keys(keys),
        CancellationToken::new(),
    )
    .await?;
    let listener = service::listen(args.settings.listen)?;
    service.stop_on_signal(Duration::from_secs(args.drain_seconds.into()))?;
    print(format!("Listening on http://{}\n", listener.local_addr()?).as_bytes())?;
    service.run(listener).await;
    Ok(ExitCode::SUCCESS)
}
