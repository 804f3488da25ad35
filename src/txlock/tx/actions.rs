//! Work that waits for the end of a transaction.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};

use super::Tx;
use crate::txlock::BoxError;

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The work is durable.
    Committed,
    /// None of the work is.
    RolledBack,
    /// COMMIT was sent and no answer came. Neither after-commit nor after-rollback actions run.
    Unknown,
}

type Step = BoxFuture<'static, Result<(), BoxError>>;
type Check = Box<dyn FnOnce(Tx) -> Step + Send>;
type After = Box<dyn FnOnce(Outcome) -> Step + Send>;

#[derive(Default)]
pub struct Actions {
    pub checks: Vec<Check>,
    pub before_completion: Vec<Step>,
    after: Vec<After>,
    detached: Vec<After>,
}

impl Actions {
    pub fn append(&mut self, mut later: Self) {
        self.checks.append(&mut later.checks);
        self.before_completion.append(&mut later.before_completion);
        self.after.append(&mut later.after);
        self.detached.append(&mut later.detached);
    }

    pub async fn complete(self, outcome: Outcome, limit: Duration) {
        let steps = move |actions: Vec<After>| -> Vec<Step> {
            let step = |action: After| async move { action(outcome).await }.boxed();
            actions.into_iter().map(step).collect()
        };
        run_all(steps(self.after), limit).await;
        if !self.detached.is_empty() {
            tokio::spawn(run_all(steps(self.detached), Duration::MAX));
        }
    }
}

pub async fn run_all(steps: Vec<Step>, limit: Duration) {
    for step in steps {
        match tokio::time::timeout(limit, AssertUnwindSafe(step).catch_unwind()).await {
            Ok(Ok(Ok(()))) => {}
            Ok(Ok(Err(error))) => tracing::error!(%error, "a transaction action failed"),
            Ok(Err(_)) => tracing::error!("a transaction action panicked"),
            Err(_) => tracing::error!("a transaction action took too long"),
        }
    }
}

/// What an action does when it runs.
pub trait Action: Future<Output = Result<(), BoxError>> + Send + 'static {}
impl<F: Future<Output = Result<(), BoxError>> + Send + 'static> Action for F {}

fn only_if(wanted: Outcome, action: impl Action) -> After {
    Box::new(move |outcome| match outcome == wanted {
        true => action.boxed(),
        false => async { Ok(()) }.boxed(),
    })
}

/// # Actions
///
/// Actions run in the order they were added, before the lock is released and before the caller
/// gets its result. One that fails, panics or outlasts
/// [`work_timeout`](super::TxOptions::work_timeout) is logged; the others still run and the result
/// stands. They live in memory, so a crash loses them: write what must not be lost to the
/// [outbox](crate::txlock::outbox).
impl Tx {
    /// Adds a check that runs inside the transaction once the work has succeeded. An error or a
    /// panic vetoes the commit.
    pub fn before_commit<F: Action>(&self, check: impl FnOnce(Tx) -> F + Send + 'static) {
        self.add(|actions| actions.checks.push(Box::new(|tx| check(tx).boxed())));
    }

    /// Adds an action that runs just before COMMIT or ROLLBACK.
    pub fn before_completion(&self, action: impl Action) {
        self.add(|actions| actions.before_completion.push(action.boxed()));
    }

    /// Adds an action that runs only if the transaction committed.
    pub fn after_commit(&self, action: impl Action) {
        self.add(|actions| actions.after.push(only_if(Outcome::Committed, action)));
    }

    /// Adds an action that runs only if the transaction rolled back.
    pub fn after_rollback(&self, action: impl Action) {
        self.add(|actions| actions.after.push(only_if(Outcome::RolledBack, action)));
    }

    /// Adds an action that always runs, and is told the outcome.
    pub fn after_completion<F: Action>(&self, action: impl FnOnce(Outcome) -> F + Send + 'static) {
        self.add(|actions| actions.after.push(Box::new(|end| action(end).boxed())));
    }

    /// Adds actions for which neither the lock nor the caller waits.
    pub fn detached(&self) -> Detached<'_> {
        Detached(self)
    }
}

/// Adds actions that run in order on a task of their own, after the others, with no time limit.
#[derive(Debug)]
pub struct Detached<'a>(&'a Tx);

impl Detached<'_> {
    /// Like [`Tx::after_commit`].
    pub fn after_commit(&self, action: impl Action) {
        self.add(only_if(Outcome::Committed, action));
    }

    /// Like [`Tx::after_rollback`].
    pub fn after_rollback(&self, action: impl Action) {
        self.add(only_if(Outcome::RolledBack, action));
    }

    /// Like [`Tx::after_completion`].
    pub fn after_completion<F: Action>(&self, action: impl FnOnce(Outcome) -> F + Send + 'static) {
        self.add(Box::new(|end| action(end).boxed()));
    }

    fn add(&self, action: After) {
        self.0.add(|actions| actions.detached.push(action));
    }
}
