//! Accepts connections, with deadlines that `axum::serve` does not set.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

use super::{App, middleware, router};

/// Also the largest request head.
const BUFFER_BYTES: usize = 64 << 10;
const DRAIN_WAIT: Duration = Duration::from_secs(20);

/// Serves until `shutdown`, then lets the requests under way finish.
/// hyper counts the wait for a request's head from the last answer, so it bounds idling too.
pub async fn serve(
    mut listener: TcpListener,
    app: Arc<App>,
    client_timeout: Duration,
    shutdown: CancellationToken,
) {
    let router = router(app.clone());
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
        .max_buf_size(BUFFER_BYTES);
    // axum's accept waits out errors such as a lack of file descriptors.
    while let Some((socket, _)) = shutdown
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(client_timeout));
        let open = app.engine.metrics.connections.clone();
        let (app, router) = (app.clone(), router.clone());
        let service = service_fn(move |request| {
            middleware::handle(app.clone(), router.clone(), request).map(Ok::<_, Infallible>)
        });
        let connection =
            connections.watch(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
        open.inc();
        tokio::spawn(connection.map(move |_| open.dec()));
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_WAIT, connections.shutdown())
        .await
        .is_err()
    {
        tracing::warn!("some connections were still open at shutdown");
    }
}
