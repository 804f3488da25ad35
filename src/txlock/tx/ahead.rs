//! Transactions that begin before their work asks for them, so that BEGIN costs no round trip.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::Instant;

use super::session::{Session, Sessions};

/// A transaction that no work has taken after this long is rolled back.
pub const UNUSED_MAX: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Ahead(Mutex<VecDeque<Begun>>);

struct Begun {
    session: BoxFuture<'static, sqlx::Result<Session>>,
    since: Instant,
    /// Somebody has announced work for it.
    is_promised: bool,
}

impl Sessions {
    fn ahead(&self) -> MutexGuard<'_, VecDeque<Begun>> {
        self.ahead.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin_ahead(self: &Arc<Self>) {
        if let Some(begun) = self.ahead().iter_mut().find(|begun| !begun.is_promised) {
            begun.is_promised = true;
            return;
        }
        let sessions = self.clone();
        let beginning = tokio::spawn(async move { sessions.begin().await });
        let session = beginning.map(|ended| ended.map_err(std::io::Error::from)?);
        self.add_ahead(session.boxed(), true);
    }

    /// `session` is inside a new transaction that came with its last COMMIT.
    pub(super) fn keep_ahead(self: &Arc<Self>, session: Session) {
        self.add_ahead(std::future::ready(Ok(session)).boxed(), false);
    }

    fn add_ahead(
        self: &Arc<Self>,
        session: BoxFuture<'static, sqlx::Result<Session>>,
        is_promised: bool,
    ) {
        self.ahead().push_back(Begun {
            session,
            since: Instant::now(),
            is_promised,
        });
        let sessions = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(UNUSED_MAX).await;
            sessions.end_unused();
        });
    }

    fn end_unused(self: &Arc<Self>) {
        let mut ahead = self.ahead();
        while let Some(begun) = ahead.pop_front_if(|begun| begun.since.elapsed() >= UNUSED_MAX) {
            let sessions = self.clone();
            tokio::spawn(async move {
                if let Ok(session) = begun.session.await {
                    sessions.rollback(session).await;
                }
            });
        }
    }

    /// A transaction that was begun ahead, or else a new one.
    pub async fn take_or_begin(self: &Arc<Self>) -> sqlx::Result<Session> {
        // After a pause of this process, Postgres may have ended the old ones.
        self.end_unused();
        let Some(begun) = self.ahead().pop_front() else {
            return self.begin().await;
        };
        let mut session = begun.session.await?;
        session.chains = self.has_just_committed();
        Ok(session)
    }
}
