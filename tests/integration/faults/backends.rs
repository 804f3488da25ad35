//! An instance keeps to its number of Postgres backends when its queries time out.

use std::time::Duration;

use futures_util::future::join_all;
use sqlx::Executor;
use stocklock::store::{Database, Pool};
use tokio::time::{sleep, timeout};

use super::postgres::behind_a_proxy;
use crate::servers::{self, PgBouncer, PostgresPair, eventually};
use crate::support::{Api, BackendWatch, Deployment, Proxy, one_instance};

const AWAITING_STANDBY: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Keeps every pool busy for three timeouts.
async fn keep_busy(api: &Api) {
    let client = async |n: usize| {
        let paths = ["/v1/stock", "/v1/stock/gig", "/v1/status"];
        loop {
            match paths.get(n % 4) {
                Some(path) => api.get(path).await,
                None => api.buy("gig", 1).await,
            };
            sleep(Duration::from_millis(200)).await;
        }
    };
    let _ = timeout(Duration::from_secs(16), join_all((0..48).map(client))).await;
}

#[tokio::test]
async fn a_locked_table_adds_no_backends() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 1000).await;
    let backends = BackendWatch::start(&deployment);
    let mut blocker = deployment.db.begin().await.unwrap();
    blocker.execute("LOCK TABLE stock").await.unwrap();
    keep_busy(&api).await;
    blocker.rollback().await.unwrap();
    backends.assert_within_limits();
    api.buy_insistently("gig", "after").await.expect(201);
}

#[tokio::test]
async fn an_absent_standby_fails_readiness_and_adds_no_backends() {
    let mut pair = PostgresPair::start().await;
    let deployment = Deployment::on(pair.primary.create_database("shop").await.unwrap()).await;
    let (_proxy, api) = behind_a_proxy(&deployment, pair.primary.port()).await;
    let backends = BackendWatch::start(&deployment);
    pair.standby.stop().await.unwrap();
    keep_busy(&api).await;
    assert!(
        api.get("/readyz")
            .await
            .expect(503)
            .text
            .contains("standby")
    );
    assert_eq!(deployment.count("SELECT count(*) FROM orders").await, 0);
    backends.assert_within_limits();
    pair.standby.restart().await.unwrap();
    api.buy_insistently("gig", "after").await.expect(201);
    eventually("it is ready", async || {
        api.get("/readyz").await.status == 200
    })
    .await;
}

/// Sends `sql` on up to `count` connections at once, and closes each as a timeout would.
async fn abandon(pool: &Pool, count: usize, sql: &'static str) {
    let connections = join_all((0..count).map(|_| pool.0.acquire())).await;
    let connections = connections.into_iter().flatten();
    join_all(connections.map(async |connection| {
        let mut connection = connection.detach();
        let _ = timeout(Duration::from_millis(1200), connection.execute(sql)).await;
    }))
    .await;
}

#[tokio::test]
async fn commits_that_wait_for_the_standby_keep_their_places_and_are_never_cancelled() {
    let mut pair = PostgresPair::start().await;
    let deployment = Deployment::on(pair.primary.create_database("shop").await.unwrap()).await;
    let database = Database::open(&deployment.database_url, 2).await.unwrap();
    deployment.sql("CREATE TABLE scratch ()").await;
    pair.standby.stop().await.unwrap();
    for _ in 0..2 {
        abandon(&database.writes, 10, "INSERT INTO scratch DEFAULT VALUES").await;
        assert_eq!(deployment.count(AWAITING_STANDBY).await, 10);
    }
    assert_eq!(deployment.count("SELECT count(*) FROM scratch").await, 0);
    pair.standby.restart().await.unwrap();
    eventually("there is room again", async || {
        database.writes.0.acquire().await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn black_holed_backends_are_ended_to_make_room() {
    let deployment = Deployment::new().await;
    let port = servers::shared_postgres().await.port();
    let proxy = Proxy::start(&deployment.database_url, port).await;
    let database = Database::open(&proxy.url, 2).await.unwrap();
    let of_the_pool = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name LIKE '% writes'";
    for _ in 0..3 {
        let mut connections = Vec::new();
        for _ in 0..10 {
            connections.push(database.writes.0.acquire().await.unwrap());
        }
        eventually("only these are left", async || {
            deployment.count(of_the_pool).await == 10
        })
        .await;
        proxy.black_hole();
        sleep(Duration::from_millis(100)).await;
        connections
            .into_iter()
            .for_each(|connection| drop(connection.detach()));
    }
}

#[tokio::test]
async fn backends_that_wait_for_a_lock_behind_pgbouncer_are_ended_to_make_room() {
    let deployment = Deployment::new().await;
    let pgbouncer = PgBouncer::start(servers::shared_postgres().await).await;
    let pooled = pgbouncer.pooled(&deployment.database_url);
    let database = Database::open(&pooled, 2).await.unwrap();
    let mut blocker = deployment.db.begin().await.unwrap();
    blocker.execute("LOCK TABLE stock").await.unwrap();
    let waiting = "SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND wait_event_type = 'Lock'";
    for _ in 0..3 {
        abandon(&database.reads, 1, "SELECT FROM stock").await;
    }
    assert!((1..=2).contains(&deployment.count(waiting).await));
    database.reads.0.acquire().await.unwrap();
}
