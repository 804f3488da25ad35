//! The handle that work gets to its transaction.

use std::{
    mem,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::{
    Outcome,
    actions::{Actions, run_all},
    session::{Session, Sessions},
};
use crate::txlock::lock::Held;

/// An open transaction. Cheap to clone. It has no `commit`: the work's result decides.
///
/// In an axum handler behind [`TransactionLayer::http`](crate::txlock::TransactionLayer::http),
/// it is an extractor.
#[derive(Clone)]
pub struct Tx(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub sessions: Arc<Sessions>,
    pub session: tokio::sync::Mutex<Option<Session>>,
    attempt: u32,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub actions: Actions,
    /// The actions of the levels around each open savepoint, outermost first.
    pub outer_actions: Vec<Actions>,
    pub locks: Vec<Arc<Held>>,
    /// Nested work that started and has not succeeded. Any of it forbids the commit.
    pub unfinished: usize,
    pub ended: bool,
}

/// Exclusive use of a transaction's connection. Pass `&mut *connection` to sqlx.
#[derive(Debug)]
pub struct TxConnection<'a>(tokio::sync::MappedMutexGuard<'a, PgConnection>);

impl Deref for TxConnection<'_> {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.0
    }
}

impl DerefMut for TxConnection<'_> {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.0
    }
}

impl Tx {
    pub(super) fn new(
        sessions: Arc<Sessions>,
        session: Session,
        attempt: u32,
        locks: Vec<Arc<Held>>,
    ) -> Self {
        Self(Arc::new(Shared {
            sessions,
            session: Some(session).into(),
            attempt,
            state: Mutex::new(State {
                locks,
                ..State::default()
            }),
        }))
    }

    /// The transaction's connection. It fails while another [`TxConnection`] exists, so drop yours
    /// before you call nested work. It also fails once the transaction has ended.
    pub async fn connection(&self) -> sqlx::Result<TxConnection<'_>> {
        const IN_USE: &str = "the transaction's connection is in use: drop the first \
            `tx.connection()` before you ask for another, or pass it on";
        // To wait would hang a caller that has the first one itself.
        let session = self.0.session.try_lock();
        let session = session.map_err(|_| sqlx::Error::InvalidArgument(IN_USE.into()))?;
        tokio::sync::MutexGuard::try_map(session, |session| session.as_mut()?.connection())
            .map(TxConnection)
            .map_err(|_| sqlx::Error::InvalidArgument("the transaction has ended".into()))
    }

    /// 1 at first, and one more after each retry.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// Runs `work` in a savepoint. If it fails, only its own statements are undone: its checks and
    /// after-commit actions are dropped, and its other actions run at once. Its locks stay until
    /// the transaction ends. Run one savepoint at a time; they may nest.
    pub async fn savepoint<T, E, F>(&self, work: impl FnOnce(Tx) -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
        E: From<sqlx::Error>,
    {
        let (unfinished, depth) = {
            let mut state = self.state();
            let outer = mem::take(&mut state.actions);
            state.outer_actions.push(outer);
            state.unfinished += 1;
            (state.unfinished - 1, state.outer_actions.len())
        };
        let name = format!("txlock_{depth}");
        self.execute(format!("SAVEPOINT {name}")).await?;
        let result = work(self.clone()).await;
        if result.is_ok() {
            self.execute(format!("RELEASE {name}")).await?;
            let mut state = self.state();
            let inner = state.leave_savepoint();
            state.actions.append(inner);
            state.unfinished = state.unfinished.saturating_sub(1);
        } else {
            let limit = self.0.sessions.options.work_timeout;
            let before = mem::take(&mut self.state().actions.before_completion);
            run_all(before, limit).await;
            self.execute(format!("ROLLBACK TO {name}; RELEASE {name}"))
                .await?;
            let inner = self.state().leave_savepoint();
            self.state().unfinished = unfinished;
            inner.complete(Outcome::RolledBack, limit).await;
        }
        result
    }

    async fn execute(&self, sql: String) -> sqlx::Result<()> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        self.connection().await?.execute(sql).await.map(drop)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, add: impl FnOnce(&mut Actions)) {
        let mut state = self.state();
        if state.ended {
            tracing::error!("dropped an action that was added after its transaction ended");
        } else {
            add(&mut state.actions);
        }
    }

    /// Keeps `lock` until the transaction ends.
    pub(in crate::txlock) fn adopt(&self, lock: Arc<Held>) {
        let mut state = self.state();
        if !state.ended {
            state.locks.push(lock);
        }
    }

    pub(in crate::txlock) fn locks(&self) -> Vec<Arc<Held>> {
        self.state().locks.clone()
    }
}

impl State {
    /// Returns the innermost savepoint's actions.
    pub fn leave_savepoint(&mut self) -> Actions {
        let outer = self.outer_actions.pop().unwrap_or_default();
        mem::replace(&mut self.actions, outer)
    }
}

impl std::fmt::Debug for Tx {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tx").finish_non_exhaustive()
    }
}
