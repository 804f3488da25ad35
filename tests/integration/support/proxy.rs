//! A loopback proxy in front of a test's own server, which counts, delays or drops traffic.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct State {
    exchanges: AtomicU64,
    delay_ms: AtomicU64,
    mute: AtomicBool,
    port: AtomicU16,
    loses_a_commit_reply: AtomicBool,
    black_hole: Notify,
}

pub struct Proxy {
    /// The server's URL, with the proxy's port.
    pub url: String,
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(url: &str, port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own_port = listener.local_addr().unwrap().port();
        let state = Arc::new(State::default());
        state.port.store(port, SeqCst);
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay_until_black_hole(client, shared.clone()));
            }
        });
        let (before, after) = url.rsplit_once(&format!(":{port}")).unwrap();
        Self {
            url: format!("{before}:{own_port}{after}"),
            state,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Round trips since the last call.
    pub fn take_exchanges(&self) -> u64 {
        self.state.exchanges.swap(0, SeqCst)
    }

    /// While muted, requests reach the server and its replies are lost.
    pub fn mute(&self, mute: bool) {
        self.state.mute.store(mute, SeqCst);
    }

    pub fn delay_replies(&self, milliseconds: u64) {
        self.state.delay_ms.store(milliseconds, SeqCst);
    }

    /// The next COMMIT reaches Postgres, and then its connection is cut.
    pub fn lose_next_commit_reply(&self) {
        self.state.loses_a_commit_reply.store(true, SeqCst);
    }

    /// The connections that are open now stay open, and never carry anything again.
    pub fn black_hole(&self) {
        self.state.black_hole.notify_waiters();
    }

    /// Sends new connections to another server.
    pub fn redirect(&self, port: u16) {
        self.state.port.store(port, SeqCst);
    }
}

async fn relay_until_black_hole(mut client: TcpStream, state: Arc<State>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", state.port.load(SeqCst))).await?;
    tokio::select! {
        ended = relay(&mut client, &mut server, &state) => ended,
        () = state.black_hole.notified() => std::future::pending().await,
    }
}

async fn relay(
    client: &mut TcpStream,
    server: &mut TcpStream,
    state: &State,
) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply, mut answered) = (vec![0; 65536], vec![0; 65536], true);
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let size @ 1.. = read? else { return Ok(()) };
                state.exchanges.fetch_add(std::mem::take(&mut answered).into(), SeqCst);
                server.write_all(&request[..size]).await?;
                let is_commit = request[..size].ends_with(b"COMMIT\0") || request[..size].windows(8).any(|it| it == b"; COMMIT");
                if is_commit && state.loses_a_commit_reply.swap(false, SeqCst) {
                    return server.read(&mut reply).await.map(drop);
                }
            }
            read = server.read(&mut reply) => {
                let size @ 1.. = read? else { return Ok(()) };
                answered = true;
                if let delay @ 1.. = state.delay_ms.load(SeqCst) {
                    tokio::time::sleep(Duration::from_millis(delay)).await;
                }
                if !state.mute.load(SeqCst) {
                    client.write_all(&reply[..size]).await?;
                }
            }
        }
    }
}
