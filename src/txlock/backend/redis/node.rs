//! The lock script on one Redis node.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::{ErrorKind, RedisResult, Script, ServerErrorKind};

use super::RedisHandle;
use crate::txlock::LockOptions;

const SOURCE: &str = include_str!("lock.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// How long a silent waiter keeps its place in the queue.
const WAITER_TTL: Duration = Duration::from_millis(600);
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
    HasWaiters,
}

/// Who asks for what.
pub struct Asker {
    pub token: String,
    pub keys: Arc<[String]>,
    pub options: Arc<LockOptions>,
}

pub struct Reply {
    /// A grant's fence, a waiter's ticket, or 1 for yes and 0 for no.
    pub number: u64,
    /// The positions of the keys that stand in the way.
    pub blocked: Vec<usize>,
}

/// What the name of every Redis key of these locks starts with. On a cluster, all share a slot.
pub fn key_prefix(node: &RedisHandle, options: &LockOptions) -> String {
    match node.is_cluster() {
        true => node.key_beside(&format!("{}locks", options.prefix), ":"),
        false => options.prefix.clone(),
    }
}

pub async fn run(node: &RedisHandle, asker: &Asker, op: Op, ticket: u64) -> RedisResult<Reply> {
    let Asker {
        token,
        keys,
        options,
    } = asker;
    let timeout = options.timeout_for(keys.len());
    let waiter_ttl = WAITER_TTL + (timeout - options.timeout);
    let prefix = key_prefix(node, options);
    let call = |command: &str, script: &str| {
        let (mut call, mut name) = (redis::cmd(command), prefix.clone());
        let locks = keys.iter().map(|key| ["lock:", key]);
        let shared = ["queue", "waiters", "wake", "fence"].map(|key| ["", key]);
        call.arg(script).arg(keys.len() + shared.len());
        for parts in locks.chain(shared) {
            name.truncate(prefix.len());
            name.extend(parts);
            call.arg(&name);
        }
        call.arg(match op {
            Op::Wait => "wait",
            Op::Try => "try",
            Op::Free => "free",
            Op::Renew => "renew",
            Op::Yield => "yield",
            Op::Release => "release",
            Op::HasWaiters => "has_waiters",
        });
        call.arg(token).arg(options.ttl.as_millis());
        call.arg(waiter_ttl.as_millis()).arg(ticket);
        call
    };

    let mut node = node.clone().with_timeout(timeout);
    let by_hash = call("EVALSHA", SCRIPT.get_hash());
    let (number, blocked) = match by_hash.query_async(&mut node).await {
        // SCRIPT LOAD would need every node of a cluster to be up; EVAL loads it where it runs.
        // The kept connection may also have died while idle. Every operation is safe to repeat.
        Err(error)
            if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript)
                || error.is_connection_dropped() && !error.is_timeout() =>
        {
            call("EVAL", SOURCE).query_async(&mut node).await?
        }
        result => result?,
    };
    Ok(Reply { number, blocked })
}
