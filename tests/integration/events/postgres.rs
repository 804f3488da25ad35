//! What the event tables need of Postgres's clock, settings and failover.

use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};
use stocklock::embedded::Options;

use super::support::*;
use crate::servers::{self, eventually};
use crate::support::{Deployment, Proxy, one_instance};

#[tokio::test]
async fn a_sink_is_taken_over_when_the_clock_steps_back_as_its_relay_dies() {
    let (deployment, first) = one_instance().await;
    first.create("before", 1).await;
    caught_up(&first, "redis").await;
    first.end(Signal::SIGKILL).await;
    // The lease as it looks once the clock shows an hour less.
    deployment
        .sql("UPDATE sinks SET lease_until = lease_until + interval '1 hour'")
        .await;

    let onlooker = deployment
        .start_with(&[("STOCKLOCK_EVENT_STREAM", "")])
        .await;
    assert_eq!(sink(&onlooker, "redis").await["state"], "unattended");
    let second = deployment.start().await;
    second.create("after", 1).await;
    until_stream_is_the_feed(&deployment, &second).await;
}

#[tokio::test]
async fn commits_raise_synchronous_commit_and_never_lower_it() {
    for (configured, expected) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let deployment = Deployment::new().await;
        let name = "SELECT current_database()::text";
        let name: String = sqlx::query_scalar(name)
            .fetch_one(&deployment.db)
            .await
            .unwrap();
        deployment
            .sql(&format!(
                "ALTER DATABASE {name} SET synchronous_commit = {configured}"
            ))
            .await;
        let api = deployment.start().await;
        let spy = "CREATE TABLE seen (source text, setting text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
                INSERT INTO seen VALUES (TG_TABLE_NAME, current_setting('synchronous_commit'));
                RETURN NULL; END$$;
            CREATE CONSTRAINT TRIGGER note AFTER UPDATE OF head ON feed
                INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
            CREATE CONSTRAINT TRIGGER note AFTER UPDATE OF epoch ON sinks
                INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()";
        deployment.sql(spy).await;
        api.create("gig", 1).await;
        api.post("/v1/sinks/redis/replay", json!({}))
            .await
            .expect(204);

        let seen = sqlx::query_as("SELECT DISTINCT source, setting FROM seen ORDER BY source");
        let seen: Vec<(String, String)> = seen.fetch_all(&deployment.db).await.unwrap();
        assert_eq!(
            seen,
            ["feed", "sinks"].map(|table| (table.into(), expected.into()))
        );
    }
}

#[tokio::test]
async fn a_sink_gets_the_events_that_take_the_positions_of_lost_ones() {
    let mut primary = servers::postgres().await;
    let deployment = Deployment::on(primary.create_database("shop").await.unwrap()).await;
    let address = Proxy::start(&deployment.database_url, primary.port()).await;
    let api = deployment
        .start_with(&[("DATABASE_URL", &address.url)])
        .await;
    api.create("gig", 1000).await;
    caught_up(&api, "redis").await;
    let mut standby = primary.start_standby(Options::temporary()).await.unwrap();
    standby.stop().await.unwrap();
    buy_many(&api, "gig", 20).await;
    until_stream_is_the_feed(&deployment, &api).await;

    primary.kill().await.unwrap();
    standby.restart().await.unwrap();
    let mut db = PgConnection::connect(&standby.url()).await.unwrap();
    db.execute("SELECT pg_promote()").await.unwrap();
    address.redirect(standby.port());
    api.buy_insistently("gig", "first").await.expect(201);
    eventually("reads work again", async || {
        api.get("/v1/events").await.status == 200
    })
    .await;
    // More than were lost, so the feed passes the position that the sink had.
    buy_many(&api, "gig", 40).await;

    let events = feed(&api).await;
    assert_eq!(events.len(), 42);
    eventually("the stream has them all", async || {
        let stream = entries(&deployment, STREAM).await;
        events.iter().all(|event| stream.contains(event))
    })
    .await;
}
