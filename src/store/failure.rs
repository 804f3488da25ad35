//! What an SQL error means for the requests that met it.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::domain::{Code, Problem};

const LOG_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Another writer got there first; read again and it will work.
    Conflict,
    /// Another transaction holds a row that is needed.
    Locked,
    /// Postgres refuses something in the data; the other requests would work without it.
    Rejected,
    /// Postgres cannot be reached, or cannot take any write.
    Unavailable,
}

impl Failure {
    pub fn of(error: &sqlx::Error) -> Self {
        let sqlx::Error::Database(error) = error else {
            let unreadable_row = matches!(error, sqlx::Error::ColumnDecode { .. });
            return if unreadable_row {
                Self::Rejected
            } else {
                Self::Unavailable
            };
        };
        match error.code().as_deref().unwrap_or_default() {
            // Any other unique index is the operator's, and would refuse the request again.
            "23505"
                if error
                    .constraint()
                    .is_some_and(|name| name.contains("_pkey")) =>
            {
                Self::Conflict
            }
            // Citus passes on only the text of a worker's error in an insert.
            "XX000" if error.message().contains("_pkey_") => Self::Conflict,
            "XX000" if error.message().contains(" violates ") => Self::Rejected,
            "40001" | "40P01" => Self::Conflict,
            "55P03" => Self::Locked,
            code if ["22", "23", "54", "P0"]
                .iter()
                .any(|class| code.starts_with(class)) =>
            {
                Self::Rejected
            }
            _ => Self::Unavailable,
        }
    }

    /// What to tell a client, who learns nothing about the database.
    pub fn problem(error: &sqlx::Error) -> Problem {
        let (code, cause) = match (Self::of(error), error) {
            (Self::Rejected, sqlx::Error::Database(_)) => (
                Code::Rejected,
                "a rule in the database refuses this request",
            ),
            (Self::Rejected, _) => (Code::InternalError, "a stored row is damaged"),
            _ => (
                Code::Unavailable,
                "the database could not serve this request",
            ),
        };
        code.because(format!("{cause}; nothing was changed"))
    }
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        log_failure(&error);
        Failure::problem(&error)
    }
}

/// In an outage every request fails, and a line for each would fill the log.
pub fn log_failure(error: &sqlx::Error) {
    static LAST_LINE: Mutex<(Option<Instant>, u64)> = Mutex::new((None, 0));
    let mut last = LAST_LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let (logged_at, unlogged) = *last;
    if logged_at.is_some_and(|at| at.elapsed() < LOG_INTERVAL) {
        *last = (logged_at, unlogged + 1);
        return;
    }
    *last = (Some(Instant::now()), 0);
    drop(last);
    tracing::warn!(%error, earlier_failures = unlogged, "a database call failed");
}
