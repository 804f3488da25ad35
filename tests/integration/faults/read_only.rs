//! A Postgres that answers, but takes no writes.

use std::time::Duration;

use super::postgres::behind_a_proxy;
use crate::servers::{PostgresPair, eventually};
use crate::support::{Api, Deployment, one_instance, rush};

/// A full disk as Postgres reports it: no table can grow, and none can be made.
const FILL_THE_DISK: &str = "
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
    CREATE TRIGGER no_room BEFORE INSERT ON receipts EXECUTE FUNCTION no_room();
    CREATE FUNCTION no_file() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
    CREATE EVENT TRIGGER no_file ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION no_file()";

async fn assert_reports(api: &Api, fault: &str) {
    eventually("readiness names the fault", async || {
        api.get("/readyz").await.text.contains(fault)
    })
    .await;
    assert_eq!(api.metric("postgres_up").await, 0.0);
    eventually("the status names it", async || {
        let status = api.get("/v1/status").await;
        status["write_fault"]
            .as_str()
            .is_some_and(|text| text.contains(fault))
    })
    .await;
}

/// Fills every pool with connections that cannot write.
async fn assert_only_reads(api: &Api) {
    assert_reports(api, "read-only").await;
    let (orders, _) = tokio::join!(
        rush(20, |_| api.buy("gig", 1)),
        rush(50, |_| api.get("/v1/stock"))
    );
    assert!(orders.iter().all(|order| order.status == 503));
    api.get("/v1/stock/gig").await.expect(200);
}

/// Soon after the spell, everything works at the first try.
async fn assert_recovers(api: &Api) {
    tokio::time::sleep(Duration::from_millis(1500)).await;
    api.get("/readyz").await.expect(200);
    for order in rush(20, |_| api.buy("gig", 1)).await {
        order.expect(201);
    }
    for list in rush(50, |_| api.get("/v1/stock")).await {
        assert_eq!(list["data"][0]["sold"], 20);
    }
    assert_eq!(api.counters("gig").await[3], 20);
    assert_eq!(api.all("/v1/events?type=order.confirmed").await.len(), 20);
}

#[tokio::test]
async fn sales_resume_after_a_read_only_spell() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 1000).await;
    deployment.set_read_only(true).await;
    assert_only_reads(&api).await;
    deployment.set_read_only(false).await;
    assert_recovers(&api).await;
}

#[tokio::test]
async fn sales_resume_after_the_address_led_to_a_standby() {
    let pair = PostgresPair::start().await;
    let deployment = Deployment::on(pair.primary.create_database("shop").await.unwrap()).await;
    let (address, api) = behind_a_proxy(&deployment, pair.primary.port()).await;
    let standby = Deployment::on(pair.standby.database_url("shop")).await;
    eventually("the standby has the SKU", async || {
        let skus = sqlx::query("SELECT FROM stock").fetch_one(&standby.db);
        skus.await.is_ok()
    })
    .await;
    // From now on, a read that stays on the standby is stale.
    standby.sql("SELECT pg_wal_replay_pause()").await;
    address.redirect(pair.standby.port());
    deployment.disconnect_instances().await;
    assert_only_reads(&api).await;
    address.redirect(pair.primary.port());
    assert_recovers(&api).await;
}

#[tokio::test]
async fn readiness_follows_a_full_disk_without_any_order() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 1000).await;
    assert_eq!(api.metric("postgres_up").await, 1.0);
    deployment.sql(FILL_THE_DISK).await;
    assert_reports(&api, "disk").await;
    api.buy("gig", 1).await.expect_problem(503, "unavailable");
    deployment
        .sql("DROP FUNCTION no_room, no_file CASCADE")
        .await;
    eventually("it is ready", async || {
        api.get("/readyz").await.status == 200
    })
    .await;
    api.buy("gig", 1).await.expect(201);
    let left = "SELECT count(*) FROM pg_class WHERE relname LIKE 'disk_probe%'";
    assert_eq!(deployment.count(left).await, 0);
}
