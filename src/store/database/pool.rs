//! A pool whose every wait is bounded.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgConnection, PgPool, Postgres};

use super::WriteFault;
use super::admission::Admission;
use super::health::Health;
use crate::txlock::within;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pool(
    pub PgPool,
    /// For connections outside the pool.
    Arc<Admission>,
);

impl Pool {
    pub(super) fn new(options: &PgConnectOptions, own: Admission, long: Arc<Admission>) -> Self {
        let options = options.clone().application_name(&own.name);
        let (health, own) = (own.health.clone(), Arc::new(own));
        let pool = PgPoolOptions::new()
            .max_connections(own.backends_max)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(move |_, connection| {
                std::future::ready(Ok(!health.may_be_read_only(connection.age))).boxed()
            })
            .after_connect(move |db, _| {
                let own = own.clone();
                async move { own.admit(db).await }.boxed()
            });
        Self(pool.connect_lazy_with(options), long)
    }

    /// Runs short queries on one connection, with a bounded wait.
    pub async fn run<T>(
        &self,
        queries: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let mut borrowed = Borrowed(None);
        let connection = borrowed.0.insert(self.0.acquire().await?);
        let result = within(READ_TIMEOUT, queries(connection)).await;
        if let Err(error) = &result {
            self.note_failure(error);
            if is_disconnected(error) {
                drop(borrowed.0.take().map(PoolConnection::detach));
                self.discard_idle();
            }
        }
        result
    }

    /// A connection outside the pool, for long work. Dropping it ends that work's transaction.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let options = PgConnectOptions::clone(&self.0.connect_options());
        let options = options.application_name(&self.1.name);
        within(READ_TIMEOUT, async {
            let mut connection = options.connect().await?;
            self.1.admit(&mut connection).await?;
            Ok(connection)
        })
        .await
    }

    /// When one connection is lost the others usually are too, and each would fail one request.
    pub fn discard_idle(&self) {
        while let Some(connection) = self.0.try_acquire() {
            drop(connection.detach());
        }
    }

    /// Lets readiness and the other pools learn from a failure outside [`run`](Self::run).
    pub fn note_failure(&self, error: &sqlx::Error) {
        self.health().note_failure(error);
    }

    /// Why Postgres, although it answers, would not take a sale now.
    pub async fn write_fault(&self) -> sqlx::Result<Option<WriteFault>> {
        self.run(async |db| self.health().write_fault(db).await)
            .await
    }

    fn health(&self) -> &Health {
        &self.1.health
    }
}

/// sqlx pings a returned connection with no deadline, so a silent one would never leave the pool.
struct Borrowed(Option<PoolConnection<Postgres>>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(mut connection) = self.0.take() {
            tokio::spawn(tokio::time::timeout(
                READ_TIMEOUT,
                connection.return_to_pool(),
            ));
        }
    }
}

fn is_disconnected(error: &sqlx::Error) -> bool {
    const SERVER_ENDED_IT: &str = "57P";
    match error {
        sqlx::Error::Database(error) => error
            .code()
            .is_some_and(|code| code.starts_with(SERVER_ENDED_IT)),
        other => matches!(other, sqlx::Error::Io(_)),
    }
}
