//! Runs the inner service in a transaction.

use std::task::{Context, Poll};

use futures_util::{FutureExt, future::BoxFuture};
use tower::{Layer, Service, ServiceExt};

use super::Locked;
use crate::txlock::{Error, Lease, Transactions, Tx};

/// Calls the inner service inside a transaction, as [`Transactions::run`] does: `Ok` commits and
/// `Err` rolls back. It goes inside a [`LockLayer`](super::LockLayer); for a transaction with no
/// lock, give that layer no keys.
#[derive(Clone, Debug)]
pub struct TransactionLayer<M = NoRetry> {
    pub(super) transactions: Transactions,
    pub(super) mode: M,
}

/// The mode of [`TransactionLayer::new`].
#[derive(Clone, Copy, Debug)]
pub struct NoRetry;

/// The mode of [`TransactionLayer::retry`].
#[derive(Clone, Debug)]
pub struct Retry<P> {
    attempts: u32,
    is_conflict: P,
}

impl TransactionLayer {
    /// For an inner service that takes an [`InTransaction`] request.
    pub fn new(transactions: Transactions) -> Self {
        let mode = NoRetry;
        Self { transactions, mode }
    }

    /// Retries conflicts as [`Transactions::run_retrying`] does, without releasing the lock. The
    /// request must be `Clone`.
    pub fn retry<E, P: Fn(&E) -> bool>(
        self,
        attempts: u32,
        is_conflict: P,
    ) -> TransactionLayer<Retry<P>> {
        TransactionLayer {
            transactions: self.transactions,
            mode: Retry {
                attempts,
                is_conflict,
            },
        }
    }
}

impl<S, M: Clone> Layer<S> for TransactionLayer<M> {
    type Service = TransactionService<S, M>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        TransactionService { inner, layer }
    }
}

/// A request that has passed through both layers.
#[derive(Debug)]
#[non_exhaustive]
pub struct InTransaction<R> {
    /// The caller's request.
    pub request: R,
    /// Its lock.
    pub lease: Lease,
    /// Its transaction.
    pub tx: Tx,
}

/// The service that [`TransactionLayer`] makes. It is always ready; the inner service is asked
/// once the transaction has begun.
#[derive(Clone, Debug)]
pub struct TransactionService<S, M = NoRetry> {
    pub(super) inner: S,
    pub(super) layer: TransactionLayer<M>,
}

impl<S, R> Service<Locked<R>> for TransactionService<S, NoRetry>
where
    R: Send + 'static,
    S: Service<InTransaction<R>, Future: Send, Response: Send, Error: Send>,
    S: Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = BoxFuture<'static, Result<S::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Locked { request, lease }: Locked<R>) -> Self::Future {
        let Self { inner, layer } = self.clone();
        let work = |tx| inner.oneshot(InTransaction { request, lease, tx });
        async move { layer.transactions.run(work).await }.boxed()
    }
}

impl<S, R, P> Service<Locked<R>> for TransactionService<S, Retry<P>>
where
    R: Clone + Send + 'static,
    S: Service<InTransaction<R>, Future: Send, Response: Send, Error: Send>,
    S: Clone + Send + 'static,
    P: Fn(&S::Error) -> bool + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Error<S::Error>;
    type Future = BoxFuture<'static, Result<S::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Locked { request, lease }: Locked<R>) -> Self::Future {
        let Self { inner, layer } = self.clone();
        let TransactionLayer { transactions, mode } = layer;
        let work = move |tx| {
            let (request, lease) = (request.clone(), lease.clone());
            inner.clone().oneshot(InTransaction { request, lease, tx })
        };
        async move {
            let retrying = transactions.run_retrying(mode.attempts, mode.is_conflict, work);
            retrying.await
        }
        .boxed()
    }
}
