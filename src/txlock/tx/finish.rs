//! The end of a transaction: checks, COMMIT or ROLLBACK, actions, and only then the locks.

use std::{mem, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

use super::{Outcome, Tx, actions::run_all, session::CommitError};
use crate::txlock::{
    Error, NotApplied,
    lock::Held,
    scope::{Scope, spawn_cleanup, uncancellable},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Commit,
    Rollback,
    /// Close the connection, which may be stuck in a query.
    Abandon,
}

/// Ends a transaction exactly once, by rolling back if it is dropped.
pub struct Finisher(Option<Tx>);

impl Finisher {
    pub fn new(tx: Tx) -> Self {
        Self(Some(tx))
    }

    /// Fails only if `ending` is a commit that did not surely happen.
    pub async fn finish<E>(mut self, ending: Ending) -> Result<(), Error<E>> {
        let Some(tx) = self.0.take() else {
            return Ok(());
        };
        uncancellable(finish(tx, ending))
            .await
            .map_err(|failure| match failure {
                Failure::NotApplied(reason) => Error::NotApplied(reason),
                Failure::Unknown(error) => Error::Unknown(error),
            })
    }
}

impl Drop for Finisher {
    fn drop(&mut self) {
        if let Some(tx) = self.0.take() {
            spawn_cleanup(finish(tx, Ending::Rollback).map(drop));
        }
    }
}

enum Failure {
    NotApplied(NotApplied),
    Unknown(sqlx::Error),
}

/// Runs the user's code inside `tx`, within `limit`, and contains its panics.
pub async fn guarded<T>(
    tx: &Tx,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Result<T, NotApplied> {
    let scope = Scope {
        locks: Vec::new(),
        tx: Some(tx.clone()),
    };
    let work = AssertUnwindSafe(scope.enter(work)).catch_unwind();
    let result = tokio::time::timeout(limit, work).await;
    result
        .map_err(|_| NotApplied::TimedOut)?
        .map_err(|_| NotApplied::Panicked)
}

/// Checks may add checks.
pub async fn run_checks(tx: &Tx) -> Result<(), NotApplied> {
    loop {
        let checks = mem::take(&mut tx.state().actions.checks);
        if checks.is_empty() {
            return Ok(());
        }
        for check in checks {
            check(tx.clone()).await.map_err(NotApplied::Vetoed)?;
        }
    }
}

async fn finish(tx: Tx, ending: Ending) -> Result<(), Failure> {
    let limit = tx.0.sessions.options.work_timeout;
    let before = {
        let mut state = tx.state();
        while !state.outer_actions.is_empty() {
            let inner = state.leave_savepoint();
            state.actions.append(inner);
        }
        mem::take(&mut state.actions.before_completion)
    };
    if !before.is_empty() {
        let _ = guarded(&tx, Duration::MAX, run_all(before, limit)).await;
    }

    let result = end(&tx, ending).await;
    let outcome = match &result {
        Ok(()) if ending == Ending::Commit => Outcome::Committed,
        Err(Failure::Unknown(_)) => Outcome::Unknown,
        _ => Outcome::RolledBack,
    };

    let (actions, locks) = {
        let mut state = tx.state();
        state.ended = true;
        (mem::take(&mut state.actions), mem::take(&mut state.locks))
    };
    let scope = Scope {
        locks: locks.clone(),
        tx: None,
    };
    scope.enter(actions.complete(outcome, limit)).await;
    Held::let_go(locks).await;
    result
}

async fn end(tx: &Tx, ending: Ending) -> Result<(), Failure> {
    let sessions = &tx.0.sessions;
    let session = tokio::time::timeout(sessions.options.end_timeout, tx.0.session.lock()).await;
    let Some(session) = session.ok().and_then(|mut session| session.take()) else {
        // A task that outlived the work has the connection. Close it when that task lets go.
        let tx = tx.clone();
        tokio::spawn(async move { tx.0.session.lock().await.take() });
        return Err(Failure::NotApplied(NotApplied::TimedOut));
    };
    let objection = match ending {
        Ending::Abandon => return Ok(()),
        Ending::Rollback => None,
        Ending::Commit if tx.state().unfinished > 0 => Some(NotApplied::NestedFailed),
        Ending::Commit if tx.state().locks.iter().any(|lock| lock.is_lost()) => {
            Some(NotApplied::LeaseLost)
        }
        Ending::Commit => {
            return sessions.commit(session).await.map_err(|error| match error {
                CommitError::RolledBack(error) => {
                    Failure::NotApplied(NotApplied::RolledBack(error))
                }
                CommitError::Unknown(error) => Failure::Unknown(error),
            });
        }
    };
    sessions.rollback(session).await;
    objection.map_or(Ok(()), |reason| Err(Failure::NotApplied(reason)))
}
