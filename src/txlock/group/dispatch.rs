//! Runs the groups that the scheduler starts, and hands out their responses.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::handle::{Queued, Reply, Shared};
use super::scheduler::Ending;
use super::{Blame, Group, GroupError, GroupRequest, GroupService};
use crate::txlock::{Error, LockError, NotApplied};

/// Ends when the service has been `dropped` and every request is answered.
pub async fn dispatch<R: GroupRequest>(
    shared: Arc<Shared<R>>,
    inner: impl GroupService<R>,
    callers: Handle,
    dropped: CancellationToken,
) {
    loop {
        let ask_at = {
            let (mut state, now) = shared.lock();
            let late = state.scheduler.expire(now);
            answer(
                &callers,
                late,
                std::iter::repeat_with(|| Err(GroupError::Overloaded)),
            );
            if dropped.is_cancelled() && state.scheduler.is_idle() {
                return;
            }
            loop {
                let (shared, started) = match state.scheduler.start(now) {
                    Ok(started) => (shared.clone(), Arc::new(started)),
                    Err(ask_at) => break ask_at,
                };
                tokio::spawn(run(
                    Group { shared, started },
                    inner.clone(),
                    callers.clone(),
                ));
            }
        };
        let changed = shared.changed.notified();
        match ask_at {
            Some(time) => drop(timeout_at(shared.instant(time), changed).await),
            None if dropped.is_cancelled() => changed.await,
            None => drop(dropped.run_until_cancelled(changed).await),
        }
    }
}

async fn run<R: GroupRequest>(group: Group<R>, inner: impl GroupService<R>, callers: Handle) {
    let call = AssertUnwindSafe(inner.oneshot(group.clone())).catch_unwind();
    let result = call.await.unwrap_or(Err(NotApplied::Panicked.into()));
    let ending = match &result {
        Ok(_) | Err(Error::Unknown(_)) => Ending::Answer,
        Err(Error::Busy(keys)) => {
            group.park_named(keys);
            Ending::Retry
        }
        Err(Error::NotApplied(NotApplied::LeaseLost)) => Ending::Retry,
        Err(Error::NotApplied(NotApplied::Lock(LockError::TooManyKeys(_)))) => Ending::Split,
        Err(error) => match R::blame(error) {
            Blame::Server => Ending::Answer,
            Blame::BadRequest => Ending::Split,
            Blame::BlockedRequest => Ending::SplitOrDelay,
        },
    };
    let queued = {
        let (mut state, now) = group.shared.lock();
        state.scheduler.end(group.started.id, ending, now)
    };
    group.shared.changed.notify_one();
    match result {
        Ok(responses) if responses.len() == queued.len() => {
            answer(&callers, queued, responses.into_iter().map(Ok));
        }
        Ok(responses) => {
            let (requests, responses) = (queued.len(), responses.len());
            tracing::error!(
                requests,
                responses,
                "a group needs one response for each request"
            );
        }
        Err(error) => {
            let error = Arc::new(error);
            let errors = std::iter::repeat_with(move || Err(GroupError::Failed(error.clone())));
            answer(&callers, queued, errors);
        }
    }
}

/// Waking the callers one by one from here would hold up the next group.
fn answer<R: GroupRequest>(
    callers: &Handle,
    queued: Vec<Queued<R>>,
    replies: impl Iterator<Item = Reply<R>> + Send + 'static,
) {
    if !queued.is_empty() {
        callers.spawn(async move {
            for (queued, reply) in queued.into_iter().zip(replies) {
                // The request has run even if its caller has gone.
                let _ = queued.reply.send(reply);
            }
        });
    }
}
