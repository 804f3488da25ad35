//! Instances that freeze, die or stop, and writers that go round them.

use futures_util::StreamExt;
use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::{Connection, Executor};

use crate::servers::eventually;
use crate::support::{Deployment, Guards, one_instance};

/// Makes an order with the reference `slow` linger inside its transaction.
const SLOW_ORDERS: &str = "
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';
    CREATE TRIGGER linger AFTER INSERT ON receipts FOR EACH ROW WHEN (NEW.reference = 'slow') EXECUTE FUNCTION linger()";

async fn until_an_order_lingers(deployment: &Deployment) {
    let lingering = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    eventually("the order is inside its transaction", async || {
        deployment.count(lingering).await > 0
    })
    .await;
}

fn slow_order() -> serde_json::Value {
    json!({"items": [{"sku": "gig", "quantity": 1}], "reference": "slow"})
}

#[tokio::test]
async fn a_frozen_instance_holds_up_only_its_own_skus_and_corrupts_nothing() {
    let deployment = Deployment::new().await;
    let [frozen, other] = &deployment.start_two().await;
    other.create("gig", 1).await;
    other.create("shirt", 10).await;
    deployment.sql(SLOW_ORDERS).await;
    let meanwhile = async {
        until_an_order_lingers(&deployment).await;
        frozen.signal(Signal::SIGSTOP);
        let cart =
            json!({"items": [{"sku": "gig", "quantity": 1}, {"sku": "shirt", "quantity": 1}]});
        let shirt = async {
            eventually("the cart is deferred", async || {
                other.metric("queue_depth").await > 0.0
            })
            .await;
            other.buy("shirt", 1).await.expect(201);
            // Sold while the cart, which came first, still waited for the frozen SKU.
            assert_eq!(other.counters("shirt").await[3], 1);
        };
        tokio::join!(other.post("/v1/orders", cart), shirt)
            .0
            .expect(201);
        frozen.signal(Signal::SIGCONT);
    };
    let (woken, ()) = tokio::join!(
        frozen.post_keyed("/v1/orders", "k", slow_order()),
        meanwhile
    );
    assert!([409, 503].contains(&woken.status), "{}", woken.text);
    frozen
        .post_keyed("/v1/orders", "k", slow_order())
        .await
        .expect(409);
    assert_eq!(other.counters("gig").await, [1, 0, 0, 1, 0]);
    other.assert_audit_is_clean().await;
}

#[tokio::test]
async fn sigterm_finishes_accepted_requests_and_releases_locks() {
    let (deployment, instance) = one_instance().await;
    instance.create("gig", 1).await;
    deployment.sql(SLOW_ORDERS).await;
    let api = instance.clone();
    let stop = async {
        until_an_order_lingers(&deployment).await;
        instance.end(Signal::SIGTERM).await
    };
    let (order, exit) = tokio::join!(api.post("/v1/orders", slow_order()), stop);
    assert!(order.status == 201 && exit.success());
    let mut redis = stocklock::txlock::RedisHandle::open(&deployment.redis.url()).unwrap();
    let locks: Vec<String> = redis::cmd("KEYS")
        .arg("stocklock:lock:*")
        .query_async(&mut redis)
        .await
        .unwrap();
    assert_eq!(locks, [""; 0]);
}

async fn total_after_a_restock_that_ignored_the_lock(guards: Guards) -> i64 {
    let deployment = Deployment::with(guards).await;
    let api = deployment.start().await;
    api.create("gig", 10).await;
    deployment
        .sql("UPDATE stock SET total = total + 5, version = version + 1")
        .await;
    api.buy("gig", 1).await.expect(201);
    api.counters("gig").await[0]
}

#[tokio::test]
async fn a_second_writers_update_is_not_lost() {
    assert_eq!(
        total_after_a_restock_that_ignored_the_lock(Guards::On).await,
        15
    );
}

#[tokio::test]
async fn control_without_version_check_loses_the_second_writers_update() {
    assert_eq!(
        total_after_a_restock_that_ignored_the_lock(Guards::NoVersionCheck).await,
        10
    );
}

#[tokio::test]
async fn postgres_ends_a_write_whose_process_stops_reading() {
    let deployment = Deployment::new().await;
    deployment.start().await.create("gig", 1).await;
    let mut frozen = sqlx::PgConnection::connect(&deployment.database_url)
        .await
        .unwrap();
    frozen.execute(stocklock::store::BEGIN_WRITE).await.unwrap();
    frozen
        .execute("SELECT FROM stock FOR UPDATE")
        .await
        .unwrap();
    let mut unread = frozen.fetch("SELECT repeat('x', 1000), generate_series(1, 100000)");
    unread.next().await.unwrap().unwrap();
    let free = "SELECT count(*) FROM (SELECT FROM stock FOR UPDATE SKIP LOCKED) AS free";
    eventually("its row is free", async || {
        deployment.count(free).await == 1
    })
    .await;
}
