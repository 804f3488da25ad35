//! Where a [`RedisHandle`](super::RedisHandle) gets its connection: a node, Sentinel or a cluster.

use std::time::Duration;

use deadpool_redis::{
    Runtime,
    cluster::{ClusterClient, ClusterClientBuilder, ClusterConnection},
    sentinel,
};
use redis::{
    ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisError, RedisResult,
    aio::{ConnectionLike, MultiplexedConnection},
};

use crate::txlock::ConfigError;

/// Long enough to get past servers that do not answer. Callers wait only their own timeout.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The handle applies its own timeout, so the connection's must never be the shorter.
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);
/// The pause in milliseconds before a cluster is asked again, as while it moves a slot.
const RETRY_PAUSE: (u64, u64) = (5, 50);

#[derive(Clone)]
pub enum Source {
    Node(deadpool_redis::Pool),
    Sentinel(sentinel::Pool),
    Cluster(Box<ClusterClient>),
}

#[derive(Clone)]
pub enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Source {
    pub fn node(url: &str) -> Result<Self, ConfigError> {
        let manager = deadpool_redis::Manager::new(parse(url)?).map_err(invalid)?;
        let pool = deadpool_redis::Pool::builder(manager).runtime(Runtime::Tokio1);
        Ok(Self::Node(pool.build().map_err(invalid)?))
    }

    pub fn sentinel(
        urls: &[String],
        name: &str,
        primary_url: Option<&str>,
    ) -> Result<Self, ConfigError> {
        let sentinels = parse_all(urls, "Sentinel")?;
        let primary = primary_url.map(parse).transpose()?;
        let primary = primary.map(|info| sentinel::SentinelNodeConnectionInfo {
            tls_mode: match info.addr() {
                ConnectionAddr::TcpTls { insecure: true, .. } => Some(sentinel::TlsMode::Insecure),
                ConnectionAddr::TcpTls { .. } => Some(sentinel::TlsMode::Secure),
                _ => None,
            },
            redis_connection_info: Some(info.redis_settings().clone().into()),
        });
        let role = sentinel::SentinelServerType::Master;
        let manager =
            sentinel::Manager::new(sentinels, name.into(), primary, role).map_err(invalid)?;
        let pool = sentinel::Pool::builder(manager).runtime(Runtime::Tokio1);
        Ok(Self::Sentinel(pool.build().map_err(invalid)?))
    }

    /// Not deadpool's cluster pool, whose first retry comes later than a lock's timeout.
    pub fn cluster(urls: &[String]) -> Result<Self, ConfigError> {
        let client = ClusterClientBuilder::new(parse_all(urls, "cluster node")?)
            .min_retry_wait(RETRY_PAUSE.0)
            .max_retry_wait(RETRY_PAUSE.1);
        Ok(Self::Cluster(Box::new(client.build().map_err(invalid)?)))
    }

    pub async fn connect(self) -> RedisResult<Connection> {
        let connect = async {
            let checkout = match self {
                Self::Node(pool) => pool.get().await.map(deadpool_redis::Connection::take),
                Self::Sentinel(pool) => pool.get().await.map(sentinel::Connection::take),
                Self::Cluster(client) => {
                    return client.get_async_connection().await.map(Connection::Cluster);
                }
            };
            let mut connection = checkout.map_err(|error| match error {
                deadpool_redis::PoolError::Backend(error) => error,
                other => io_error(other),
            })?;
            connection.set_response_timeout(NEVER);
            Ok(Connection::Node(connection))
        };
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, connect).await;
        connection.map_err(std::io::Error::from)?
    }
}

impl Connection {
    pub fn get(&mut self) -> &mut (dyn ConnectionLike + Send) {
        match self {
            Self::Node(connection) => connection,
            Self::Cluster(connection) => connection,
        }
    }
}

pub fn parse(url: &str) -> Result<ConnectionInfo, ConfigError> {
    url.into_connection_info().map_err(invalid)
}

fn parse_all(urls: &[String], server: &str) -> Result<Vec<ConnectionInfo>, ConfigError> {
    if urls.is_empty() {
        return Err(ConfigError(format!(
            "give the URL of at least one {server}"
        )));
    }
    urls.iter().map(|url| parse(url)).collect()
}

fn invalid(error: impl std::fmt::Display) -> ConfigError {
    ConfigError(format!("invalid Redis setting: {error}"))
}

pub fn io_error(error: impl std::fmt::Display) -> RedisError {
    std::io::Error::other(error.to_string()).into()
}
