//! Locks on a majority of Redis nodes. One node is a majority of one.

use std::{
    collections::HashSet,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Backend, Claim, Grant};
use crate::txlock::{ConfigError, LockError, LockOptions, Locks, lock::without};

mod handle;
mod node;
mod quorum;
mod source;
mod wake;

pub use handle::RedisHandle;
use node::{Asker, HEARTBEAT, Op};
use quorum::{Quorum, Vote};
use wake::Waiters;

impl Locks {
    /// Locks on one Redis node, on the primary that Sentinel names, or in one slot of a cluster.
    pub fn redis(node: RedisHandle, options: LockOptions) -> Result<Self, ConfigError> {
        Self::new(Redis::new(vec![node]), options)
    }

    /// Redlock: locks on a majority of three or more independent Redis nodes.
    pub fn redlock(urls: &[String], options: LockOptions) -> Result<Self, ConfigError> {
        let address = |url: &String| Ok(source::parse(url)?.addr().to_string());
        let distinct: HashSet<_> = urls.iter().map(address).collect::<Result<_, _>>()?;
        if distinct.len() < urls.len().max(3) {
            let problem = "Redlock needs the URLs of three or more Redis nodes, all different";
            return Err(ConfigError(problem.into()));
        }
        let nodes = urls.iter().map(|url| RedisHandle::open(url));
        Self::new(Redis::new(nodes.collect::<Result<_, _>>()?), options)
    }
}

struct Redis(Arc<Client>);

struct Client {
    id: String,
    nodes: Arc<[RedisHandle]>,
    claims: AtomicU64,
    waiters: Waiters,
    /// Started by the first wait.
    listeners: OnceLock<Vec<AbortOnDropHandle<()>>>,
}

impl Redis {
    fn new(nodes: Vec<RedisHandle>) -> Self {
        Self(Arc::new(Client {
            id: format!("{:032x}", rand::random::<u128>()),
            nodes: nodes.into(),
            claims: AtomicU64::new(0),
            waiters: Waiters::default(),
            listeners: OnceLock::new(),
        }))
    }
}

impl Backend for Redis {
    fn claim(&self, keys: Arc<[String]>, options: Arc<LockOptions>) -> Box<dyn Claim> {
        let client = self.0.clone();
        let serial = client.claims.fetch_add(1, Ordering::Relaxed);
        let asker = Arc::new(Asker {
            token: format!("{}.{serial}", client.id),
            keys,
            options,
        });
        Box::new(RedisClaim {
            quorum: Quorum::new(client.nodes.clone(), asker.clone()),
            client,
            asker,
        })
    }

    fn has_waiters(
        &self,
        keys: &[String],
        options: &LockOptions,
    ) -> BoxFuture<'_, Result<Option<bool>, LockError>> {
        let [node] = &*self.0.nodes else {
            return async { Ok(None) }.boxed();
        };
        let asker = Asker {
            token: String::new(),
            keys: keys.into(),
            options: Arc::new(options.clone()),
        };
        async move {
            let reply = node::run(node, &asker, Op::HasWaiters, 0).await;
            Ok(Some(reply.map_err(LockError::unavailable)?.number == 1))
        }
        .boxed()
    }
}

struct RedisClaim {
    client: Arc<Client>,
    asker: Arc<Asker>,
    quorum: Quorum,
}

impl RedisClaim {
    async fn take(&mut self, deadline: Instant) -> Result<Grant, LockError> {
        let waiter = self.client.waiters.register(&self.asker.token);
        let redlock = self.client.nodes.len() > 1;
        // One node issues tickets itself. Several must agree on the order, so the clock decides.
        let mut ticket = if redlock { clock_micros() } else { 0 };
        let mut contended = false;
        let ttl = self.asker.options.ttl;
        let grant = |since, fence, contended| Grant {
            since,
            ttl,
            fence: (!redlock).then_some(fence),
            contended,
        };
        loop {
            let since = Instant::now();
            let last = since >= deadline;
            let op = if last { Op::Try } else { Op::Wait };
            let vote = self.quorum.vote(op, ticket, |r| r.blocked.is_empty());
            let refusals = match vote.await? {
                Vote::Carried(fence) => return Ok(grant(since, fence, contended)),
                Vote::Refused(refusals) => refusals,
            };
            if refusals.len() < self.client.nodes.len() {
                let hand_back = if last { Op::Release } else { Op::Yield };
                self.quorum.vote(hand_back, ticket, |_| true).await?;
            }
            if last {
                return Err(LockError::Busy(self.busy(refusals)));
            }
            let is_first_wait = !std::mem::replace(&mut contended, true);
            ticket = refusals.first().map_or(ticket, |refusal| refusal.number);
            self.listen();
            let next_try = deadline.min(Instant::now() + HEARTBEAT);
            // A lease that was handed over began after the first try. If the news of it is late,
            // the lease may have ended, and only another try can tell.
            if let Ok(Some(fence)) = tokio::time::timeout_at(next_try, waiter.woken()).await
                && is_first_wait
                && since.elapsed() < ttl / 3
            {
                return Ok(grant(since, fence, contended));
            }
        }
    }

    async fn take_free(&mut self) -> Result<(Grant, Vec<String>), LockError> {
        let since = Instant::now();
        // Redlock's nodes might each grant other keys.
        let [node] = &*self.client.nodes else {
            return Ok((self.take(since).await?, Vec::new()));
        };
        let reply = node::run(node, &self.asker, Op::Free, 0).await;
        let reply = reply.map_err(LockError::unavailable)?;
        let (fence, busy) = (Some(reply.number), self.busy(vec![reply]));
        if busy.len() == self.asker.keys.len() {
            return Err(LockError::Busy(busy));
        }
        let (ttl, contended) = (self.asker.options.ttl, !busy.is_empty());
        if contended {
            self.asker = Arc::new(Asker {
                token: self.asker.token.clone(),
                keys: without(&self.asker.keys, &busy),
                options: self.asker.options.clone(),
            });
            self.quorum = Quorum::new(self.client.nodes.clone(), self.asker.clone());
        }
        Ok((
            Grant {
                since,
                ttl,
                fence,
                contended,
            },
            busy,
        ))
    }

    fn busy(&self, refusals: Vec<node::Reply>) -> Vec<String> {
        let mut blocked: Vec<_> = refusals.into_iter().flat_map(|r| r.blocked).collect();
        blocked.sort_unstable();
        blocked.dedup();
        let keys = blocked.into_iter().filter_map(|i| self.asker.keys.get(i));
        keys.cloned().collect()
    }

    fn listen(&self) {
        let client = &self.client;
        client.listeners.get_or_init(|| {
            let stream = |node| node::key_prefix(node, &self.asker.options) + "wake";
            let listen = |node| client.waiters.listen(node, stream(node));
            client.nodes.iter().map(listen).collect()
        });
    }
}

impl Claim for RedisClaim {
    fn acquire(&mut self, deadline: Instant) -> BoxFuture<'_, Result<Grant, LockError>> {
        self.take(deadline).boxed()
    }

    fn acquire_free(&mut self) -> BoxFuture<'_, Result<(Grant, Vec<String>), LockError>> {
        self.take_free().boxed()
    }

    fn renew(&mut self) -> BoxFuture<'_, Result<bool, LockError>> {
        let vote = self.quorum.vote(Op::Renew, 0, |reply| reply.number == 1);
        async { Ok(matches!(vote.await?, Vote::Carried(_))) }.boxed()
    }

    fn release(&mut self) -> BoxFuture<'_, Result<(), LockError>> {
        let vote = self.quorum.vote(Op::Release, 0, |_| true);
        async { vote.await.map(drop) }.boxed()
    }
}

fn clock_micros() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    now.map_or(1, |elapsed| elapsed.as_micros() as u64)
}
