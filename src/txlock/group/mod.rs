//! Group commit: the requests that wait share one lock acquisition and one transaction.

mod dispatch;
mod handle;
mod options;
mod request;
mod scheduler;

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::{Layer, Service};

pub use handle::Group;
use handle::{Queued, Reply, Shared};
pub use options::GroupOptions;
pub use request::{Blame, GroupError, GroupRequest};

use super::Error;

/// Collects requests into groups, and calls the inner service once for each group.
///
/// ```no_run
/// use stocklock::txlock::*;
/// use tower::{ServiceBuilder, ServiceExt};
///
/// struct Visit { page: String }
///
/// impl GroupRequest for Visit {
///     type Key = String;
///     type Response = ();
///     type Error = sqlx::Error;
///
///     fn keys(&self) -> impl IntoIterator<Item = String> {
///         [format!("page-{}", self.page)]
///     }
/// }
///
/// async fn record(call: InTransaction<Group<Visit>>) -> sqlx::Result<Vec<()>> {
///     let visits = call.requests();
///     let pages: Vec<&str> = visits.iter().map(|visit| visit.page.as_str()).collect();
///     sqlx::query("INSERT INTO visits SELECT unnest($1)")
///         .bind(pages)
///         .execute(&mut *call.tx.connection().await?)
///         .await?;
///     Ok(vec![(); visits.len()])
/// }
///
/// # async fn stack(locks: Locks, transactions: Transactions) -> Result<(), BoxError> {
/// let visits = ServiceBuilder::new()
///     .layer(GroupCommitLayer::new(GroupOptions::default()))
///     .layer(LockLayer::new(locks, Group::lock_request))
///     .layer(TransactionLayer::new(transactions))
///     .service_fn(record);
/// visits.oneshot(Visit { page: "home".into() }).await?;
/// # Ok(()) }
/// ```
///
/// - A key is in at most one group at a time. Groups on different keys run side by side.
/// - A lone request starts at once. What arrives during a commit is the next group.
/// - Requests on one key run in arrival order. Only a request that needs a key which somebody else
///   holds can be passed, and never by a later request of the same
///   [`submit`](GroupCommit::submit).
/// - A request that is queued runs even if its caller goes away.
#[derive(Debug)]
pub struct GroupCommitLayer<R> {
    options: GroupOptions,
    runtime: Option<Handle>,
    request: PhantomData<fn(R)>,
}

impl<R> GroupCommitLayer<R> {
    /// Apply the layer inside the Tokio runtime of its callers.
    pub fn new(options: GroupOptions) -> Self {
        Self {
            options,
            runtime: None,
            request: PhantomData,
        }
    }

    /// Runs the groups on another runtime. With a thread of its own, a reply from Postgres does
    /// not wait behind hundreds of HTTP connections.
    #[must_use]
    pub fn run_on(self, runtime: Handle) -> Self {
        let runtime = Some(runtime);
        Self { runtime, ..self }
    }
}

/// A service that runs a [`Group`], and returns one response for each of its requests.
pub trait GroupService<R: GroupRequest>:
    Service<Group<R>, Response = Vec<R::Response>, Error = Error<R::Error>, Future: Send>
    + Clone
    + Send
    + 'static
{
}

impl<R: GroupRequest, S> GroupService<R> for S where
    S: Service<Group<R>, Response = Vec<R::Response>, Error = Error<R::Error>, Future: Send>
        + Clone
        + Send
        + 'static
{
}

impl<R: GroupRequest, S: GroupService<R>> Layer<S> for GroupCommitLayer<R> {
    type Service = GroupCommit<R>;

    fn layer(&self, inner: S) -> GroupCommit<R> {
        let shared = Arc::new(Shared::new(self.options.clone()));
        let (dropped, stopped) = (CancellationToken::new(), CancellationToken::new());
        let callers = Handle::current();
        let dispatch = dispatch::dispatch(shared.clone(), inner, callers.clone(), dropped.clone());
        let running = stopped.clone().drop_guard();
        let runtime = self.runtime.as_ref().unwrap_or(&callers);
        runtime.spawn(dispatch.map(|()| drop(running)));
        GroupCommit {
            shared,
            stopped,
            _in_use: Arc::new(dropped.drop_guard()),
        }
    }
}

/// The service that [`GroupCommitLayer`] makes. Cheap to clone; clones share the queue.
pub struct GroupCommit<R: GroupRequest> {
    shared: Arc<Shared<R>>,
    stopped: CancellationToken,
    _in_use: Arc<DropGuard>,
}

impl<R: GroupRequest> GroupCommit<R> {
    /// Queues all of `requests` now, in order, or none of them. The future gives their results in
    /// the same order.
    pub fn submit(
        &self,
        requests: Vec<R>,
    ) -> impl Future<Output = Vec<Result<R::Response, GroupError<R::Error>>>> + Send + use<R> {
        let (queued, replies): (Vec<_>, Vec<_>) = requests.into_iter().map(queued).unzip();
        let is_queued = self.push(queued.into_iter());
        async move {
            let mut results = Vec::with_capacity(replies.len());
            for reply in replies {
                results.push(receive::<R>(is_queued, reply).await);
            }
            results
        }
    }

    /// Queues one request now.
    pub fn submit_one(
        &self,
        request: R,
    ) -> impl Future<Output = Result<R::Response, GroupError<R::Error>>> + Send + use<R> {
        let (queued, reply) = queued(request);
        receive::<R>(self.push(std::iter::once(queued)), reply)
    }

    fn push(&self, requests: impl Iterator<Item = Queued<R>>) -> bool {
        let needs = |queued: &Queued<R>, keys: &mut Vec<R::Key>| {
            keys.extend(queued.request.keys());
            queued.request.weight()
        };
        let (mut state, now) = self.shared.lock();
        let pushed = state.scheduler.push(requests, needs, now);
        drop(state);
        if pushed == Some(true) {
            self.shared.changed.notify_one();
        }
        pushed.is_some()
    }

    /// How many requests are waiting or running, for metrics.
    pub fn unanswered(&self) -> usize {
        self.shared.lock().0.scheduler.unanswered()
    }

    /// Whether requests are waiting because somebody else has held `key` for longer than a turn.
    pub fn is_stuck(&self, key: &R::Key) -> bool {
        self.shared.lock().0.scheduler.is_stuck(key)
    }

    /// Completes when every clone has been dropped and every request is answered. For a graceful
    /// shutdown.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<R> {
        self.stopped.clone().cancelled_owned()
    }
}

fn queued<R: GroupRequest>(request: R) -> (Queued<R>, oneshot::Receiver<Reply<R>>) {
    let (request, (reply, receiver)) = (Arc::new(request), oneshot::channel());
    (Queued { request, reply }, receiver)
}

async fn receive<R: GroupRequest>(is_queued: bool, reply: oneshot::Receiver<Reply<R>>) -> Reply<R> {
    match is_queued {
        true => reply.await.unwrap_or(Err(GroupError::Unanswered)),
        false => Err(GroupError::Overloaded),
    }
}

impl<R: GroupRequest> Service<R> for GroupCommit<R> {
    type Response = R::Response;
    type Error = GroupError<R::Error>;
    type Future = BoxFuture<'static, Result<R::Response, Self::Error>>;

    /// Always ready. A full queue shows as [`GroupError::Overloaded`].
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        self.submit_one(request).boxed()
    }
}

impl<R: GroupRequest> Clone for GroupCommit<R> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            stopped: self.stopped.clone(),
            _in_use: self._in_use.clone(),
        }
    }
}

impl<R: GroupRequest> std::fmt::Debug for GroupCommit<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GroupCommit").finish_non_exhaustive()
    }
}
