use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::{Mutex, PoisonError};

use anyhow::Context;

/// Below the range used for outgoing connections, which could take a port during a restart.
const PORTS: std::ops::Range<u16> = 12_000..32_000;

/// Picks a free loopback port that this process has not handed out before.
pub fn free_port() -> anyhow::Result<u16> {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    std::iter::repeat_with(|| rand::random_range(PORTS))
        .take(1000)
        .find(|&port| taken.insert(port) && is_free(port))
        .context("no free port on 127.0.0.1")
}

fn is_free(port: u16) -> bool {
    // Bound but never listening: a child forked meanwhile cannot keep the port busy.
    let socket = tokio::net::TcpSocket::new_v4();
    socket
        .and_then(|socket| {
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())
        })
        .is_ok()
}
