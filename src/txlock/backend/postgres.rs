//! Postgres advisory locks.
//!
//! Each claim is an open transaction on a connection of its own. That works through PgBouncer,
//! and `idle_in_transaction_session_timeout` gives the lease its TTL.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use sqlx::{AssertSqlSafe, Executor, PgPool, Row};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use super::{Backend, Claim, Grant, stable_hash};
use crate::txlock::{
    ConfigError, LockError, LockOptions, Locks, TxOptions,
    tx::session::{Session, Sessions, within},
};

/// Advisory locks share the server's lock table, which by default has some 6,400 places.
const KEYS_MAX: usize = 1024;
const QUERY_CANCELED: &str = "57014";
/// Assigned on first use, which is after the locks are taken.
const FENCE: &str = "SELECT txid_current()";

impl Locks {
    /// Postgres advisory locks. Each holder and each waiter uses one connection of `pool`, so it
    /// must not be the pool that the locked work uses. When none is free, keys count as busy.
    pub fn postgres(pool: PgPool, options: LockOptions) -> Result<Self, ConfigError> {
        let size = pool.options().get_max_connections() as usize;
        let transaction = TxOptions {
            begin: format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 0; \
                 SET LOCAL idle_in_transaction_session_timeout = {}",
                options.ttl.as_millis()
            ),
            keep_connections: size,
            begin_timeout: options.timeout,
            work_timeout: options.timeout,
            end_timeout: options.timeout,
        };
        let backend = Advisory {
            sessions: Arc::new(Sessions::new(pool, transaction)),
            connections: Arc::new(Semaphore::new(size)),
        };
        Self::new(backend, options)
    }
}

#[derive(Clone)]
struct Advisory {
    sessions: Arc<Sessions>,
    /// Tells a pool that is full from a server that is down.
    connections: Arc<Semaphore>,
}

impl Backend for Advisory {
    fn claim(&self, keys: Arc<[String]>, options: Arc<LockOptions>) -> Box<dyn Claim> {
        Box::new(AdvisoryClaim {
            backend: self.clone(),
            keys,
            options,
            held: None,
        })
    }

    fn max_keys(&self) -> usize {
        KEYS_MAX
    }
}

struct AdvisoryClaim {
    backend: Advisory,
    keys: Arc<[String]>,
    options: Arc<LockOptions>,
    held: Option<(Session, OwnedSemaphorePermit)>,
}

impl AdvisoryClaim {
    fn id(&self, key: &str) -> i64 {
        stable_hash(self.options.prefix.bytes().chain(key.bytes())).cast_signed()
    }

    async fn take(&mut self, deadline: Instant) -> sqlx::Result<Result<Grant, LockError>> {
        let Advisory {
            sessions,
            connections,
        } = &self.backend;
        let timeout = self.options.timeout_for(self.keys.len());
        let permit = connections.clone().acquire_owned();
        let Ok(Ok(permit)) = timeout_at(deadline.max(Instant::now() + timeout), permit).await
        else {
            return Ok(Err(LockError::Busy(self.keys.to_vec())));
        };

        let mut ids: Vec<_> = self.keys.iter().map(|key| self.id(key)).collect();
        ids.sort_unstable();
        let ids: Vec<_> = ids.iter().map(i64::to_string).collect();
        let ids = format!("unnest('{{{}}}'::int8[]) id", ids.join(","));
        let try_all =
            format!("SELECT id FROM {ids} WHERE NOT pg_try_advisory_xact_lock(id); {FENCE}");
        let again = format!("ROLLBACK; {}", sessions.options.begin);

        // Dropping this future closes the connection, and so frees whatever it had taken.
        let mut session = sessions.begin().await?;
        let mut since = Instant::now();
        let mut refused = numbers(&mut session, try_all.clone(), timeout).await?;
        let mut fence = refused.pop();
        let contended = !refused.is_empty();
        let wait = deadline.saturating_duration_since(Instant::now());
        if contended && !wait.is_zero() {
            let queue = AssertSqlSafe(format!(
                "{again}; SET LOCAL statement_timeout = {}; \
                 SELECT count(pg_advisory_xact_lock(id)) FROM {ids}; \
                 SET LOCAL statement_timeout = 0",
                wait.as_millis() + 1
            ));
            let last_step = match session.execute(queue, wait + timeout).await {
                Ok(()) => FENCE.into(),
                Err(error) if is_canceled(&error) => format!("{again}; {try_all}"),
                Err(error) => return Err(error),
            };
            since = Instant::now();
            refused = numbers(&mut session, last_step, timeout).await?;
            fence = refused.pop();
        }

        if !refused.is_empty() {
            sessions.rollback(session).await;
            let busy = self.keys.iter().filter(|k| refused.contains(&self.id(k)));
            return Ok(Err(LockError::Busy(busy.cloned().collect())));
        }
        self.held = Some((session, permit));
        Ok(Ok(Grant {
            since,
            ttl: self.options.ttl,
            fence: fence.map(i64::cast_unsigned),
            contended,
        }))
    }
}

impl Claim for AdvisoryClaim {
    fn acquire(&mut self, deadline: Instant) -> BoxFuture<'_, Result<Grant, LockError>> {
        async move { self.take(deadline).await.map_err(LockError::unavailable)? }.boxed()
    }

    fn renew(&mut self) -> BoxFuture<'_, Result<bool, LockError>> {
        async {
            // The lock lives and dies with the connection, so there is nothing to retry.
            Ok(match &mut self.held {
                Some((session, _)) => session.execute("SELECT", self.options.ttl).await.is_ok(),
                None => false,
            })
        }
        .boxed()
    }

    fn release(&mut self) -> BoxFuture<'_, Result<(), LockError>> {
        async {
            if let Some((session, _permit)) = self.held.take() {
                self.backend.sessions.rollback(session).await;
            }
            Ok(())
        }
        .boxed()
    }
}

/// The first column of every row that the statements in `sql` return.
async fn numbers(session: &mut Session, sql: String, limit: Duration) -> sqlx::Result<Vec<i64>> {
    let connection = session.connection().ok_or(sqlx::Error::PoolClosed)?;
    let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql)));
    let rows = within(limit, rows).await?;
    rows.iter().map(|row| row.try_get(0)).collect()
}

fn is_canceled(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code == QUERY_CANCELED)
}
