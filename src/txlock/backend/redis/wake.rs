//! Carries a release on Redis to the waiter whose turn it is.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use redis::streams::StreamReadReply;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{RedisHandle, node::HEARTBEAT};

const BLOCK: Duration = Duration::from_secs(1);

/// This process's waiters, by token.
#[derive(Clone, Default)]
pub struct Waiters {
    by_token: Arc<Mutex<HashMap<String, Arc<Signal>>>>,
    /// Changes each time that one of them starts to wait.
    waits: watch::Sender<()>,
}

/// One waiter's entry, removed on drop.
pub struct Waiter {
    waiters: Waiters,
    token: String,
    signal: Arc<Signal>,
}

#[derive(Default)]
struct Signal {
    woken: Notify,
    /// Set if a release has handed the lock over to the waiter.
    fence: OnceLock<u64>,
}

impl Waiters {
    fn map(&self) -> MutexGuard<'_, HashMap<String, Arc<Signal>>> {
        self.by_token.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn register(&self, token: &str) -> Waiter {
        Waiter {
            signal: self.map().entry(token.into()).or_default().clone(),
            waiters: self.clone(),
            token: token.into(),
        }
    }

    /// Reads tokens from `stream` while this process has waiters, and wakes them. A stream, unlike
    /// a channel, keeps a wake-up that is sent before the listener reads.
    pub fn listen(&self, node: &RedisHandle, stream: String) -> AbortOnDropHandle<()> {
        let mut node = node.dedicated().with_timeout(2 * BLOCK);
        let (waiters, mut waits) = (self.clone(), self.waits.subscribe());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut after = "0".to_owned();
            loop {
                waits.mark_unchanged();
                if waiters.map().is_empty() {
                    let _ = waits.changed().await;
                }
                let mut read = redis::cmd("XREAD");
                read.arg("BLOCK").arg(BLOCK.as_millis());
                read.arg("STREAMS").arg(&stream).arg(&after);
                match read.query_async::<Option<StreamReadReply>>(&mut node).await {
                    Ok(Some(reply)) => {
                        for entry in reply.keys.into_iter().flat_map(|key| key.ids) {
                            waiters.wake(&entry.get::<String>("tokens").unwrap_or_default());
                            after = entry.id;
                        }
                    }
                    // After a failover, new entries may have lower ids.
                    Ok(None) => after = "0".into(),
                    // Waiters report the failure, from their next heartbeat.
                    Err(_) => tokio::time::sleep(HEARTBEAT).await,
                }
            }
        }))
    }

    fn wake(&self, tokens: &str) {
        let map = self.map();
        for entry in tokens.split(' ') {
            let (token, fence) = entry.split_once('=').unwrap_or((entry, ""));
            if let Some(signal) = map.get(token) {
                if let Ok(fence) = fence.parse() {
                    signal.fence.get_or_init(|| fence);
                }
                signal.woken.notify_one();
            }
        }
    }
}

impl Waiter {
    /// Gives the fencing token if the lock was handed over.
    pub async fn woken(&self) -> Option<u64> {
        self.waiters.waits.send_replace(());
        self.signal.woken.notified().await;
        self.signal.fence.get().copied()
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.waiters.map().remove(&self.token);
    }
}
