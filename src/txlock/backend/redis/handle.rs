//! A Redis connection that replaces itself.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use redis::{Cmd, Pipeline, RedisFuture, RedisResult, Value, aio::ConnectionLike};

use super::source::{Connection, Source, io_error};
use crate::txlock::ConfigError;

type Connecting = Shared<BoxFuture<'static, RedisResult<Connection>>>;

/// One multiplexed connection to a Redis node, to the primary that Sentinel names, or to a cluster.
///
/// It connects on first use, keeps the connection (a pool checkout costs a PING), bounds each
/// command by a timeout of 500 ms, and reconnects after a broken connection, a timeout or a
/// `READONLY` answer. Clones share the connection. On a cluster it follows redirects, and resends
/// a command whose connection broke; elsewhere it never resends one.
///
/// It is a [`ConnectionLike`], so `redis::cmd("PING").query_async(&mut handle)` works.
#[derive(Clone)]
pub struct RedisHandle {
    source: Source,
    kept: Arc<Mutex<Option<Connecting>>>,
    timeout: Duration,
}

impl RedisHandle {
    /// A handle to the node at a `redis://`, `rediss://` or `unix://` URL.
    pub fn open(url: &str) -> Result<Self, ConfigError> {
        Source::node(url).map(Self::new)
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
        Source::sentinel(urls, name, primary_url).map(Self::new)
    }

    /// A handle to a Redis Cluster. It connects, and reconnects, through any of `urls` that answers.
    pub fn cluster(urls: &[String]) -> Result<Self, ConfigError> {
        Source::cluster(urls).map(Self::new)
    }

    /// Whether this is a handle to a Redis Cluster.
    pub fn is_cluster(&self) -> bool {
        matches!(self.source, Source::Cluster(_))
    }

    /// `key` followed by `suffix`, as the name of a key that one script uses together with `key`.
    /// On a cluster both must have one hash slot, so `key` goes in braces unless it has a hash tag.
    pub fn key_beside(&self, key: &str, suffix: &str) -> String {
        let tag = key.split_once('{').and_then(|(_, rest)| rest.find('}'));
        match self.is_cluster() && tag.is_none_or(|length| length == 0) {
            true => format!("{{{key}}}{suffix}"),
            false => format!("{key}{suffix}"),
        }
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
        send: impl FnOnce(Connection) -> F,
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

impl ConnectionLike for RedisHandle {
    fn req_packed_command<'a>(&'a mut self, cmd: &'a Cmd) -> RedisFuture<'a, Value> {
        let send = async |mut to: Connection| match to.get().req_packed_command(cmd).await? {
            Value::ServerError(error)
                if matches!(error.code(), "MOVED" | "CROSSSLOT")
                    && matches!(to, Connection::Node(_)) =>
            {
                Err(io_error(
                    "this Redis is a cluster: use the lock back end `cluster`",
                ))
            }
            value => Ok(value),
        };
        self.request(send, is_readonly).boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let send = move |mut to: Connection| async move {
            to.get().req_packed_commands(pipeline, offset, count).await
        };
        self.request(send, |values| values.iter().any(is_readonly))
            .boxed()
    }

    fn get_db(&self) -> i64 {
        let kept = self.kept();
        let connection = kept.as_ref().and_then(|kept| kept.peek()?.as_ref().ok());
        connection.cloned().map_or(0, |mut it| it.get().get_db())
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
