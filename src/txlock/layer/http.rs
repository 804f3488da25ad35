//! The transaction layer around an axum route.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use axum::{
    extract::FromRequestParts,
    http::{Request, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use tower::{Service, ServiceExt};

use super::{Locked, TransactionLayer, TransactionService};
use crate::txlock::{Error, Transactions, Tx};

/// The mode of [`TransactionLayer::http`].
#[derive(Clone, Copy, Debug)]
pub struct Http;

impl TransactionLayer<Http> {
    /// For an axum route. The handler extracts [`Tx`], and `Extension<Lease>` if it wants it. A
    /// 4xx or 5xx response rolls back and is sent as it is; any other is sent after the commit.
    /// There is no retry, because a request body can be read only once.
    pub fn http(transactions: Transactions) -> Self {
        let mode = Http;
        Self { transactions, mode }
    }
}

impl<S, B> Service<Locked<Request<B>>> for TransactionService<S, Http>
where
    B: Send + 'static,
    S: Service<Request<B>, Response = Response, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Response;
    type Error = Error<Infallible>;
    type Future = BoxFuture<'static, Result<Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Locked { mut request, lease }: Locked<Request<B>>) -> Self::Future {
        let Self { inner, layer } = self.clone();
        let work = |tx: Tx| async move {
            request.extensions_mut().insert(tx);
            request.extensions_mut().insert(lease);
            let Ok(response) = inner.oneshot(request).await;
            match response.status().as_u16() {
                400.. => Err(Box::new(response)),
                _ => Ok(response),
            }
        };
        async move {
            layer.transactions.run(work).await.or_else(|e| match e {
                Error::Inner(refusal) => Ok(*refusal),
                Error::Busy(keys) => Err(Error::Busy(keys)),
                Error::NotApplied(reason) => Err(Error::NotApplied(reason)),
                Error::Unknown(error) => Err(Error::Unknown(error)),
            })
        }
        .boxed()
    }
}

impl<S: Sync> FromRequestParts<S> for Tx {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let missing = "this route is not behind TransactionLayer::http";
        let tx = parts.extensions.get().cloned();
        tx.ok_or((StatusCode::INTERNAL_SERVER_ERROR, missing))
    }
}

/// An `application/problem+json` answer: 409 `being_processed`, 503 `not_applied` or 504
/// `outcome_unknown`. Keys and causes go to the log, never to the client.
impl<E: IntoResponse> IntoResponse for Error<E> {
    fn into_response(self) -> Response {
        let (status, code, title) = match self {
            Self::Inner(error) => return error.into_response(),
            Self::Busy(keys) => {
                tracing::debug!(?keys, "refused a request whose keys are busy");
                let title = "This is already being processed. Try again shortly.";
                (StatusCode::CONFLICT, "being_processed", title)
            }
            Self::NotApplied(error) => {
                tracing::warn!(%error, "a request was not applied");
                let title = "Nothing was changed. Try again.";
                (StatusCode::SERVICE_UNAVAILABLE, "not_applied", title)
            }
            Self::Unknown(error) => {
                tracing::error!(%error, "the outcome of a commit is unknown");
                let title = "The request may or may not have been applied.";
                (StatusCode::GATEWAY_TIMEOUT, "outcome_unknown", title)
            }
        };
        let body = serde_json::json!({ "status": status.as_u16(), "code": code, "title": title });
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        (status, content_type, body.to_string()).into_response()
    }
}
