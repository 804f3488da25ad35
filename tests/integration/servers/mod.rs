//! Real servers for tests. Each helper panics if its server cannot start.

mod failover;
mod haproxy;
mod pgbouncer;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use stocklock::embedded::{Options, Postgres, Redis};
use tokio::sync::OnceCell;

pub use failover::{PostgresPair, RedisPair};
pub use haproxy::haproxy;
pub use pgbouncer::PgBouncer;
#[cfg(feature = "rabbitmq")]
pub use rabbitmq::RabbitMq;

/// Set by `scripts/test-citus`. Each Postgres is then a coordinator with two workers.
pub fn citus_folder() -> Option<PathBuf> {
    std::env::var_os("TEST_CITUS").map(PathBuf::from)
}

async fn start_postgres(options: Options) -> Postgres {
    match citus_folder() {
        Some(folder) => {
            // A control adds a trigger to the orders.
            let options = options.set("citus.enable_unsafe_triggers", "on");
            Postgres::start_citus(&folder, options, 2).await.unwrap()
        }
        None => Postgres::start(options).await.unwrap(),
    }
}

/// The Postgres that all tests share. A test that stops or reconfigures it uses [`postgres`].
pub async fn shared_postgres() -> &'static Postgres {
    static SHARED: OnceCell<Postgres> = OnceCell::const_new();
    let options = Options::temporary().set("max_connections", "600");
    SHARED.get_or_init(|| start_postgres(options)).await
}

static UNUSED_DATABASES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Lets a later test drop a database of the shared cluster: Citus runs processes for each one.
pub fn release_database(url: &str) {
    let name = url.rsplit('/').next().and_then(|end| end.split('?').next());
    let name = name.filter(|name| name.starts_with("test_") && citus_folder().is_some());
    UNUSED_DATABASES
        .lock()
        .unwrap()
        .extend(name.map(Into::into));
}

/// The URL of a new, empty database on the shared Postgres.
pub async fn database() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed));
    let postgres = shared_postgres().await;
    let unused = std::mem::take(&mut *UNUSED_DATABASES.lock().unwrap());
    for name in unused {
        // It fails if the test's end left a transaction prepared, and the database then stays.
        let _ = postgres.drop_database(&name).await;
    }
    postgres.create_database(&name).await.unwrap()
}

/// A Postgres for one test alone, which lasts until it is dropped.
pub async fn postgres() -> Postgres {
    start_postgres(Options::temporary().set("shared_buffers", "32MB")).await
}

/// A Redis for one test alone, which lasts until it is dropped.
pub async fn redis() -> Redis {
    Redis::start(Options::temporary()).await.unwrap()
}

/// The ZooKeeper that all tests share. Each test keeps to a root node of its own.
#[cfg(feature = "zookeeper")]
pub async fn shared_zookeeper() -> &'static stocklock::embedded::ZooKeeper {
    use stocklock::embedded::ZooKeeper;

    static SHARED: OnceCell<ZooKeeper> = OnceCell::const_new();
    SHARED
        .get_or_init(|| async { ZooKeeper::start(Options::temporary()).await.unwrap() })
        .await
}

/// Waits until `is_true`, and panics with `what` after a minute.
pub async fn eventually(what: &str, mut is_true: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !is_true().await {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "gave up waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
