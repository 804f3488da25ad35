//! A loopback proxy in front of a test's own server, which counts, delays or drops traffic.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct State {
    exchanges: AtomicU64,
    delay_ms: AtomicU64,
    mute: AtomicBool,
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
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, port, shared.clone()));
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
}

async fn relay(mut client: TcpStream, port: u16, state: Arc<State>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply, mut answered) = (vec![0; 65536], vec![0; 65536], true);
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let size @ 1.. = read? else { return Ok(()) };
                state.exchanges.fetch_add(std::mem::take(&mut answered).into(), SeqCst);
                server.write_all(&request[..size]).await?;
            }
            read = server.read(&mut reply) => {
                let size @ 1.. = read? else { return Ok(()) };
                answered = true;
                tokio::time::sleep(Duration::from_millis(state.delay_ms.load(SeqCst))).await;
                if !state.mute.load(SeqCst) {
                    client.write_all(&reply[..size]).await?;
                }
            }
        }
    }
}
