//! BEGIN, COMMIT and ROLLBACK on a pooled connection, each within a deadline.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Executor, PgConnection, PgPool, Postgres, SqlSafeStr, SqlStr,
    pool::PoolConnection,
    postgres::{PgDatabaseError, PgSeverity, PgTransactionManager},
};
use sqlx_core::transaction::TransactionManager;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::TxOptions;
use super::ahead::{Ahead, UNUSED_MAX};

/// Postgres answers COMMIT of an aborted transaction with a success whose tag sqlx ignores. The
/// SAVEPOINT fails in such a transaction, or outside any, and travels in the same round trip.
const COMMIT: &str = "SAVEPOINT txlock; COMMIT";
const COMMIT_STATEMENTS: usize = 2;

/// Where transactions get their connections.
pub struct Sessions {
    pub pool: PgPool,
    pub options: TxOptions,
    begin: SqlStr,
    commit_and_begin: SqlStr,
    pub(super) ahead: Ahead,
    last_commit: Mutex<Option<Instant>>,
    kept: Arc<Mutex<Vec<Session>>>,
    /// Has one more reference for each caller that is waiting for the pool.
    waiting: Arc<()>,
    closer: OnceLock<AbortOnDropHandle<()>>,
}

/// A connection that sqlx believes to be inside a transaction for as long as this exists, so that
/// `begin()` on it makes a savepoint. Dropping it closes the connection.
pub struct Session {
    connection: Option<PoolConnection<Postgres>>,
    /// Its COMMIT is to begin the next transaction too.
    pub(super) chains: bool,
}

pub enum CommitError {
    RolledBack(sqlx::Error),
    Unknown(sqlx::Error),
}

impl Session {
    pub fn connection(&mut self) -> Option<&mut PgConnection> {
        self.connection.as_deref_mut()
    }

    pub async fn execute(&mut self, sql: impl SqlSafeStr, limit: Duration) -> sqlx::Result<()> {
        let connection = self.connection().ok_or(sqlx::Error::PoolClosed)?;
        within(limit, connection.execute(sqlx::raw_sql(sql))).await?;
        Ok(())
    }

    /// False if the work leaked a transaction of sqlx's own.
    fn is_reusable(&mut self) -> bool {
        let depth = |connection: &mut _| PgTransactionManager::get_transaction_depth(connection);
        self.connection().map(depth) == Some(1)
    }

    /// sqlx forgets its transaction only by ending one, so it gets an empty one to end.
    async fn return_to_pool(mut self, limit: Duration) {
        if self.execute("BEGIN", limit).await.is_ok()
            && let Some(connection) = self.connection()
        {
            // The ROLLBACK travels with the pool's ping.
            PgTransactionManager::start_rollback(connection);
            self.connection = None;
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The pool would ping it first, and wait for ever on a black-holed connection.
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

impl Sessions {
    pub fn new(pool: PgPool, options: TxOptions) -> Self {
        let shared = |sql: &str| AssertSqlSafe(Arc::<str>::from(sql)).into_sql_str();
        Self {
            begin: shared(&options.begin),
            commit_and_begin: shared(&format!("{COMMIT}; {}", options.begin)),
            ahead: Ahead::default(),
            last_commit: Mutex::default(),
            pool,
            options,
            kept: Arc::default(),
            waiting: Arc::default(),
            closer: OnceLock::new(),
        }
    }

    pub async fn begin(&self) -> sqlx::Result<Session> {
        let limit = self.options.begin_timeout;
        let kept = {
            let mut kept = locked(&self.kept);
            kept.pop().ok_or_else(|| self.waiting.clone())
        };
        let _waiting = match kept {
            Err(waiting) => waiting,
            Ok(mut session) => match session.execute(self.begin.clone(), limit).await {
                Ok(()) => return Ok(session),
                Err(error) => {
                    tracing::debug!(%error, "replacing the kept connections");
                    let mut kept = locked(&self.kept);
                    kept.clear();
                    self.waiting.clone()
                }
            },
        };
        let mut session = Session {
            connection: Some(within(limit, self.pool.acquire()).await?),
            chains: false,
        };
        let connection = session.connection().ok_or(sqlx::Error::PoolClosed)?;
        let begin = PgTransactionManager::begin(connection, Some(self.begin.clone()));
        within(limit, begin).await?;
        Ok(session)
    }

    pub(super) fn has_just_committed(&self) -> bool {
        locked(&self.last_commit).is_some_and(|at| at.elapsed() < UNUSED_MAX)
    }

    pub async fn commit(self: &Arc<Self>, mut session: Session) -> Result<(), CommitError> {
        let chains = std::mem::take(&mut session.chains) && session.is_reusable();
        let sql = match chains {
            true => self.commit_and_begin.clone(),
            false => COMMIT.into_sql_str(),
        };
        let mut completed = 0;
        let exchange = async {
            let connection = session.connection().ok_or(sqlx::Error::PoolClosed)?;
            let mut results = connection.execute_many(sqlx::raw_sql(sql));
            while results.try_next().await?.is_some() {
                completed += 1;
            }
            Ok(())
        };
        match within(self.options.end_timeout, exchange).await {
            Ok(()) if chains => self.keep_ahead(session),
            Ok(()) => self.recycle(session),
            // Only the next BEGIN failed.
            Err(_) if completed >= COMMIT_STATEMENTS => drop(session),
            Err(error) if proves_rollback(&error) => {
                self.rollback(session).await;
                return Err(CommitError::RolledBack(error));
            }
            Err(error) => return Err(CommitError::Unknown(error)),
        }
        *locked(&self.last_commit) = Some(Instant::now());
        Ok(())
    }

    /// Cannot fail: closing the connection rolls back too.
    pub async fn rollback(&self, mut session: Session) {
        match session.execute("ROLLBACK", self.options.end_timeout).await {
            Ok(()) => self.recycle(session),
            Err(error) => tracing::debug!(%error, "ROLLBACK failed; closing the connection"),
        }
    }

    fn recycle(&self, mut session: Session) {
        session.chains = false;
        if !session.is_reusable() {
            return;
        }
        let mut kept = locked(&self.kept);
        let wanted_back = Arc::strong_count(&self.waiting) > 1 || self.pool.is_closed();
        if kept.len() < self.options.keep_connections && !wanted_back {
            kept.push(session);
            self.closer.get_or_init(|| self.close_with_pool());
        } else {
            tokio::spawn(session.return_to_pool(self.options.end_timeout));
        }
    }

    /// `PgPool::close` waits for every connection, kept ones included.
    fn close_with_pool(&self) -> AbortOnDropHandle<()> {
        let (closed, kept) = (self.pool.close_event(), self.kept.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            closed.await;
            locked(&kept).clear();
        }))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Bounds an exchange with Postgres. After a timeout the connection must be closed.
pub async fn within<T>(
    limit: Duration,
    exchange: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let result = tokio::time::timeout(limit, exchange).await;
    result.map_err(std::io::Error::from)?
}

/// A dying server or a proxy can report an error after the commit record is on disk.
fn proves_rollback(error: &sqlx::Error) -> bool {
    const IDLE_IN_TRANSACTION_TIMEOUT: &str = "25P03";
    const ENDED_BY_THE_WORK: &str = "25P01";
    const CONNECTION_OR_SERVER_FAULTS: [&str; 4] = ["08", "57", "58", "XX"];
    let error = error.as_database_error();
    let Some(error) = error.and_then(|e| e.try_downcast_ref::<PgDatabaseError>()) else {
        return false;
    };
    let in_class = |class: &&str| error.code().starts_with(class);
    error.code() == IDLE_IN_TRANSACTION_TIMEOUT
        || error.severity() == PgSeverity::Error
            && error.code() != ENDED_BY_THE_WORK
            && !CONNECTION_OR_SERVER_FAULTS.iter().any(in_class)
}
