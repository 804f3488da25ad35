//! Carries a release on Redis to the waiter whose turn it is.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{RedisHandle, node::HEARTBEAT};

const BLOCK: Duration = Duration::from_secs(1);

/// This process's waiters, by token.
#[derive(Clone, Default)]
pub struct Waiters(Arc<Mutex<HashMap<String, Arc<Notify>>>>);

/// One waiter's entry, removed on drop.
pub struct Bell {
    waiters: Waiters,
    token: String,
    pub rung: Arc<Notify>,
}

impl Waiters {
    fn map(&self) -> MutexGuard<'_, HashMap<String, Arc<Notify>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn register(&self, token: &str) -> Bell {
        Bell {
            rung: self.map().entry(token.into()).or_default().clone(),
            waiters: self.clone(),
            token: token.into(),
        }
    }

    /// Pops tokens from `list` and wakes their waiters. A list, unlike a channel, keeps a wake-up
    /// that is sent before the listener has connected.
    pub fn listen(&self, node: &RedisHandle, list: &str) -> AbortOnDropHandle<()> {
        let mut node = node.dedicated().with_timeout(2 * BLOCK);
        let mut pop = redis::cmd("BLPOP");
        pop.arg(list).arg(BLOCK.as_secs());
        let waiters = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                match pop.query_async::<Option<(String, String)>>(&mut node).await {
                    Ok(Some((_, token))) => {
                        if let Some(bell) = waiters.map().get(&token) {
                            bell.notify_one();
                        }
                    }
                    Ok(None) => {}
                    // Waiters report the failure, from their next heartbeat.
                    Err(_) => tokio::time::sleep(HEARTBEAT).await,
                }
            }
        }))
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.waiters.map().remove(&self.token);
    }
}
