//! Postgres transactions with actions, nesting and retries.

use std::{sync::Arc, time::Duration};

use sqlx::PgPool;

use super::{Error, NotApplied, scope::Scope};

mod actions;
mod ahead;
mod finish;
mod handle;
pub(super) mod session;

pub use actions::{Action, Detached, Outcome};
use finish::{Ending, Finisher, guarded, run_checks};
pub use handle::{Tx, TxConnection};
use session::Sessions;

/// How [`Transactions`] behave.
#[derive(Clone, Debug)]
pub struct TxOptions {
    /// The SQL that opens a transaction, sent as it is in one round trip. It may hold several
    /// statements, as in `BEGIN; SET LOCAL lock_timeout = '1s'`. Default `BEGIN`.
    pub begin: String,
    /// How many connections to keep between transactions, which saves the pool's two pings. They
    /// count against the pool's size and ignore its lifetime limits. Default 0.
    pub keep_connections: usize,
    /// The bound on getting a connection, and on BEGIN. Default 5 s.
    pub begin_timeout: Duration,
    /// The bound on the work with its before-commit checks, and on each action. Default 30 s.
    pub work_timeout: Duration,
    /// The bound on COMMIT and on ROLLBACK. Default 10 s.
    pub end_timeout: Duration,
}

impl Default for TxOptions {
    fn default() -> Self {
        Self {
            begin: "BEGIN".into(),
            keep_connections: 0,
            begin_timeout: Duration::from_secs(5),
            work_timeout: Duration::from_secs(30),
            end_timeout: Duration::from_secs(10),
        }
    }
}

/// Runs closures in Postgres transactions. Cheap to clone.
#[derive(Clone)]
pub struct Transactions(Arc<Sessions>);

impl Transactions {
    /// Transactions on `pool`, with the default options.
    pub fn new(pool: PgPool) -> Self {
        Self::with_options(pool, TxOptions::default())
    }

    /// Transactions on `pool`.
    pub fn with_options(pool: PgPool, options: TxOptions) -> Self {
        Self(Arc::new(Sessions::new(pool, options)))
    }

    /// Announces a transaction, so that its BEGIN travels while you wait for something else, such
    /// as a lock. When such transactions follow each other closely, each COMMIT carries the next
    /// BEGIN. One that no work takes within 50 ms is rolled back.
    ///
    /// Use it only with READ COMMITTED. At a stricter level, a query in [`TxOptions::begin`] would
    /// take the snapshot before the lock. Inside the transaction, `now()` is that early too.
    pub fn begin_ahead(&self) {
        self.0.begin_ahead();
    }

    /// Runs `work` in a transaction: commits if it returns `Ok`, and rolls back if it fails,
    /// panics or is dropped. Once COMMIT is on its way, dropping the caller stops nothing.
    ///
    /// Inside another transaction on the same pool and task, `work` joins that one. `Ok` then
    /// means only that the work is done: its statements, actions and locks wait for the outermost
    /// commit. Its failure dooms the whole transaction, unless a [savepoint](Tx::savepoint)
    /// contains it.
    pub async fn run<T, E, F>(&self, work: impl FnOnce(Tx) -> F) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        match self.joinable() {
            Some(tx) => join(tx, work).await,
            None => self.attempt(1, work).await,
        }
    }

    /// Like [`run`](Self::run), but never joins: `work` gets its own connection, commit and
    /// actions. It must not touch rows that the outer transaction has locked.
    pub async fn run_independent<T, E, F>(&self, work: impl FnOnce(Tx) -> F) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.attempt(1, work).await
    }

    /// Like [`run`](Self::run), but starts again in a new transaction, up to `attempts` in all,
    /// while `is_conflict` accepts the work's error or COMMIT reports a serialization failure.
    /// Work that joins an outer transaction runs once, since only the outermost can start again.
    pub async fn run_retrying<T, E, F>(
        &self,
        attempts: u32,
        is_conflict: impl Fn(&E) -> bool,
        mut work: impl FnMut(Tx) -> F,
    ) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        if let Some(tx) = self.joinable() {
            return join(tx, work).await;
        }
        let mut attempt = 1;
        loop {
            match self.attempt(attempt, &mut work).await {
                Err(Error::Inner(error)) if attempt < attempts && is_conflict(&error) => {}
                Err(Error::NotApplied(NotApplied::RolledBack(error)))
                    if attempt < attempts && is_serialization_failure(&error) => {}
                result => return result,
            }
            attempt += 1;
        }
    }

    fn joinable(&self) -> Option<Tx> {
        let same_pool = |tx: &Tx| std::ptr::eq(tx.0.sessions.pool.options(), self.0.pool.options());
        Scope::current().tx.filter(same_pool)
    }

    async fn attempt<T, E, F>(
        &self,
        attempt: u32,
        work: impl FnOnce(Tx) -> F,
    ) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let session = self.0.take_or_begin().await.map_err(NotApplied::Begin)?;
        let locks = Scope::current().all_locks();
        let tx = Tx::new(self.0.clone(), session, attempt, locks);
        let finisher = Finisher::new(tx.clone());
        let checked_work = async {
            let value = work(tx.clone()).await.map_err(Error::Inner)?;
            run_checks(&tx).await?;
            Ok(value)
        };
        let result = guarded(&tx, self.0.options.work_timeout, checked_work).await;
        let result = result.unwrap_or_else(|reason| Err(reason.into()));
        let ending = match result {
            Ok(_) => Ending::Commit,
            Err(Error::NotApplied(NotApplied::TimedOut)) => Ending::Abandon,
            Err(_) => Ending::Rollback,
        };
        let ended = finisher.finish(ending).await;
        result.and_then(|value| ended.map(|()| value))
    }
}

impl std::fmt::Debug for Transactions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let options = &self.0.options;
        f.debug_tuple("Transactions").field(options).finish()
    }
}

async fn join<T, E, F>(tx: Tx, work: impl FnOnce(Tx) -> F) -> Result<T, Error<E>>
where
    F: Future<Output = Result<T, E>>,
{
    tx.state().unfinished += 1;
    let value = work(tx.clone()).await.map_err(Error::Inner)?;
    let mut state = tx.state();
    state.unfinished = state.unfinished.saturating_sub(1);
    Ok(value)
}

fn is_serialization_failure(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code == "40001")
}
