//! Builds [`Locks`] from plain settings.

use std::str::FromStr;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};

use super::{ConfigError, LockOptions, Locks, RedisHandle};

/// How many holders and waiters one process can have on the Postgres back end.
const POSTGRES_CONNECTIONS: u32 = 16;

/// The lock back ends, parsed from their lower-case names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BackendKind {
    /// One Redis node.
    #[default]
    Redis,
    /// The primary that Redis Sentinel names.
    Sentinel,
    /// One hash slot of a Redis Cluster.
    Cluster,
    /// A majority of independent Redis nodes.
    Redlock,
    /// Postgres advisory locks.
    Postgres,
    /// ZooKeeper ephemeral sequential nodes. Needs the `zookeeper` cargo feature.
    Zookeeper,
    /// No lock.
    Off,
}

impl BackendKind {
    /// Every back end.
    pub const ALL: [Self; 7] = [
        Self::Redis,
        Self::Sentinel,
        Self::Cluster,
        Self::Redlock,
        Self::Postgres,
        Self::Zookeeper,
        Self::Off,
    ];

    /// The name used in settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::Sentinel => "sentinel",
            Self::Cluster => "cluster",
            Self::Redlock => "redlock",
            Self::Postgres => "postgres",
            Self::Zookeeper => "zookeeper",
            Self::Off => "off",
        }
    }
}

impl std::fmt::Display for BackendKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for BackendKind {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let found = Self::ALL.into_iter().find(|kind| kind.name() == name);
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            ConfigError(format!("the lock back end must be one of: {names}"))
        })
    }
}

/// Which back end to use and where it is. Not `Debug`, because URLs hold passwords.
#[derive(Clone, Default)]
pub struct LockSettings {
    /// The back end.
    pub backend: BackendKind,
    /// The back end's servers: the Sentinels, the Redlock nodes, or ZooKeeper's `host:port`s.
    /// For `redis` and `postgres`, one URL that overrides `redis_url` or `database_url`. For
    /// `cluster`, some of its nodes, which override `redis_url`.
    pub urls: Vec<String>,
    /// The application's Redis. With Sentinel, only its credentials, database and TLS are used.
    pub redis_url: Option<String>,
    /// The application's Postgres.
    pub database_url: Option<String>,
    /// The name under which Sentinel knows the primary; `mymaster` if absent.
    pub sentinel_name: Option<String>,
    /// TTL, prefix and the rest.
    pub options: LockOptions,
}

impl LockSettings {
    /// A new handle to the application's Redis: through Sentinel or to the cluster if that is the
    /// back end, else `redis_url`, else `None`.
    pub fn redis(&self) -> Result<Option<RedisHandle>, ConfigError> {
        match self.backend {
            BackendKind::Sentinel => self.sentinel().map(Some),
            BackendKind::Cluster => self.cluster().map(Some),
            _ => self.redis_url.as_deref().map(RedisHandle::open).transpose(),
        }
    }

    fn sentinel(&self) -> Result<RedisHandle, ConfigError> {
        let name = self.sentinel_name.as_deref().unwrap_or("mymaster");
        RedisHandle::sentinel(&self.urls, name, self.redis_url.as_deref())
    }

    fn cluster(&self) -> Result<RedisHandle, ConfigError> {
        RedisHandle::cluster(match self.urls.is_empty() {
            true => self.redis_url.as_slice(),
            false => &self.urls,
        })
    }

    fn one_url<'a>(&'a self, fallback: &'a Option<String>) -> Result<&'a str, ConfigError> {
        match (self.urls.as_slice(), fallback) {
            ([url], _) | ([], Some(url)) => Ok(url),
            _ => Err(ConfigError(format!(
                "the {} lock back end needs exactly one URL",
                self.backend
            ))),
        }
    }
}

impl Locks {
    /// Builds the back end that `settings` names. It connects on first use, so the servers need
    /// not be up. Call it inside a Tokio runtime.
    pub fn from_settings(settings: &LockSettings) -> Result<Self, ConfigError> {
        let options = settings.options.clone();
        match settings.backend {
            BackendKind::Redis => {
                let url = settings.one_url(&settings.redis_url)?;
                Self::redis(RedisHandle::open(url)?, options)
            }
            BackendKind::Sentinel => Self::redis(settings.sentinel()?, options),
            BackendKind::Cluster => Self::redis(settings.cluster()?, options),
            BackendKind::Redlock => Self::redlock(&settings.urls, options),
            BackendKind::Postgres => {
                let server: PgConnectOptions = settings
                    .one_url(&settings.database_url)?
                    .parse()
                    .map_err(|_| ConfigError("the lock's Postgres URL is invalid".into()))?;
                // PgBouncer refuses start-up parameters that it does not know.
                let pool = PgPoolOptions::new()
                    .max_connections(POSTGRES_CONNECTIONS)
                    .connect_lazy_with(server.extra_float_digits(None));
                Self::postgres(pool, options)
            }
            #[cfg(feature = "zookeeper")]
            BackendKind::Zookeeper => Self::zookeeper(&settings.urls, options),
            #[cfg(not(feature = "zookeeper"))]
            BackendKind::Zookeeper => Err(ConfigError(
                "this build has no ZooKeeper support: build with `--features zookeeper`".into(),
            )),
            BackendKind::Off => Ok(Self::off()),
        }
    }
}
