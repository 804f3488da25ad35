//! A request as group commit sees it: its lock keys, its weight, and whom to blame for an error.

use std::fmt;

use crate::domain::{BrokenInvariant, Code, Order, Outcome, Problem, Request, Sku};
use crate::store::Failure;
use crate::txlock::{Blame, Error, GroupError, GroupRequest, NotApplied};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LockKey {
    Sku(Sku),
    /// Stands for the catalogue lock in Postgres.
    Catalogue,
}

impl LockKey {
    pub fn sku(&self) -> Option<&Sku> {
        match self {
            Self::Sku(sku) => Some(sku),
            Self::Catalogue => None,
        }
    }
}

impl fmt::Display for LockKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sku(sku) => f
                .write_str("inventory-deduct-")
                .and(f.write_str(sku.as_str())),
            Self::Catalogue => f.write_str("inventory-catalogue"),
        }
    }
}

/// A request, with what the planner found out before any lock was taken.
pub struct Task {
    pub request: Request,
    /// The order that it acts on.
    pub order: Option<Box<Order>>,
    /// The SKUs that it locks: those that it needs and that exist, or that it may create.
    pub skus: Vec<Sku>,
    /// The SKUs that it names and that did not exist.
    pub unknown_skus: Vec<Sku>,
    pub weight: usize,
}

/// Why a group's transaction did not get as far as COMMIT.
#[derive(Debug, thiserror::Error)]
pub enum WorkError {
    #[error("a row changed after it was read")]
    Stale,
    #[error("an idempotency key may be in use")]
    IdempotencyKeyUsed,
    #[error("another transaction has locked a row")]
    RowLocked,
    #[error(transparent)]
    Broken(#[from] BrokenInvariant),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
}

impl WorkError {
    /// Whether an attempt that reads every row first may get past it.
    pub fn is_conflict(&self) -> bool {
        match self {
            Self::Stale | Self::IdempotencyKeyUsed | Self::RowLocked => true,
            Self::Sql(error) => Failure::of(error) == Failure::Conflict,
            Self::Broken(_) => false,
        }
    }
}

impl GroupRequest for Task {
    type Key = LockKey;
    type Response = Outcome;
    type Error = WorkError;

    fn keys(&self) -> impl IntoIterator<Item = LockKey> {
        let catalogue = self
            .request
            .command
            .needs_catalogue_lock()
            .then_some(LockKey::Catalogue);
        self.skus.iter().cloned().map(LockKey::Sku).chain(catalogue)
    }

    fn weight(&self) -> usize {
        self.weight
    }

    fn blame(error: &Error<WorkError>) -> Blame {
        match (error, sql_error(error).map(Failure::of)) {
            (Error::Inner(error), _) if error.is_conflict() => Blame::BlockedRequest,
            (_, Some(Failure::Locked)) => Blame::BlockedRequest,
            (Error::Inner(WorkError::Broken(_)) | Error::NotApplied(NotApplied::Panicked), _)
            | (_, Some(Failure::Rejected)) => Blame::BadRequest,
            _ => Blame::Server,
        }
    }
}

/// The SQL error behind a transaction that surely did not commit.
pub fn sql_error(error: &Error<WorkError>) -> Option<&sqlx::Error> {
    match error {
        Error::Inner(WorkError::Sql(error))
        | Error::NotApplied(NotApplied::RolledBack(error) | NotApplied::Begin(error)) => {
            Some(error)
        }
        _ => None,
    }
}

impl From<GroupError<WorkError>> for Problem {
    fn from(error: GroupError<WorkError>) -> Self {
        let error = match error {
            GroupError::Overloaded => return Self::overloaded(),
            GroupError::Unanswered => return Self::outcome_unknown(),
            GroupError::Failed(error) => error,
        };
        match (&*error, sql_error(&error)) {
            (Error::Unknown(_), _) => Self::outcome_unknown(),
            (_, Some(error)) => Failure::problem(error),
            _ if Task::blame(&error) == Blame::BadRequest => Self::internal_error(),
            _ => Code::Unavailable
                .because("the database did not take this request; nothing was changed"),
        }
    }
}
