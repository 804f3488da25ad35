//! Postgres killed, failed over, pooled, restored, or cut off.

use serde_json::json;
use stocklock::embedded::find_program;

use crate::servers::{self, PgBouncer, PostgresPair, eventually};
use crate::support::{Api, Deployment, Instance, Proxy, count_status, order_of, rush};

pub async fn behind_a_proxy(deployment: &Deployment, port: u16) -> (Proxy, Instance) {
    let proxy = Proxy::start(&deployment.database_url, port).await;
    let instance = deployment.start_with(&[("DATABASE_URL", &proxy.url)]).await;
    instance.create("gig", 1000).await;
    (proxy, instance)
}

async fn buy_fifty(api: &Api) -> Vec<String> {
    let orders = rush(50, async |n| {
        api.post_keyed("/v1/orders", &n.to_string(), order_of("gig", 1))
            .await
    })
    .await;
    orders
        .into_iter()
        .map(|order| order.expect(201).text)
        .collect()
}

/// The fifty orders are still there under their keys, and one more can be placed.
async fn assert_resumes_with(api: &Api, orders: Vec<String>) {
    api.buy_insistently("gig", "after").await.expect(201);
    assert_eq!(buy_fifty(api).await, orders);
    eventually("reads work again", async || {
        api.get("/v1/audit").await["ok"] == true
    })
    .await;
    eventually("it is ready", async || {
        api.get("/readyz").await.status == 200
    })
    .await;
    eventually("the count is right", async || {
        api.get("/v1/stock/gig").await["sold"] == 51
    })
    .await;
}

#[tokio::test]
async fn every_answer_survives_a_kill_of_postgres() {
    let mut postgres = servers::postgres().await;
    let deployment = Deployment::on(postgres.create_database("shop").await.unwrap()).await;
    let api = deployment.start().await;
    api.create("gig", 1000).await;
    let orders = buy_fifty(&api).await;
    postgres.kill().await.unwrap();
    let (order, ready, alive) =
        tokio::join!(api.buy("gig", 1), api.get("/readyz"), api.get("/healthz"));
    assert_eq!(
        order.expect_problem(503, "unavailable").headers["retry-after"],
        "1"
    );
    assert_eq!((ready.status, alive.status), (503, 200));
    postgres.restart().await.unwrap();
    assert_resumes_with(&api, orders).await;
}

#[tokio::test]
async fn nothing_is_lost_when_a_synchronous_standby_takes_over() {
    let mut pair = PostgresPair::start().await;
    let deployment = Deployment::on(pair.primary.create_database("shop").await.unwrap()).await;
    let (address, api) = behind_a_proxy(&deployment, pair.primary.port()).await;
    let orders = buy_fifty(&api).await;
    pair.primary.kill().await.unwrap();
    address.redirect(pair.standby.port());
    api.buy("gig", 1).await.expect_problem(503, "unavailable");
    pair.promote().await;
    assert_resumes_with(&api, orders).await;
}

#[tokio::test]
async fn a_lost_commit_reply_is_an_unknown_outcome_that_the_key_resolves() {
    let deployment = Deployment::new().await;
    let (proxy, api) = behind_a_proxy(&deployment, servers::shared_postgres().await.port()).await;
    proxy.lose_next_commit_reply();
    api.post_keyed("/v1/orders", "k", order_of("gig", 1000))
        .await
        .expect_problem(503, "outcome_unknown");
    assert!(
        api.post_keyed("/v1/orders", "k", order_of("gig", 1000))
            .await
            .expect(201)
            .is_replay()
    );
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn black_holed_connections_are_given_up_and_replaced() {
    let deployment = Deployment::new().await;
    let (proxy, api) = behind_a_proxy(&deployment, servers::shared_postgres().await.port()).await;
    let orders = buy_fifty(&api).await;
    proxy.black_hole();
    assert_resumes_with(&api, orders).await;
}

#[tokio::test]
async fn two_instances_sell_out_through_pgbouncer_in_transaction_mode() {
    let pgbouncer = PgBouncer::start(servers::shared_postgres().await).await;
    let deployment = Deployment::new().await;
    let pooled = pgbouncer.pooled(&deployment.database_url);
    let settings = [("DATABASE_URL", &*pooled)];
    let instances: [Instance; 2] = tokio::join!(
        deployment.start_with(&settings),
        deployment.start_with(&settings)
    )
    .into();
    instances[0].create("gig", 100).await;
    let replies = rush(300, |n| instances[n % 2].buy("gig", 1)).await;
    assert_eq!(
        (count_status(&replies, 201), count_status(&replies, 409)),
        (100, 200)
    );
    assert_eq!(
        instances[1]
            .all("/v1/events?type=order.confirmed")
            .await
            .len(),
        100
    );
    instances[1].assert_audit_is_clean().await;
}

#[tokio::test]
async fn the_postgres_lock_works_through_a_default_pgbouncer() {
    let pgbouncer = PgBouncer::start(servers::shared_postgres().await).await;
    let deployment = Deployment::new().await;
    let pooled = pgbouncer.pooled(&deployment.database_url);
    let settings = [
        ("DATABASE_URL", &*pooled),
        ("STOCKLOCK_LOCK_BACKEND", "postgres"),
    ];
    let api = deployment.start_with(&settings).await;
    eventually("the lock is healthy", async || {
        api.get("/readyz").await["lock"]["healthy"] == true
    })
    .await;
    api.create("gig", 1000).await;
    buy_fifty(&api).await;
    assert!(api.metric("lock_acquisitions_total").await > 0.0);
}

#[tokio::test]
async fn commits_are_synchronous_whatever_the_database_says() {
    let deployment = Deployment::new().await;
    deployment.sql("DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database());
        EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database());
    END $$").await;
    let api = deployment.start().await;
    deployment
        .sql("ALTER TABLE stock ADD CHECK (current_setting('synchronous_commit') = 'on')")
        .await;
    api.create("gig", 1).await;
    api.buy("gig", 1).await.expect(201);
}

#[tokio::test]
async fn distribute_without_citus_says_why_and_changes_nothing() {
    let deployment = Deployment::new().await;
    let message = deployment.refusal(&["distribute"], &[]).await;
    assert!(
        message.contains("does not have the Citus extension"),
        "{message}"
    );
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(deployment.count(tables).await, 0);
}

#[tokio::test]
async fn a_dump_restores_with_its_orders_keys_and_events() {
    let original = Deployment::new().await;
    let api = original.start().await;
    api.create("gig", 1000).await;
    let orders = buy_fifty(&api).await;
    let events = api.all("/v1/events?").await;

    let (restored, dump) = (
        Deployment::new().await,
        tempfile::NamedTempFile::new().unwrap(),
    );
    let dump = dump.path().to_str().unwrap();
    for (program, arguments) in [
        (
            "pg_dump",
            ["--format=custom", "--file", dump, &original.database_url],
        ),
        (
            "pg_restore",
            ["--exit-on-error", "--dbname", &restored.database_url, dump],
        ),
    ] {
        let status = tokio::process::Command::new(find_program(&[program]).unwrap())
            .args(arguments)
            .status();
        assert!(status.await.unwrap().success());
    }
    let api = restored.start().await;
    assert_eq!(json!(api.all("/v1/events?").await), json!(events));
    assert_resumes_with(&api, orders).await;
}

#[tokio::test]
async fn failing_reads_do_not_fill_the_log() {
    let deployment = Deployment::new().await;
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut serve = deployment.command(&["serve"]);
    serve.env("STOCKLOCK_LOG", "warn");
    serve.stderr(log.reopen().unwrap());
    let api = Instance::start(serve).await;
    deployment.sql("ALTER TABLE stock RENAME TO gone").await;

    let since = std::time::Instant::now();
    let replies = rush(300, |_| api.get("/v1/stock?search=gig")).await;

    assert_eq!(count_status(&replies, 503), 300);
    let log = std::fs::read_to_string(log).unwrap();
    let lines = log.matches("a database call failed").count() as u64;
    assert!(
        (1..=since.elapsed().as_secs() + 1).contains(&lines),
        "{log}"
    );
}

#[tokio::test]
async fn an_unknown_url_parameter_is_logged_without_its_value() {
    let deployment = Deployment::new().await;
    let mut url = reqwest::Url::parse(&deployment.database_url).unwrap();
    url.query_pairs_mut()
        .append_pair("sslpassword", "hunter2")
        .append_pair("sslmode", "prefer");
    let mut audit = deployment.command(&["audit"]);
    audit
        .env("DATABASE_URL", url.as_str())
        .env("STOCKLOCK_LOG", "trace");
    let log = String::from_utf8(audit.output().await.unwrap().stderr).unwrap();
    assert!(log.contains("name=sslpassword"), "{log}");
    assert!(
        !log.contains("hunter2") && !log.contains("name=sslmode"),
        "{log}"
    );
}

#[tokio::test]
async fn a_start_on_a_busy_port_does_not_migrate() {
    let deployment = Deployment::undistributed(servers::database().await).await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let said = deployment
        .refusal(&["serve", "--listen", &address], &[])
        .await;
    assert!(said.contains("cannot listen"), "{said}");
    let tables = "SELECT count(*) FROM pg_tables WHERE tablename = 'stock'";
    assert_eq!(deployment.count(tables).await, 0);
}
