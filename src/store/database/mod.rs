//! Connections to Postgres, and the schema they expect.

mod admission;
pub mod citus;
mod health;
mod migrate;
mod pool;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

pub use health::WriteFault;
pub use pool::Pool;
pub use schema::Schema;

use self::admission::Admission;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The engine's groups and its look-ups, and hold expiry.
const WRITE_CONNECTIONS: u32 = 10;
/// One each for readiness, SKUs and orders, so that none waits for another.
const LOOKUP_CONNECTIONS: u32 = 3;
const EVENT_CONNECTIONS: u32 = 4;
/// Outside the pools: an import, an audit, and one that is closing.
const LONG_CONNECTIONS: u32 = 3;

/// What all instances on one database share.
#[derive(Clone)]
pub struct Installation {
    pub id: Uuid,
    pub key_secret: [u8; 32],
}

/// Each kind of work has a pool of its own, so that slow reads hold up only other slow reads.
#[derive(Clone)]
pub struct Database {
    pub writes: Pool,
    /// Lists, searches and exports.
    pub reads: Pool,
    /// Readiness, and reads of one SKU or order.
    pub lookups: Pool,
    /// The sequencer and the relays.
    pub events: Pool,
    pub installation: Installation,
    _recovery: Arc<AbortOnDropHandle<()>>,
}

impl Database {
    /// Connects and brings the schema up to date.
    pub async fn open(url: &str, read_connections: u32) -> anyhow::Result<Self> {
        Self::connect(url, read_connections, migrate::apply).await
    }

    /// Connects to a database that is already up to date, and changes nothing.
    pub async fn open_existing(url: &str) -> anyhow::Result<Self> {
        Self::connect(url, 1, migrate::check).await
    }

    async fn connect(
        url: &str,
        read_connections: u32,
        prepare: impl AsyncFnOnce(&mut PgConnection) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let (mut first, options, is_direct) = connect_first(url).await?;
        prepare(&mut first).await?;
        let (id, key_secret) = sqlx::query_as("SELECT id, key_secret FROM installation")
            .fetch_one(&mut first)
            .await?;
        first.close().await?;

        let (instance, health) = (rand::random::<u32>(), Arc::default());
        let admission = |name: &str, backends_max| Admission {
            name: format!("stocklock {instance:08x} {name}"),
            backends_max,
            must_write: name == "writes",
            is_direct,
            health: Arc::clone(&health),
            is_refusing: false.into(),
        };
        let long = Arc::new(admission("long", LONG_CONNECTIONS));
        let pool = |name, size| Pool::new(&options, admission(name, size), long.clone());
        let events = pool("events", EVENT_CONNECTIONS);
        let recovery = tokio::spawn(citus::keep_recovering(events.clone()));
        Ok(Self {
            writes: pool("writes", WRITE_CONNECTIONS),
            reads: pool("reads", read_connections),
            lookups: pool("lookups", LOOKUP_CONNECTIONS),
            events,
            installation: Installation { id, key_secret },
            _recovery: Arc::new(AbortOnDropHandle::new(recovery)),
        })
    }
}

/// A connection to the chosen schema, the options for more, and whether there is no pooler between.
async fn connect_first(url: &str) -> anyhow::Result<(PgConnection, PgConnectOptions, bool)> {
    let options: PgConnectOptions = url.parse().context("DATABASE_URL is not a Postgres URL")?;
    warn_of_unknown_parameters(url);
    // PgBouncer refuses start-up parameters that it does not know.
    let mut options = options
        .application_name("stocklock")
        .extra_float_digits(None)
        .disable_statement_logging();
    let mut first = connect_once(&options).await?;
    check_server(&mut first).await?;
    let is_direct = is_direct(&mut first).await?;
    if let (Some(schema), true) = (Schema::chosen(), is_direct) {
        options = options.options([("search_path", schema.quoted())]);
        first.close().await?;
        first = connect_once(&options).await?;
    }
    Ok((first, options, is_direct))
}

/// sqlx ignores them, so a misspelt `sslmode` would allow a connection without TLS.
fn warn_of_unknown_parameters(url: &str) {
    const KNOWN: &str = "sslmode ssl-mode sslrootcert ssl-root-cert ssl-ca sslcert ssl-cert sslkey \
        ssl-key statement-cache-capacity host hostaddr port dbname user password application_name options";
    let url = reqwest::Url::parse(url);
    for (name, _) in url.iter().flat_map(reqwest::Url::query_pairs) {
        if !KNOWN.split(' ').any(|known| known == name) && !name.starts_with("options[") {
            tracing::warn!(%name, "DATABASE_URL has a parameter that is ignored");
        }
    }
}

async fn connect_once(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    crate::txlock::within(CONNECT_TIMEOUT, options.connect())
        .await
        .with_context(|| {
            let (host, port) = (options.get_host(), options.get_port());
            format!("cannot connect to Postgres at {host}:{port}")
        })
}

/// A pooler such as PgBouncer passes a client's start-up parameters on with `SET`.
async fn is_direct(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT source = 'client' FROM pg_settings WHERE name = 'application_name'")
        .fetch_one(connection)
        .await
}

async fn check_server(connection: &mut PgConnection) -> anyhow::Result<()> {
    let (version, encoding, fsync): (i32, String, bool) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
                current_setting('fsync')::bool",
    )
    .fetch_one(connection)
    .await?;
    ensure!(version >= 140_000, "stocklock needs Postgres 14 or later");
    ensure!(
        encoding == "UTF8",
        "the database's encoding is {encoding}: create it with ENCODING 'UTF8'"
    );
    if !fsync {
        tracing::warn!("Postgres runs with fsync = off: a power cut can lose confirmed orders");
    }
    Ok(())
}
