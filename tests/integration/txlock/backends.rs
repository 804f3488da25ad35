//! A real deployment of each back end, for the conformance suite.

use std::any::Any;

use redis::AsyncCommands;
use sqlx::PgPool;
use stocklock::{
    embedded::{Options, RedisCluster, Sentinel},
    txlock::*,
};
use tokio::sync::OnceCell;

use super::support::{LONG, patient};
use crate::servers::{self, PgBouncer, eventually};

pub struct Deployment {
    pub settings: LockSettings,
    /// Addresses for looking behind the lock's back.
    inside: Vec<String>,
    _servers: Vec<Box<dyn Any>>,
}

impl Deployment {
    fn new(backend: BackendKind, urls: Vec<String>, servers: Vec<Box<dyn Any>>) -> Self {
        Self {
            inside: urls.clone(),
            settings: LockSettings {
                backend,
                urls,
                options: patient(),
                ..LockSettings::default()
            },
            _servers: servers,
        }
    }

    pub async fn redis() -> Self {
        let redis = servers::redis().await;
        Self::new(BackendKind::Redis, vec![redis.url()], vec![Box::new(redis)])
    }

    pub async fn sentinel() -> Self {
        let redis = servers::redis().await;
        let sentinel = Sentinel::start(&redis).await.unwrap();
        let (urls, primary) = (vec![sentinel.url()], redis.url());
        let servers = vec![Box::new((sentinel, redis)) as _];
        let mut deployment = Self::new(BackendKind::Sentinel, urls, servers);
        deployment.settings.sentinel_name = Some(Sentinel::SERVICE.into());
        deployment.settings.redis_url = Some(primary.clone());
        deployment.inside = vec![primary];
        deployment
    }

    pub async fn cluster() -> Self {
        static SHARED: OnceCell<RedisCluster> = OnceCell::const_new();
        let start = || RedisCluster::start(Options::temporary());
        let mut urls = SHARED.get_or_try_init(start).await.unwrap().urls();
        urls.truncate(1);
        Self::new(BackendKind::Cluster, urls, vec![])
    }

    pub async fn redlock() -> Self {
        let nodes = futures_util::future::join_all((0..3).map(|_| servers::redis())).await;
        let urls = nodes.iter().map(|node| node.url()).collect();
        Self::new(BackendKind::Redlock, urls, vec![Box::new(nodes)])
    }

    pub async fn postgres() -> Self {
        let urls = vec![servers::database().await];
        Self::new(BackendKind::Postgres, urls, vec![])
    }

    pub async fn pgbouncer() -> Self {
        let mut deployment = Self::postgres().await;
        let pooler = PgBouncer::start(servers::shared_postgres().await).await;
        deployment.settings.urls = vec![pooler.pooled(&deployment.inside[0])];
        deployment._servers.push(Box::new(pooler));
        deployment
    }

    #[cfg(feature = "zookeeper")]
    pub async fn zookeeper() -> Self {
        let urls = vec![servers::shared_zookeeper().await.address()];
        Self::new(BackendKind::Zookeeper, urls, vec![])
    }

    /// A client with connections of its own, as another process would have.
    pub fn client(&self) -> Locks {
        Locks::from_settings(&self.settings).unwrap()
    }

    /// Waits until `count` owners are queued behind the holder of `key`.
    pub async fn queued(&self, key: &str, count: usize) {
        for address in &self.inside {
            eventually("the waiters are queued", async || {
                count
                    == match self.settings.backend {
                        BackendKind::Postgres => advisory(address, "count(*)", false).await,
                        #[cfg(feature = "zookeeper")]
                        BackendKind::Zookeeper => self.nodes(key).await.1.len() - 1,
                        _ => {
                            let (mut node, prefix) = self.redis_at(address);
                            let lock = format!("{prefix}lock:{key}");
                            let start = format!("{}:{lock}", lock.len());
                            let (from, to) = (format!("[{start}"), format!("({start}:"));
                            node.zlexcount(prefix + "queue", from, to).await.unwrap()
                        }
                    }
            })
            .await;
        }
    }

    /// Takes `key` away from its holder, as an expiry or an operator would.
    pub async fn break_lock(&self, key: &str) {
        for address in &self.inside {
            match self.settings.backend {
                BackendKind::Postgres => {
                    let end = "count(pg_terminate_backend(pid, 60000))";
                    assert_eq!(advisory(address, end, true).await, 1);
                }
                #[cfg(feature = "zookeeper")]
                BackendKind::Zookeeper => {
                    let (client, nodes) = self.nodes(key).await;
                    client.delete(&nodes[0], None).await.unwrap();
                }
                _ => {
                    let (mut node, prefix) = self.redis_at(address);
                    let lock = format!("{prefix}lock:{key}");
                    let deleted = async || node.del(&lock).await.unwrap();
                    eventually("the node has had the lock", deleted).await;
                }
            }
        }
    }

    /// A connection, and what the names of the lock's keys start with there.
    fn redis_at(&self, url: &str) -> (RedisHandle, String) {
        let prefix = &self.settings.options.prefix;
        let (node, prefix) = match self.settings.backend {
            BackendKind::Cluster => (
                RedisHandle::cluster(&[url.into()]),
                format!("{{{prefix}locks}}:"),
            ),
            _ => (RedisHandle::open(url), prefix.clone()),
        };
        (node.unwrap().with_timeout(LONG), prefix)
    }

    #[cfg(feature = "zookeeper")]
    async fn nodes(&self, key: &str) -> (zookeeper_client::Client, Vec<String>) {
        let client = zookeeper_client::Client::connect(&self.inside[0])
            .await
            .unwrap();
        let queue = format!("/{}/{key}", self.settings.options.prefix);
        let children = client.list_children(&queue).await.unwrap();
        let paths = children.iter().map(|child| format!("{queue}/{child}"));
        (client, paths.collect())
    }
}

async fn advisory(url: &str, aggregate: &str, granted: bool) -> usize {
    let sql = format!(
        "SELECT {aggregate} FROM pg_locks JOIN pg_database d ON d.oid = database
         WHERE locktype = 'advisory' AND granted = {granted} AND datname = current_database()"
    );
    let pool = PgPool::connect(url).await.unwrap();
    let count = sqlx::query_scalar::<_, i64>(sqlx::AssertSqlSafe(sql));
    count.fetch_one(&pool).await.unwrap() as usize
}
