//! Holds a request's keys until the inner service has ended.

use std::task::{Context, Poll};

use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, Service, ServiceExt};
use tracing::Instrument;

use crate::txlock::{
    Lease, LockError, LockRequest, Locks,
    scope::{Scope, uncancellable},
};

/// Takes each request's keys, calls the inner service with a [`Locked`] request, and releases the
/// keys when that call has ended.
///
/// From the first poll, all of it runs on a task of its own, so a caller that goes away cannot
/// cut off the commit or the release.
///
/// ```no_run
/// # use stocklock::txlock::*;
/// # use tower::{ServiceBuilder, ServiceExt};
/// # async fn stack(locks: Locks, transactions: Transactions) {
/// ServiceBuilder::new()
///     .layer(LockLayer::new(locks, |id: &u32| LockRequest::new([format!("order-pay-{id}")])))
///     .layer(TransactionLayer::new(transactions))
///     .service_fn(|call: InTransaction<u32>| async move { call.tx.connection().await.map(drop) })
///     .oneshot(7)
///     .await;
/// # }
/// ```
///
/// The other order would unlock before the commit. It does not compile, because only this layer
/// can make the [`Locked`] request that [`TransactionLayer`](super::TransactionLayer) needs:
///
/// ```compile_fail,E0308
/// # use stocklock::txlock::*;
/// # use tower::{ServiceBuilder, ServiceExt};
/// # async fn stack(locks: Locks, transactions: Transactions) {
/// ServiceBuilder::new()
///     .layer(TransactionLayer::new(transactions))
///     .layer(LockLayer::new(locks, |_: &InTransaction<u32>| LockRequest::new(["order-pay-7"])))
///     .service_fn(|_: Locked<InTransaction<u32>>| async { Ok::<_, LockError>(()) })
///     .oneshot(7)
///     .await;
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct LockLayer<K> {
    locks: Locks,
    keys: K,
}

impl<K> LockLayer<K> {
    /// `keys` gives each request's keys, and how long to wait for them.
    pub fn new<R>(locks: Locks, keys: K) -> Self
    where
        K: Fn(&R) -> LockRequest,
    {
        Self { locks, keys }
    }
}

impl<S, K: Clone> Layer<S> for LockLayer<K> {
    type Service = LockService<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        LockService { inner, layer }
    }
}

/// A request that has passed through [`LockLayer`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Locked<R> {
    /// The caller's request.
    pub request: R,
    /// Its lock.
    pub lease: Lease,
}

/// The service that [`LockLayer`] makes.
#[derive(Clone, Debug)]
pub struct LockService<S, K> {
    inner: S,
    layer: LockLayer<K>,
}

impl<S, K, R> Service<R> for LockService<S, K>
where
    K: Fn(&R) -> LockRequest,
    R: Send + 'static,
    S: Service<Locked<R>> + Clone + Send + 'static,
    S::Future: Send,
    S::Response: Send + 'static,
    S::Error: From<LockError> + Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    /// Always ready. The inner service is asked once the lock is held.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        let wanted = (self.layer.keys)(&request);
        let (locks, inner) = (self.layer.locks.clone(), self.inner.clone());
        let activity = locks.activity();
        let call = async move {
            let _activity = activity;
            let work = |lease| inner.oneshot(Locked { request, lease });
            locks.run(wanted, work).await
        };
        async { uncancellable(Scope::current().enter(call).in_current_span()).await }.boxed()
    }
}
