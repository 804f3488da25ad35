//! What can go wrong, sorted by what the caller may conclude.

/// Any error, from an action or a back end.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why locked, transactional work did not succeed. `E` is the work's own error.
#[derive(Debug, thiserror::Error)]
pub enum Error<E> {
    /// Others hold these keys, or are ahead in their queues. The work did not start.
    #[error("{}", busy(.0))]
    Busy(Vec<String>),
    /// Nothing was committed. It is safe to try again.
    #[error(transparent)]
    NotApplied(#[from] NotApplied),
    /// COMMIT was sent and no answer came. The work may or may not be durable.
    #[error("the outcome of COMMIT is unknown: {0}")]
    Unknown(sqlx::Error),
    /// The work returned this error, and nothing was committed.
    #[error(transparent)]
    Inner(E),
}

/// Why nothing was committed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotApplied {
    /// The lock could not be asked for.
    #[error(transparent)]
    Lock(LockError),
    /// There was no connection, or BEGIN failed.
    #[error("could not begin a transaction: {0}")]
    Begin(sqlx::Error),
    /// A lock around or inside the transaction was lost before COMMIT.
    #[error("the lock was lost before the commit")]
    LeaseLost,
    /// A before-commit check refused.
    #[error("a check vetoed the commit: {0}")]
    Vetoed(BoxError),
    /// Nested work that had joined the transaction failed or did not finish.
    #[error("nested work failed, so the whole transaction was rolled back")]
    NestedFailed,
    /// Postgres refused to commit: a deferred constraint, a serialization failure, or an earlier
    /// SQL error that the work ignored.
    #[error("the transaction was rolled back: {0}")]
    RolledBack(sqlx::Error),
    /// The work outlasted [`TxOptions::work_timeout`](super::TxOptions::work_timeout).
    #[error("the transaction took too long")]
    TimedOut,
    /// The work, or a before-commit check, panicked.
    #[error("the transaction panicked")]
    Panicked,
}

/// Why a lock was not taken.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// Others hold these keys, or are ahead in their queues. Sorted, and without the prefix.
    #[error("{}", busy(.0))]
    Busy(Vec<String>),
    /// The back end failed or did not answer in time.
    #[error("the lock back end is unavailable: {0}")]
    Unavailable(BoxError),
    /// The request has more keys than this back end's limit, which is given.
    #[error("this lock back end takes at most {0} keys at once")]
    TooManyKeys(usize),
}

impl LockError {
    pub(super) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::Unavailable(cause.into())
    }
}

impl<E> From<LockError> for Error<E> {
    fn from(error: LockError) -> Self {
        match error {
            LockError::Busy(keys) => Self::Busy(keys),
            other => Self::NotApplied(NotApplied::Lock(other)),
        }
    }
}

/// A setting that cannot work. The message never repeats a URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

fn busy(keys: &[String]) -> String {
    match keys {
        [key] => format!("{key:?} is being processed"),
        _ => format!("{} keys are being processed", keys.len()),
    }
}
