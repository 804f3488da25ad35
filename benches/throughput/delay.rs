//! A loopback proxy that adds a fixed time to each round trip, as between two cloud zones.

use std::io::{ErrorKind, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};

pub const ROUND_TRIP: Duration = Duration::from_millis(2);

type Reply = (Instant, Arc<std::net::TcpStream>, Vec<u8>);

/// Starts a proxy to `port`, which lasts as long as this process, and returns its own port.
pub fn start(port: u16) -> anyhow::Result<u16> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let own_port = listener.local_addr()?.port();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let (replies, delayed) = mpsc::channel();
    // Tokio's timer would add up to a millisecond.
    std::thread::spawn(move || delayed.into_iter().for_each(send_when_due));
    std::thread::spawn(move || {
        runtime.block_on(async {
            let listener = TcpListener::from_std(listener)?;
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, replies.clone()));
            }
            anyhow::Ok(())
        })
    });
    Ok(own_port)
}

async fn relay(client: TcpStream, port: u16, replies: mpsc::Sender<Reply>) -> anyhow::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let client = client.into_std()?;
    let to_client = Arc::new(client.try_clone()?);
    let mut from_client =
        tokio::io::BufReader::with_capacity(1 << 16, TcpStream::from_std(client)?);
    let (mut from_server, mut to_server) = server.split();
    let delay_replies = async {
        let mut buffer = vec![0; 1 << 16];
        while let size @ 1.. = from_server.read(&mut buffer).await? {
            let due = Instant::now() + ROUND_TRIP;
            replies.send((due, to_client.clone(), buffer[..size].to_vec()))?;
        }
        Ok(())
    };
    tokio::select! {
        sent = tokio::io::copy_buf(&mut from_client, &mut to_server) => Ok(sent.map(drop)?),
        ended = delay_replies => ended,
    }
}

fn send_when_due((due, client, bytes): Reply) {
    std::thread::sleep(due.saturating_duration_since(Instant::now()));
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        match (&*client).write(rest) {
            Ok(size) => rest = &rest[size..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_micros(100));
            }
            Err(_) => return,
        }
    }
}
