//! The lock script on one Redis node.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::{RedisResult, Script};

use super::RedisHandle;
use crate::txlock::LockOptions;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lock.lua")));

/// How long a silent waiter keeps its place in the queue.
const PATIENCE: Duration = Duration::from_millis(600);
/// How often a waiter shows that it is alive. This is also when it notices an expired lease.
pub const HEARTBEAT: Duration = Duration::from_millis(150);

/// The script's operations.
#[derive(Clone, Copy)]
pub enum Op {
    Wait,
    Try,
    Free,
    Renew,
    Yield,
    Release,
}

/// Who asks for what.
pub struct Asker {
    pub token: String,
    pub keys: Arc<[String]>,
    pub options: Arc<LockOptions>,
}

pub struct Reply {
    /// A grant's fence, a waiter's ticket, or whether a renewal worked.
    pub number: u64,
    /// The positions of the keys that stand in the way.
    pub blocked: Vec<usize>,
}

pub async fn run(node: &RedisHandle, asker: &Asker, op: Op, ticket: u64) -> RedisResult<Reply> {
    let Asker {
        token,
        keys,
        options,
    } = asker;
    let timeout = options.timeout_for(keys.len());
    let patience = PATIENCE + (timeout - options.timeout);
    let mut call = SCRIPT.arg(match op {
        Op::Wait => "wait",
        Op::Try => "try",
        Op::Free => "free",
        Op::Renew => "renew",
        Op::Yield => "yield",
        Op::Release => "release",
    });
    call.arg(&options.prefix).arg(token);
    call.arg(options.ttl.as_millis()).arg(patience.as_millis());
    call.arg(ticket).arg(&**keys);

    let mut node = node.clone().with_timeout(timeout);
    let (number, blocked) = match call.invoke_async(&mut node).await {
        // The kept connection may have died while idle. Every operation is safe to repeat.
        Err(error) if error.is_connection_dropped() && !error.is_timeout() => {
            call.invoke_async(&mut node).await?
        }
        result => result?,
    };
    Ok(Reply { number, blocked })
}
