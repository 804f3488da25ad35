//! What group commit needs to know about a request, and how one can fail.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use crate::txlock::{Error, NotApplied};

/// A request that can share a commit with others.
pub trait GroupRequest: Send + Sync + 'static {
    /// Names a thing that requests take turns on. Its text is the lock key.
    type Key: Clone + Eq + Hash + Display + Send + Sync + 'static;
    /// The answer to one request. A refusal is a response too.
    type Response: Send + 'static;
    /// The error of the work on a whole group.
    type Error: Send + Sync + 'static;

    /// The keys that it reads or changes.
    fn keys(&self) -> impl IntoIterator<Item = Self::Key>;

    /// How much work it is, for example in rows.
    fn weight(&self) -> usize {
        1
    }

    /// Whom a group's error is about. By default, any error of the work may be one request's.
    fn blame(error: &Error<Self::Error>) -> Blame {
        use NotApplied::{Panicked, RolledBack, Vetoed};
        match error {
            Error::Inner(_) | Error::NotApplied(Panicked | RolledBack(_) | Vetoed(_)) => {
                Blame::BadRequest
            }
            _ => Blame::Server,
        }
    }
}

/// The cause of a group's error, which decides what becomes of its requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// No request could have worked. Each gets the error.
    Server,
    /// The group is halved until the bad request is alone. Only that one gets the error.
    BadRequest,
    /// The group is halved until the blocked request is alone. That one is tried again later.
    BlockedRequest,
}

/// Why a request has no response.
#[derive(Debug, thiserror::Error)]
pub enum GroupError<E> {
    /// The queue was full, or the request waited too long. It was not applied.
    #[error("too many requests are waiting")]
    Overloaded,
    /// Its group failed. The error tells whether it may have been applied.
    #[error(transparent)]
    Failed(Arc<Error<E>>),
    /// The work did not return one response for each request, or the runtime stopped. The request
    /// may have been applied.
    #[error("the request got no response")]
    Unanswered,
}
