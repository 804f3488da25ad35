//! Real `stocklock serve` processes on a fresh database, and a client for them.

mod api;
mod backends;
mod guards;
mod instance;
mod proxy;

use futures_util::{StreamExt, stream};
use sqlx::PgPool;
use stocklock::embedded::Redis;

pub use api::{Api, Reply, order_of};
pub use backends::BackendWatch;
pub use guards::Guards;
pub use instance::{Instance, stocklock};
pub use proxy::Proxy;

pub const ADMIN_KEY: &str = "admin-key-0123456789";
pub const CHECKOUT_KEY: &str = "checkout-key-0123456789";
pub const READ_KEY: &str = "read-key-0123456789";
pub const METRICS_KEY: &str = "metrics-key-0123456789";

/// A database and a Redis that any number of instances can share.
pub struct Deployment {
    pub database_url: String,
    pub redis: Redis,
    /// For a test's own queries.
    pub db: PgPool,
    _release: Release,
}

struct Release(String);

impl Drop for Release {
    fn drop(&mut self) {
        crate::servers::release_database(&self.0);
    }
}

impl Deployment {
    pub async fn new() -> Self {
        Self::on(crate::servers::database().await).await
    }

    /// On Citus, the tables are distributed.
    pub async fn on(database_url: String) -> Self {
        let deployment = Self::undistributed(database_url).await;
        if crate::servers::citus_folder().is_some() {
            deployment.distribute().await;
        }
        deployment
    }

    /// Returns what the command prints.
    pub async fn distribute(&self) -> String {
        let output = self.command(&["distribute"]).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn undistributed(database_url: String) -> Self {
        let db = sqlx::postgres::PgPoolOptions::new()
            .max_connections(3)
            .connect_lazy(&database_url)
            .unwrap();
        Self {
            _release: Release(database_url.clone()),
            database_url,
            redis: crate::servers::redis().await,
            db,
        }
    }

    pub async fn start(&self) -> Instance {
        self.start_with(&[]).await
    }

    /// `settings` are environment variables, and override the usual ones.
    pub async fn start_with(&self, settings: &[(&str, &str)]) -> Instance {
        let mut command = self.command(&["serve"]);
        command.envs(settings.iter().copied());
        Instance::start(command).await
    }

    pub async fn start_two(&self) -> [Instance; 2] {
        tokio::join!(self.start(), self.start()).into()
    }

    pub fn command(&self, arguments: &[&str]) -> tokio::process::Command {
        let mut command = stocklock(arguments);
        command
            .env("DATABASE_URL", &self.database_url)
            .env("REDIS_URL", self.redis.url())
            .env("STOCKLOCK_LISTEN", "127.0.0.1:0")
            .env("STOCKLOCK_ADMIN_KEYS", ADMIN_KEY)
            .env("STOCKLOCK_CHECKOUT_KEYS", CHECKOUT_KEY)
            .env("STOCKLOCK_READ_KEYS", READ_KEY)
            .env("STOCKLOCK_METRICS_KEYS", METRICS_KEY)
            .env("STOCKLOCK_DRAIN_SECONDS", "0");
        command
    }

    /// Runs a command that must fail to do its job, and returns what it says.
    pub async fn refusal(&self, arguments: &[&str], settings: &[(&str, &str)]) -> String {
        let mut command = self.command(arguments);
        let output = command.envs(settings.iter().copied()).output();
        let output = tokio::time::timeout(std::time::Duration::from_secs(60), output).await;
        let output = output.expect("it did not refuse").unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// Only new connections see the change, so a spell begins by ending those of the instances.
    pub async fn set_read_only(&self, is_read_only: bool) {
        self.sql(&format!(
            "BEGIN READ WRITE;
             DO $$ BEGIN EXECUTE format(
                 'ALTER DATABASE %I SET default_transaction_read_only = {is_read_only}', current_database());
             END $$;
             COMMIT"
        ))
        .await;
        if is_read_only {
            self.disconnect_instances().await;
        }
    }

    pub async fn disconnect_instances(&self) {
        self.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE datname = current_database() AND application_name LIKE 'stocklock%'",
        )
        .await;
    }

    pub async fn sql(&self, sql: &str) {
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql))
            .execute(&self.db)
            .await
            .unwrap();
    }

    pub async fn count(&self, sql: &str) -> i64 {
        sqlx::query_scalar(sqlx::AssertSqlSafe(sql))
            .fetch_one(&self.db)
            .await
            .unwrap()
    }
}

/// One instance on a deployment of its own.
pub async fn one_instance() -> (Deployment, Instance) {
    let deployment = Deployment::new().await;
    let instance = deployment.start().await;
    (deployment, instance)
}

/// Makes calls `0..count`, up to 100 at a time, and returns their results in that order.
pub async fn rush<F: Future>(count: usize, call: impl FnMut(usize) -> F) -> Vec<F::Output> {
    stream::iter(0..count)
        .map(call)
        .buffered(100)
        .collect()
        .await
}

pub fn count_status(replies: &[Reply], status: u16) -> usize {
    replies
        .iter()
        .filter(|reply| reply.status == status)
        .count()
}
