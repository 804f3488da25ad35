//! A Redis connection that replaces itself.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use deadpool_redis::{Runtime, sentinel};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use redis::{
    Cmd, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, Pipeline, RedisError, RedisFuture,
    RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};

use crate::txlock::ConfigError;

/// Long enough to get past Sentinels that do not answer. Callers wait only their own timeout.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The handle applies its own timeout, so the connection's must never be the shorter.
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);

type Connecting = Shared<BoxFuture<'static, RedisResult<MultiplexedConnection>>>;

/// One multiplexed connection to a Redis node, or to the primary that Sentinel names.
///
/// It connects on first use, keeps the connection (a pool checkout costs a PING), bounds each
/// command by a timeout of 500 ms, and reconnects after a broken connection, a timeout or a
/// `READONLY` answer. It never resends a command. Clones share the connection.
///
/// It is a [`ConnectionLike`], so `redis::cmd("PING").query_async(&mut handle)` works.
#[derive(Clone)]
pub struct RedisHandle {
    source: Source,
    kept: Arc<Mutex<Option<Connecting>>>,
    timeout: Duration,
}

#[derive(Clone)]
enum Source {
    Node(deadpool_redis::Pool),
    Sentinel(sentinel::Pool),
}

impl RedisHandle {
    /// A handle to the node at a `redis://`, `rediss://` or `unix://` URL.
    pub fn open(url: &str) -> Result<Self, ConfigError> {
        let manager = deadpool_redis::Manager::new(parse(url)?).map_err(invalid)?;
        let pool = deadpool_redis::Pool::builder(manager).runtime(Runtime::Tokio1);
        Ok(Self::from_pool(pool.build().map_err(invalid)?))
    }

    /// A handle that takes its connections out of the application's pool, and never returns them.
    pub fn from_pool(pool: deadpool_redis::Pool) -> Self {
        Self::new(Source::Node(pool))
    }

    /// A handle to the primary that the Sentinels at `urls` know as `name`. `primary_url` gives
    /// the primary's credentials, database and use of TLS; its host is ignored.
    pub fn sentinel(
        urls: &[String],
        name: &str,
        primary_url: Option<&str>,
    ) -> Result<Self, ConfigError> {
        if urls.is_empty() {
            return Err(ConfigError("give the URL of at least one Sentinel".into()));
        }
        let sentinels: Result<Vec<_>, _> = urls.iter().map(|url| parse(url)).collect();
        let primary =
            primary_url
                .map(parse)
                .transpose()?
                .map(|info| sentinel::SentinelNodeConnectionInfo {
                    tls_mode: match info.addr() {
                        ConnectionAddr::TcpTls { insecure: true, .. } => {
                            Some(sentinel::TlsMode::Insecure)
                        }
                        ConnectionAddr::TcpTls { .. } => Some(sentinel::TlsMode::Secure),
                        _ => None,
                    },
                    redis_connection_info: Some(info.redis_settings().clone().into()),
                });
        let role = sentinel::SentinelServerType::Master;
        let manager =
            sentinel::Manager::new(sentinels?, name.into(), primary, role).map_err(invalid)?;
        let pool = sentinel::Pool::builder(manager).runtime(Runtime::Tokio1);
        Ok(Self::new(Source::Sentinel(pool.build().map_err(invalid)?)))
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            kept: Arc::default(),
            timeout: Duration::from_millis(500),
        }
    }

    /// The same connection, with another bound on each command, connecting included.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// A handle to the same server with a connection of its own, for blocking commands.
    #[must_use]
    pub fn dedicated(&self) -> Self {
        Self::new(self.source.clone()).with_timeout(self.timeout)
    }

    fn kept(&self) -> MutexGuard<'_, Option<Connecting>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connecting(&self) -> Connecting {
        let connect = || {
            let task = tokio::spawn(self.source.clone().connect());
            task.map(|joined| joined.map_err(io_error)?)
                .boxed()
                .shared()
        };
        self.kept().get_or_insert_with(connect).clone()
    }

    async fn request<T, F: Future<Output = RedisResult<T>>>(
        &self,
        send: impl FnOnce(MultiplexedConnection) -> F,
        demoted: impl FnOnce(&T) -> bool,
    ) -> RedisResult<T> {
        let connecting = self.connecting();
        let exchange = async { send(connecting.clone().await?).await };
        let result = tokio::time::timeout(self.timeout, exchange)
            .await
            .unwrap_or_else(|elapsed| Err(std::io::Error::from(elapsed).into()));
        // An attempt to connect that is still running is left to finish.
        if result.as_ref().map_or(true, demoted) && connecting.peek().is_some() {
            self.kept().take_if(|kept| kept.ptr_eq(&connecting));
        }
        result
    }
}

impl Source {
    async fn connect(self) -> RedisResult<MultiplexedConnection> {
        let checkout = async {
            match self {
                Self::Node(pool) => pool.get().await.map(deadpool_redis::Connection::take),
                Self::Sentinel(pool) => pool.get().await.map(sentinel::Connection::take),
            }
        };
        let checkout = tokio::time::timeout(CONNECT_TIMEOUT, checkout).await;
        let mut connection =
            checkout
                .map_err(std::io::Error::from)?
                .map_err(|error| match error {
                    deadpool_redis::PoolError::Backend(error) => error,
                    other => io_error(other),
                })?;
        connection.set_response_timeout(NEVER);
        Ok(connection)
    }
}

impl ConnectionLike for RedisHandle {
    fn req_packed_command<'a>(&'a mut self, cmd: &'a Cmd) -> RedisFuture<'a, Value> {
        let send = async |mut to: MultiplexedConnection| to.send_packed_command(cmd).await;
        self.request(send, is_readonly).boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let send = move |mut to: MultiplexedConnection| async move {
            to.send_packed_commands(pipeline, offset, count).await
        };
        self.request(send, |values| values.iter().any(is_readonly))
            .boxed()
    }

    fn get_db(&self) -> i64 {
        let kept = self.kept();
        let connection = kept.as_ref().and_then(|kept| kept.peek()?.as_ref().ok());
        connection.map_or(0, ConnectionLike::get_db)
    }
}

impl std::fmt::Debug for RedisHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RedisHandle").finish_non_exhaustive()
    }
}

/// Redis 6 wraps a script's `READONLY` in a general error, so the code alone does not tell.
fn is_readonly(value: &Value) -> bool {
    matches!(value, Value::ServerError(error) if error.code() == "READONLY"
        || error.details().is_some_and(|text| text.contains("READONLY")))
}

pub(super) fn parse(url: &str) -> Result<ConnectionInfo, ConfigError> {
    url.into_connection_info().map_err(invalid)
}

fn invalid(error: impl std::fmt::Display) -> ConfigError {
    ConfigError(format!("invalid Redis setting: {error}"))
}

fn io_error(error: impl std::fmt::Display) -> RedisError {
    std::io::Error::other(error.to_string()).into()
}
