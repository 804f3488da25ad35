//! ZooKeeper ephemeral sequential nodes, at `/<prefix>/<key>/<token>_<sequence>`.
//!
//! A claim joins all its keys' queues in one transaction, so the queues agree on the order. The
//! lowest sequence holds the key, and each waiter watches the node just before its own.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all, try_join_all},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout, timeout_at},
};
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiWriteResult};

use super::{Backend, Claim, Grant, stable_hash};
use crate::txlock::{ConfigError, LockError, LockOptions, Locks};

/// With `NAME_LENGTH_MAX`, keeps a request under ZooKeeper's limit of 1 MB.
const KEYS_MAX: usize = 1024;
const NAME_LENGTH_MAX: usize = 200;

impl Locks {
    /// Locks on the ZooKeeper ensemble whose servers are at these `host:port`s. The TTL is the
    /// session timeout, which the servers raise or lower to fit their own limits.
    pub fn zookeeper(servers: &[String], options: LockOptions) -> Result<Self, ConfigError> {
        let is_address = |server: &String| {
            let parts = server.rsplit_once(':');
            parts.is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok())
        };
        if servers.is_empty() || !servers.iter().all(is_address) {
            let problem = "the zookeeper lock back end needs each server's host:port";
            return Err(ConfigError(problem.into()));
        }
        let ensemble = Ensemble {
            servers: servers.join(",").into(),
            session: Arc::default(),
        };
        Self::new(ensemble, options)
    }
}

#[derive(Clone)]
struct Ensemble {
    servers: Arc<str>,
    session: Arc<Mutex<Option<Client>>>,
}

impl Ensemble {
    async fn session(&self, ttl: Duration) -> Result<Client, Error> {
        let mut session = self.session.lock().await;
        if let Some(live) = session.as_ref().filter(|s| !s.state().is_terminated()) {
            return Ok(live.clone());
        }
        let connector = Client::connector().with_session_timeout(ttl);
        let client = connector.connect(&self.servers).await?;
        Ok(session.insert(client).clone())
    }
}

impl Backend for Ensemble {
    fn claim(&self, keys: Arc<[String]>, options: Arc<LockOptions>) -> Box<dyn Claim> {
        let root = format!("/{}", node_name(&options.prefix));
        let queue = |key: &String| format!("{root}/{}", node_name(key));
        Box::new(ZooClaim {
            ensemble: self.clone(),
            token: format!("{:032x}_", rand::random::<u128>()),
            queues: keys.iter().map(queue).collect(),
            limit: options.timeout_for(keys.len()),
            ttl: options.ttl,
            root,
            keys,
            client: None,
            nodes: Vec::new(),
        })
    }

    fn max_keys(&self) -> usize {
        KEYS_MAX
    }
}

#[derive(Clone)]
struct ZooClaim {
    ensemble: Ensemble,
    token: String,
    root: String,
    keys: Arc<[String]>,
    /// Each key's parent node.
    queues: Vec<String>,
    limit: Duration,
    ttl: Duration,
    /// Set from the moment that nodes of this claim may exist.
    client: Option<Client>,
    /// This claim's node in each queue, once known.
    nodes: Vec<String>,
}

impl ZooClaim {
    async fn take(&mut self, deadline: Instant) -> Result<Grant, LockError> {
        let client = bounded(self.limit, self.ensemble.session(self.ttl)).await?;
        self.client = Some(client.clone());
        self.nodes = bounded(self.limit, self.join_queues(&client)).await?;
        let mut contended = false;
        loop {
            let since = Instant::now();
            let look = async { tokio::try_join!(self.ahead(&client), self.created(&client)) };
            let (ahead, created) = bounded(self.limit, look).await?;
            let Some((_, next_to_leave)) = ahead.first() else {
                return Ok(Grant {
                    since,
                    ttl: client.session_timeout(),
                    fence: Some(created),
                    contended,
                });
            };
            if since >= deadline {
                self.release().await?;
                return Err(LockError::Busy(ahead.into_iter().map(|a| a.0).collect()));
            }
            contended = true;
            let watch = client.check_and_watch_stat(next_to_leave);
            if let (Some(_), watcher) = bounded(self.limit, watch).await? {
                let _ = timeout_at(deadline, watcher.changed()).await;
            }
        }
    }

    async fn join_queues(&self, client: &Client) -> Result<Vec<String>, Error> {
        let ephemeral = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
        let container = CreateMode::Container.with_acls(Acls::anyone_all());
        loop {
            let mut writer = client.new_multi_writer();
            for queue in &self.queues {
                writer.add_create(&format!("{queue}/{}", self.token), &[], &ephemeral)?;
            }
            let path = |result| match result {
                MultiWriteResult::Create { path, .. } => Some(path),
                _ => None,
            };
            match writer.commit().await.map_err(Error::from) {
                Ok(created) => return Ok(created.into_iter().filter_map(path).collect()),
                Err(Error::NoNode) => {}
                Err(error) => return Err(error),
            }
            // The server removes empty containers, at any time.
            let parents = [&self.root].into_iter().chain(&self.queues);
            let create: Vec<_> = parents.map(|p| client.create(p, &[], &container)).collect();
            for created in join_all(create).await {
                match created {
                    Ok(_) | Err(Error::NodeExists | Error::NoNode) => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }

    /// For each key that is not yet this claim's, the key and the node just before its own.
    async fn ahead(&self, client: &Client) -> Result<Vec<(String, String)>, Error> {
        let lists: Vec<_> = self
            .queues
            .iter()
            .map(|q| client.list_children(q))
            .collect();
        let mut ahead = Vec::new();
        let queues = self.keys.iter().zip(&self.queues);
        for ((key, queue), mut children) in queues.zip(try_join_all(lists).await?) {
            children.sort_by_cached_key(|child| sequence(child));
            let place = children.iter().position(|c| c.starts_with(&self.token));
            children.truncate(place.ok_or(Error::NoNode)?);
            ahead.extend(
                children
                    .pop()
                    .map(|c| (key.clone(), format!("{queue}/{c}"))),
            );
        }
        Ok(ahead)
    }

    /// The id of the transaction that made this claim's nodes, if they all still exist.
    async fn created(&self, client: &Client) -> Result<u64, Error> {
        let stats: Vec<_> = self.nodes.iter().map(|n| client.check_stat(n)).collect();
        let stats: Option<Vec<_>> = try_join_all(stats).await?.into_iter().collect();
        let stat = stats.and_then(|mut all| all.pop()).ok_or(Error::NoNode)?;
        Ok(stat.czxid.cast_unsigned())
    }

    async fn delete_nodes(&self, client: &Client) -> Result<(), Error> {
        let mut nodes = self.nodes.clone();
        if nodes.is_empty() {
            // The answer to the create never came, so look for the token.
            client.sync("/").await?;
            for queue in &self.queues {
                let children = client.list_children(queue).await.or_else(gone)?;
                let mine = children.iter().filter(|c| c.starts_with(&self.token));
                nodes.extend(mine.map(|child| format!("{queue}/{child}")));
            }
        }
        let deletes: Vec<_> = nodes.iter().map(|node| client.delete(node, None)).collect();
        join_all(deletes)
            .await
            .into_iter()
            .try_for_each(|result| result.or_else(gone))
    }

    /// A node has no TTL of its own: left behind, it would block its key while the session lives.
    async fn keep_deleting(self, client: Client) {
        while !client.state().is_terminated() && self.delete_nodes(&client).await.is_err() {
            sleep(self.limit).await;
        }
    }
}

impl Claim for ZooClaim {
    fn acquire(&mut self, deadline: Instant) -> BoxFuture<'_, Result<Grant, LockError>> {
        self.take(deadline).boxed()
    }

    fn renew(&mut self) -> BoxFuture<'_, Result<bool, LockError>> {
        async {
            let Some(client) = self.client.as_ref().filter(|c| !c.state().is_terminated()) else {
                return Ok(false);
            };
            let exists = async { self.created(client).await.map(|_| true).or_else(gone) };
            bounded(self.limit, exists).await
        }
        .boxed()
    }

    fn release(&mut self) -> BoxFuture<'_, Result<(), LockError>> {
        async {
            let Some(client) = self.client.clone().filter(|c| !c.state().is_terminated()) else {
                return Ok(());
            };
            let deleted = bounded(self.limit, self.delete_nodes(&client)).await;
            if deleted.is_err() {
                tokio::spawn(self.clone().keep_deleting(client));
            }
            self.client = None;
            deleted
        }
        .boxed()
    }
}

async fn bounded<T>(
    limit: Duration,
    exchange: impl Future<Output = Result<T, Error>>,
) -> Result<T, LockError> {
    let result = timeout(limit, exchange).await;
    result
        .unwrap_or(Err(Error::Timeout))
        .map_err(LockError::unavailable)
}

fn gone<T: Default>(error: Error) -> Result<T, Error> {
    match error {
        Error::NoNode | Error::SessionExpired => Ok(T::default()),
        other => Err(other),
    }
}

fn sequence(child: &str) -> Option<u32> {
    let number: i32 = child.rsplit_once('_')?.1.parse().ok()?;
    Some(number.cast_unsigned())
}

/// Plain text as it is; any other by its hash, since a path allows only some characters.
fn node_name(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte);
    let fits = (1..=NAME_LENGTH_MAX).contains(&text.len()) && text != "zookeeper";
    match fits && text.bytes().all(is_plain) {
        true => text.into(),
        false => format!("#{:016x}", stable_hash(text.bytes())),
    }
}
