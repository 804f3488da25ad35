//! Connections to Postgres, and the schema they expect.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, PgPool};
use uuid::Uuid;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// The engine's two lanes and its look-ups, hold expiry, and two to spare.
const WRITE_CONNECTIONS: u32 = 6;
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"stocklkM");

/// What all instances on one database share.
#[derive(Clone)]
pub struct Installation {
    pub id: Uuid,
    pub key_secret: [u8; 32],
}

/// Writes have a pool of their own, so that slow reads cannot hold up a sale.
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
}

impl Database {
    /// Connects and brings the schema up to date.
    pub async fn open(url: &str, read_connections: u32) -> anyhow::Result<Self> {
        Self::connect(url, read_connections, migrate).await
    }

    /// Connects to a database that is already up to date, and changes nothing.
    pub async fn open_existing(url: &str) -> anyhow::Result<Self> {
        Self::connect(url, 1, check_migrated).await
    }

    async fn connect(
        url: &str,
        read_connections: u32,
        prepare: impl AsyncFnOnce(&mut PgConnection) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let options: PgConnectOptions =
            url.parse().context("DATABASE_URL is not a Postgres URL")?;
        // PgBouncer refuses start-up parameters that it does not know.
        let options = options
            .application_name("stocklock")
            .extra_float_digits(None)
            .disable_statement_logging();
        let place = format!(
            "cannot connect to Postgres at {}:{}",
            options.get_host(),
            options.get_port()
        );
        let first = tokio::time::timeout(2 * READ_TIMEOUT, options.connect()).await;
        let mut first = first
            .context(place.clone())?
            .map_err(explain)
            .context(place)?;
        check_server(&mut first).await?;
        prepare(&mut first).await?;
        let (id, key_secret) = sqlx::query_as("SELECT id, key_secret FROM installation")
            .fetch_one(&mut first)
            .await?;
        first.close().await?;

        let reads = Pool::new(options.clone(), read_connections);
        Ok(Self {
            writes: Pool::new(options, WRITE_CONNECTIONS),
            lookups: reads.clone(),
            events: reads.clone(),
            reads,
            installation: Installation { id, key_secret },
        })
    }
}

#[derive(Clone)]
pub struct Pool(pub PgPool);

impl Pool {
    fn new(options: PgConnectOptions, size: u32) -> Self {
        // A read that was planned on an empty table would go on scanning it as it grows.
        let plan_each_time = "SET plan_cache_mode = force_custom_plan; SET jit = off";
        let pool = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(move |db, _| {
                Box::pin(async move { db.execute(plan_each_time).await.map(drop) })
            });
        Self(pool.connect_lazy_with(options))
    }

    /// Runs short queries on one connection, with a bounded wait.
    pub async fn run<T>(
        &self,
        queries: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let mut connection = self.0.acquire().await?;
        let result = tokio::time::timeout(READ_TIMEOUT, queries(&mut connection)).await;
        let result = result.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into())));
        if let Err(sqlx::Error::Io(_)) = result {
            // Returned to the pool, a connection that never answers would keep its place for good.
            drop(connection.detach());
            self.discard_idle();
        }
        result
    }

    /// A connection outside the pool, for long work. Dropping it ends that work's transaction.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let connecting = tokio::time::timeout(READ_TIMEOUT, async {
            self.0.connect_options().connect().await
        });
        connecting
            .await
            .map_err(|elapsed| sqlx::Error::Io(elapsed.into()))?
    }

    /// Connections tend to die together, and each would cost a request to find out.
    pub fn discard_idle(&self) {
        while let Some(connection) = self.0.try_acquire() {
            drop(connection.detach());
        }
    }
}

/// The cause and its cure. sqlx says the cause once per wrapper, with a line of Postgres's source.
fn explain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let refusal = error
        .chain()
        .find_map(|cause| cause.downcast_ref::<sqlx::Error>()?.as_database_error());
    let Some(refusal) = refusal else {
        return anyhow!("{}", error.root_cause());
    };
    let cure = match refusal.code().as_deref() {
        Some("3D000") => ". Create it with `createdb --owner USER NAME`",
        Some("28P01") => ". Check the user and password in DATABASE_URL",
        Some("42501") => ". Make the user in DATABASE_URL the database's owner",
        _ => "",
    };
    anyhow!("{}{cure}", refusal.message())
}

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    migrator.set_locking(false);
    migrator
}

async fn migrate(connection: &mut PgConnection) -> anyhow::Result<()> {
    // sqlx's own lock belongs to a session, which a transaction pooler does not keep.
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL client_min_messages = warning";
    let mut transaction = connection.begin_with(begin).await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)")
        .bind(MIGRATION_LOCK)
        .execute(&mut *transaction)
        .await?;
    match migrator().run_direct(None, &mut *transaction, false).await {
        Err(MigrateError::VersionMissing(version)) => bail!(newer_schema(version)),
        other => other
            .map_err(explain)
            .context("cannot apply the migrations")?,
    }
    Ok(transaction.commit().await?)
}

async fn check_migrated(connection: &mut PgConnection) -> anyhow::Result<()> {
    let known = migrator().iter().map(|migration| migration.version).max();
    let applied: Option<i64> = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(connection)
        .await
        .context("this is not a stocklock database")?;
    match applied {
        Some(version) if applied > known => bail!(newer_schema(version)),
        _ if applied < known => bail!("the schema is out of date: run `stocklock serve` first"),
        _ => Ok(()),
    }
}

fn newer_schema(version: i64) -> String {
    format!(
        "the database has migration {version}, which is newer than this binary: upgrade stocklock"
    )
}

async fn check_server(connection: &mut PgConnection) -> anyhow::Result<()> {
    let (version, encoding, fsync): (i32, String, bool) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
                current_setting('fsync')::bool",
    )
    .fetch_one(connection)
    .await?;
    if version < 140_000 {
        bail!("stocklock needs Postgres 14 or later");
    }
    if encoding != "UTF8" {
        bail!("the database's encoding is {encoding}: create it with ENCODING 'UTF8'");
    }
    if !fsync {
        tracing::warn!("Postgres runs with fsync = off: a power cut can lose confirmed orders");
    }
    Ok(())
}
