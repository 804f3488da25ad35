//! Real servers for tests. Each helper panics if its server cannot start.

mod failover;
mod haproxy;
mod pgbouncer;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use stocklock::embedded::{Options, Postgres, Redis};
use tokio::sync::OnceCell;

pub use failover::{PostgresPair, RedisPair};
pub use haproxy::haproxy;
pub use pgbouncer::PgBouncer;
#[cfg(feature = "rabbitmq")]
pub use rabbitmq::RabbitMq;

/// The Postgres that all tests share. A test that stops or reconfigures it uses [`postgres`].
pub async fn shared_postgres() -> &'static Postgres {
    static SHARED: OnceCell<Postgres> = OnceCell::const_new();
    let options = Options::temporary().set("max_connections", "600");
    SHARED
        .get_or_init(|| async { Postgres::start(options).await.unwrap() })
        .await
}

/// The URL of a new, empty database on the shared Postgres.
pub async fn database() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let name = format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed));
    shared_postgres()
        .await
        .create_database(&name)
        .await
        .unwrap()
}

/// A Postgres for one test alone, which lasts until it is dropped.
pub async fn postgres() -> Postgres {
    Postgres::start(Options::temporary().set("shared_buffers", "32MB"))
        .await
        .unwrap()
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
