//! One running instance: its settings, and how its parts start and stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::engine::{Engine, WriteThread};
use crate::events::{self, Events};
use crate::http::{self, Access, App};
use crate::queue;
use crate::reports;
use crate::store::{Database, Schema};
use crate::txlock::{BackendKind, LockOptions, LockSettings, Locks};

/// An on-sale opens with a burst of connections.
const ACCEPT_BACKLOG: u32 = 8_192;
const BACKGROUND_WAIT: Duration = Duration::from_secs(8);

/// The settings that `serve` and `dev` share.
#[derive(clap::Args, Clone)]
#[group(id = "service")]
pub struct Settings {
    /// The address to listen on
    #[arg(long, env = "STOCKLOCK_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// Postgres connections for lists, searches and exports; other work has 20 more
    #[arg(long, env = "STOCKLOCK_READ_CONNECTIONS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..))]
    pub read_connections: u32,
    /// Seconds for a request's head to arrive, an idle connection to stay, or an answer to be read
    #[arg(long, env = "STOCKLOCK_CLIENT_TIMEOUT", default_value_t = 75, value_parser = clap::value_parser!(u32).range(1..))]
    pub client_timeout: u32,
    /// redis, sentinel, cluster, redlock, postgres, zookeeper or off
    #[arg(
        long,
        env = "STOCKLOCK_LOCK_BACKEND",
        default_value_t,
        help_heading = "Locks"
    )]
    pub lock_backend: BackendKind,
    /// Comma-separated Sentinel, cluster or Redlock URLs, or ZooKeeper host:port pairs
    #[arg(
        long,
        env = "STOCKLOCK_LOCK_URLS",
        value_delimiter = ',',
        hide_env_values = true,
        help_heading = "Locks"
    )]
    pub lock_urls: Vec<String>,
    /// The name under which Sentinel knows the Redis primary
    #[arg(
        long,
        env = "STOCKLOCK_SENTINEL_NAME",
        default_value = "mymaster",
        help_heading = "Locks"
    )]
    pub sentinel_name: String,
    /// Starts each lock key; give deployments that share a Redis different ones
    #[arg(
        long,
        env = "STOCKLOCK_LOCK_PREFIX",
        default_value = "stocklock:",
        help_heading = "Locks"
    )]
    pub lock_prefix: String,
    #[command(flatten)]
    pub events: events::Settings,
    #[command(flatten)]
    pub queue: queue::Settings,
}

pub struct Service {
    pub engine: Arc<Engine>,
    app: Arc<App>,
    client_timeout: Duration,
    tasks: TaskTracker,
    shutdown: CancellationToken,
    thread: WriteThread,
}

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(ACCEPT_BACKLOG)
    };
    bind().with_context(|| {
        format!(
            "cannot listen on {address}: stop what uses that port, or choose another with --listen"
        )
    })
}

/// The usual soft limit, 256 or 1,024 open files, is below the connections of a rush.
pub fn allow_more_sockets() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(65_536)), hard);
    }
}

impl Service {
    /// Applies the migrations and starts the background work, which lasts until `shutdown`.
    pub async fn start(
        settings: &Settings,
        database_url: &str,
        redis_url: Option<&str>,
        access: Access,
        shutdown: CancellationToken,
    ) -> anyhow::Result<Self> {
        let lock_settings = LockSettings {
            backend: settings.lock_backend,
            urls: settings
                .lock_urls
                .iter()
                .filter(|url| !url.is_empty())
                .cloned()
                .collect(),
            redis_url: redis_url.map(Into::into),
            database_url: Some(database_url.into()),
            sentinel_name: Some(settings.sentinel_name.clone()),
            // Postgres alone keeps sales safe, so they go on while the lock back end is away.
            options: LockOptions {
                prefix: match Schema::chosen() {
                    Some(schema) => format!("{}{}:", settings.lock_prefix, schema.name()),
                    None => settings.lock_prefix.clone(),
                },
                fail_open: true,
                ..LockOptions::default()
            },
        };
        let locks = Locks::from_settings(&lock_settings)
            .context("check REDIS_URL and the lock settings")?;
        let (redis, is_dev) = (lock_settings.redis()?, matches!(access, Access::Open));
        let (stream, rabbitmq_url) = (
            &settings.queue.queue_stream,
            settings.events.rabbitmq_url.as_deref(),
        );
        anyhow::ensure!(
            stream.is_empty() || *stream != settings.events.event_stream,
            "STOCKLOCK_QUEUE_STREAM must differ from STOCKLOCK_EVENT_STREAM"
        );
        let database = Database::open(database_url, settings.read_connections).await?;
        let tasks = TaskTracker::new();
        let thread = WriteThread::start()?;
        let engine = Engine::start(database, locks, &thread, &tasks, &shutdown);
        let consumers = queue::consumers(&settings.queue, &engine, redis.as_ref(), rabbitmq_url)?;
        let (queues, consumers): (_, Vec<_>) = consumers.into_iter().unzip();
        let events = Events::start(
            &settings.events,
            &engine,
            redis,
            queues,
            is_dev,
            &tasks,
            &shutdown,
        )
        .await?;
        for consumer in consumers {
            tasks.spawn(shutdown.clone().run_until_cancelled_owned(consumer));
        }
        let rollup = reports::rollup::run(engine.database.reads.clone());
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(rollup));
        let app = Arc::new(App::new(
            engine.clone(),
            events,
            access,
            settings.lock_backend,
        ));
        Ok(Self {
            engine,
            app,
            client_timeout: Duration::from_secs(settings.client_timeout.into()),
            tasks,
            shutdown,
            thread,
        })
    }

    /// On SIGTERM, fails readiness for `drain` and then shuts down. Ctrl-C or a second signal
    /// shuts down at once.
    pub fn stop_on_signal(&self, drain: Duration) -> std::io::Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (draining, shutdown) = (self.app.draining.clone(), self.shutdown.clone());
        tokio::spawn(async move {
            let drained = async {
                terminate.recv().await;
                tracing::info!(?drain, "draining: not ready, but still serving");
                draining.store(true, Ordering::Relaxed);
                let _ = tokio::time::timeout(drain, terminate.recv()).await;
            };
            tokio::select! {
                _ = interrupt.recv() => {}
                () = drained => {}
            }
            tracing::info!("stopping: finishing the requests under way");
            shutdown.cancel();
        });
        Ok(())
    }

    /// Serves until shutdown, then finishes accepted requests and releases its locks.
    pub async fn run(self, listener: TcpListener) {
        let Self {
            engine,
            app,
            client_timeout,
            tasks,
            shutdown,
            thread: _thread,
        } = self;
        let locks = engine.locks.clone();
        drop(engine);
        allow_more_sockets();
        http::serve(listener, app, client_timeout, shutdown).await;
        tasks.close();
        let background = async { tokio::join!(tasks.wait(), locks.idle()) };
        if tokio::time::timeout(BACKGROUND_WAIT, background)
            .await
            .is_err()
        {
            tracing::warn!("some background work was still running at shutdown");
        }
    }
}
