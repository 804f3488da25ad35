use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::body::Body;
use futures_util::FutureExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Answer, Call, Target};

const ANSWER_BYTES_MAX: usize = 64 << 20;

/// One keep-alive connection, which reopens itself on the request after a failure.
pub struct Connection {
    target: Target,
    transport: Transport,
}

enum Transport {
    Plain(Option<Box<Socket>>),
    Tls(reqwest::Client),
}

impl Connection {
    /// Connects now if the target is `http`, and on the first request if it is `https`.
    pub async fn open(target: Target) -> anyhow::Result<Self> {
        let transport = if target.is_tls() {
            Transport::Tls(tls_client()?)
        } else {
            Transport::Plain(Some(Socket::open(&target).await?))
        };
        Ok(Self { target, transport })
    }

    /// Sends `call` once. After an error it may or may not have been applied.
    pub async fn send(&mut self, call: &Call, limit: Duration) -> anyhow::Result<Answer> {
        timeout(limit, self.exchange(call))
            .await
            .map_err(|_| anyhow!("no answer in {limit:?}"))?
    }

    async fn exchange(&mut self, call: &Call) -> anyhow::Result<Answer> {
        match &mut self.transport {
            Transport::Plain(kept) => {
                let request = self.target.request(call, Body::from(call.body.clone()))?;
                // Taken out, so that a failed or abandoned exchange closes the socket.
                let mut socket = match kept.take().and_then(Socket::if_open) {
                    Some(socket) => socket,
                    None => Box::pin(Socket::open(&self.target)).await?,
                };
                let (answer, is_open) = socket.exchange(request).await?;
                *kept = is_open.then_some(socket);
                Ok(answer)
            }
            Transport::Tls(client) => {
                let request = self.target.request(call, call.body.clone())?;
                let response = client.execute(request.try_into()?).await?;
                read(hyper::Response::from(response).map(Body::new)).await
            }
        }
    }
}

/// Driven by the worker itself: a task per connection would double the wake-ups.
struct Socket {
    sender: http1::SendRequest<Body>,
    io: http1::Connection<TokioIo<TcpStream>, Body>,
}

impl Socket {
    async fn open(target: &Target) -> anyhow::Result<Box<Self>> {
        let connect = timeout(
            Duration::from_secs(10),
            TcpStream::connect(target.socket_address()),
        );
        let stream = connect.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let stream = stream.with_context(|| format!("cannot connect to {target}"))?;
        stream.set_nodelay(true)?;
        let (sender, io) = http1::Builder::new()
            .writev(false)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Box::new(Self { sender, io }))
    }

    /// Notices that the server closed the socket while it was idle.
    fn if_open(mut self: Box<Self>) -> Option<Box<Self>> {
        (&mut self.io).now_or_never().is_none().then_some(self)
    }

    /// Also says whether the socket can be used again.
    async fn exchange(&mut self, request: hyper::Request<Body>) -> anyhow::Result<(Answer, bool)> {
        let response = self.sender.send_request(request);
        let mut answer = std::pin::pin!(async { read(response.await?.map(Body::new)).await });
        tokio::select! {
            biased;
            closed = &mut self.io => {
                closed?;
                // An answer with `Connection: close` arrives just before the end.
                let last = tokio::task::unconstrained(answer).now_or_never();
                Ok((last.context("the server closed the connection")??, false))
            }
            answer = &mut answer => Ok((answer?, true)),
        }
    }
}

async fn read(response: hyper::Response<Body>) -> anyhow::Result<Answer> {
    let status = response.status();
    Ok(Answer {
        status,
        body: axum::body::to_bytes(response.into_body(), ANSWER_BYTES_MAX).await?,
    })
}

/// Shared, because loading the system's certificates is slow. Its pool grows to one HTTP/1.1
/// connection per request in flight.
fn tls_client() -> anyhow::Result<reqwest::Client> {
    static CLIENT: std::sync::OnceLock<reqwest::Client> = std::sync::OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client.clone());
    }
    crate::choose_tls_provider();
    let builder = reqwest::Client::builder().http1_only().no_proxy();
    let client = builder
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    Ok(CLIENT.get_or_init(|| client).clone())
}
