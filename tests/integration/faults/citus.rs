//! Orders and the ledger on Citus workers. `scripts/test-citus` runs these tests.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};
use stocklock::embedded::Postgres;

use crate::servers::{self, eventually};
use crate::support::{Api, Deployment, Reply, order_of, rush};

const SKUS: [&str; 4] = ["gig", "mug", "cap", "pen"];

async fn cluster() -> Postgres {
    servers::citus_folder().expect("run this test with scripts/test-citus");
    servers::postgres().await
}

async fn deploy(cluster: &Postgres) -> Deployment {
    Deployment::on(cluster.create_database("shop").await.unwrap()).await
}

async fn connect(node: &Postgres) -> PgConnection {
    let url = node.database_url("shop");
    PgConnection::connect(&url).await.unwrap()
}

/// Buyers who resend after a 503, and remember each order that was acknowledged.
struct Sale<'a> {
    apis: &'a [&'a Api],
    /// Each order's number and answer.
    orders: RefCell<Vec<(usize, Reply)>>,
    unavailable: Cell<usize>,
}

impl<'a> Sale<'a> {
    async fn open(apis: &'a [&'a Api]) -> Self {
        for sku in SKUS {
            apis[0].create(sku, 1_000_000).await;
        }
        Self {
            apis,
            orders: RefCell::default(),
            unavailable: Cell::new(0),
        }
    }

    async fn order(&self, n: usize) -> Reply {
        let (api, body) = (self.apis[n % self.apis.len()], order_of(SKUS[n / 2 % 4], 1));
        api.post_keyed("/v1/orders", &n.to_string(), body).await
    }

    async fn during(&self, work: impl Future<Output = ()>) {
        let (next, is_over) = (Cell::new(self.orders.borrow().len()), Cell::new(false));
        let buyer = async |_| {
            while !is_over.get() {
                let n = next.replace(next.get() + 1);
                eventually("the order is answered", async || {
                    let reply = self.order(n).await;
                    if reply.status == 503 {
                        self.unavailable.update(|count| count + 1);
                        return false;
                    }
                    self.orders.borrow_mut().push((n, reply.expect(201)));
                    true
                })
                .await;
            }
        };
        let work = async {
            self.sells_more().await;
            work.await;
            self.sells_more().await;
            is_over.set(true);
        };
        tokio::join!(join_all((0..16).map(buyer)), work);
    }

    async fn sells_more(&self) {
        let enough = self.orders.borrow().len() + 50;
        eventually("it sells", async || self.orders.borrow().len() > enough).await;
    }

    /// The acknowledged orders, and no others, are in the list, the report and under their keys.
    async fn assert_nothing_is_lost(self) {
        let (api, orders) = (self.apis[0], self.orders.take());
        eventually("reads work", async || {
            api.get("/readyz").await.status == 200
        })
        .await;
        let mut listed = api.all("/v1/orders?limit=1000").await;
        let mut answered = Vec::from_iter(orders.iter().map(|(_, reply)| reply.json.clone()));
        listed.sort_by_key(|order| order["id"].to_string());
        answered.sort_by_key(|order| order["id"].to_string());
        assert!(listed == answered, "{} {}", listed.len(), answered.len());
        let replays = rush(orders.len(), |i| self.order(orders[i].0)).await;
        for ((_, first), replay) in orders.iter().zip(replays) {
            assert_eq!((replay.is_replay(), &replay.text), (true, &first.text));
        }
        let report = api.get("/v1/reports/sales").await.expect(200);
        let rows = report["data"].as_array().unwrap().iter();
        let sold: u64 = rows.map(|row| row["sold"].as_u64().unwrap()).sum();
        assert_eq!(sold, orders.len() as u64);
        api.assert_audit_is_clean().await;
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_full_database_is_distributed_during_a_sale() {
    let cluster = cluster().await;
    let url = cluster.create_database("shop").await.unwrap();
    let deployment = Deployment::undistributed(url).await;
    let apis = [&*deployment.start().await];
    let sale = Sale::open(&apis).await;
    sale.during(async {
        assert_eq!(
            deployment.distribute().await,
            "receipts is now in 8 shards on 2 workers\nledger is now in 8 shards on 2 workers\n"
        );
    })
    .await;
    let again = deployment.distribute().await;
    assert_eq!(again.matches("already").count(), 2, "{again}");
    let left_behind = "SELECT pg_relation_size('receipts') + pg_relation_size('ledger')";
    assert_eq!(deployment.count(left_behind).await, 0);
    sale.assert_nothing_is_lost().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn distribute_names_what_a_cluster_lacks() {
    let cluster = cluster().await;
    let url = cluster.create_database("shop").await.unwrap();
    let deployment = Deployment::undistributed(url).await;
    let assert_refuses = async |url: &str, cause: &str| {
        let settings = [("DATABASE_URL", url)];
        let message = deployment.refusal(&["distribute"], &settings).await;
        assert!(message.contains(cause), "{message}");
    };
    assert_refuses(&cluster.url(), "CREATE EXTENSION citus").await;
    let worker = cluster.workers()[0].database_url("shop");
    assert_refuses(&worker, "leads to a Citus worker").await;
    deployment.sql("CREATE ROLE shop LOGIN PASSWORD 'a'").await;
    let as_owner = format!("postgres://shop:a@127.0.0.1:{}/shop", cluster.port());
    assert_refuses(&as_owner, "GRANT EXECUTE").await;
    let remove = "SELECT citus_remove_node(nodename, nodeport) FROM pg_dist_node WHERE groupid > 0";
    deployment.sql(remove).await;
    assert_refuses(&deployment.database_url, "has no workers").await;
    let tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'";
    assert_eq!(deployment.count(tables).await, 0);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_role_that_is_no_superuser_distributes_and_sells_in_its_own_schema() {
    let cluster = cluster().await;
    let url = cluster.create_database("shop").await.unwrap();
    let deployment = Deployment::undistributed(url).await;
    deployment.sql("CREATE ROLE shop LOGIN PASSWORD 'a'").await;
    for grant in [
        "GRANT CREATE ON DATABASE shop TO shop",
        "GRANT EXECUTE ON FUNCTION recover_prepared_transactions TO shop",
        "INSERT INTO pg_dist_authinfo VALUES (0, 'shop', 'password=a')",
    ] {
        deployment.sql(grant).await;
    }
    let url = format!("postgres://shop:a@127.0.0.1:{}/shop", cluster.port());
    let settings = [("DATABASE_URL", &*url), ("STOCKLOCK_SCHEMA", "tickets")];
    let mut distribute = deployment.command(&["distribute"]);
    let output = distribute.envs(settings).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let apis = [&*deployment.start_with(&settings).await];
    let sale = Sale::open(&apis).await;
    sale.during(async {}).await;
    sale.assert_nothing_is_lost().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_killed_worker_loses_nothing_and_sales_resume() {
    let mut cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    let [one, other] = deployment.start_two().await;
    let apis = [&*one, &*other];
    let sale = Sale::open(&apis).await;
    sale.during(async {
        for round in 0..4 {
            let (worker, before) = (
                &mut cluster.workers_mut()[round % 2],
                sale.unavailable.get(),
            );
            worker.kill().await.unwrap();
            eventually("orders get 503", async || sale.unavailable.get() > before).await;
            let ready = one.get("/readyz").await.expect_problem(503, "unavailable");
            assert!(ready.text.contains("Citus worker"), "{}", ready.text);
            worker.restart().await.unwrap();
            sale.sells_more().await;
        }
    })
    .await;
    sale.assert_nothing_is_lost().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_worker_is_added_and_filled_during_a_sale_and_audits() {
    let mut cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    let [one, other] = deployment.start_two().await;
    let apis = [&*one, &*other];
    let sale = Sale::open(&apis).await;
    let is_balanced = Cell::new(false);
    let grow = async {
        cluster.start_worker().await.unwrap();
        cluster.add_workers("shop").await.unwrap();
        let rebalance = "SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')";
        deployment.sql(rebalance).await;
        is_balanced.set(true);
    };
    let audits = async {
        while !is_balanced.get() {
            let audit = one.get("/v1/audit").await;
            assert!(audit.status == 503 || audit["ok"] == true, "{}", audit.text);
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    };
    sale.during(async { tokio::join!(grow, audits).0 }).await;
    let tables = deployment.distribute().await;
    assert_eq!(tables.matches("on 3 workers").count(), 2, "{tables}");
    sale.assert_nothing_is_lost().await;
}

/// The reports of audits that ran during a sale.
async fn audits_during_a_sale(change: &str) -> Vec<Value> {
    let cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    deployment.sql(change).await;
    let [one, other] = deployment.start_two().await;
    let apis = [&*one, &*other];
    let (sale, mut reports) = (Sale::open(&apis).await, Vec::new());
    sale.during(async {
        for _ in 0..10 {
            reports.push(one.get("/v1/audit").await.expect(200).json);
        }
    })
    .await;
    assert_eq!(sale.unavailable.get(), 0);
    reports
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn an_audit_during_a_sale_raises_no_false_alarm_and_fails_no_order() {
    for report in audits_during_a_sale("SELECT").await {
        assert_eq!(report, json!({"ok": true, "problems": []}));
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn control_an_audit_without_the_pause_raises_false_alarms() {
    let no_shards =
        "CREATE OR REPLACE FUNCTION shard_placements() RETURNS text LANGUAGE sql AS 'SELECT NULL'";
    let reports = audits_during_a_sale(no_shards).await;
    assert!(reports.iter().any(|report| report["ok"] == false));
}

/// Makes one of the functions of the schema do nothing.
async fn turn_off(deployment: &Deployment, function: &str) {
    let empty = format!("CREATE OR REPLACE FUNCTION {function}() RETURNS void LANGUAGE sql AS ''");
    deployment.sql(&empty).await;
}

/// Sends a request whose commit reaches the coordinator, but stays prepared on the workers.
async fn half_commit(
    cluster: &Postgres,
    deployment: &Deployment,
    request: impl Future<Output = Reply>,
) -> Reply {
    // The coordinator waits for a standby between the two phases.
    let wait_for_standby = async |name: &str| {
        let set = format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'");
        deployment.sql(&set).await;
        deployment.sql("SELECT pg_reload_conf()").await;
    };
    let waiting = async |application: &str| {
        let query = format!(
            "SELECT count(*) FROM pg_stat_activity
             WHERE wait_event = 'SyncRep' AND application_name LIKE '{application}'"
        );
        deployment.count(&query).await > 0
    };
    wait_for_standby("absent").await;
    let mut probe = connect(cluster).await;
    let commits = async {
        loop {
            let write = "SELECT pg_logical_emit_message(true, '', '')";
            probe.execute(write).await.unwrap();
        }
    };
    tokio::select! {
        () = commits => {}
        () = eventually("commits wait", async || waiting("").await) => {}
    }
    let cut_off = async {
        eventually("the write commits", async || waiting("% writes").await).await;
        for worker in cluster.workers() {
            let end = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                       WHERE query LIKE 'PREPARE TRANSACTION%'";
            connect(worker).await.execute(end).await.unwrap();
        }
        wait_for_standby("").await;
    };
    tokio::join!(request, cut_off).0
}

fn two_tickets() -> Value {
    json!({"customer": "ann", "items": [{"sku": "gig", "quantity": 2}]})
}

/// An order that the workers do not show yet, and the answers to all that depends on it.
async fn after_a_late_order(
    cluster: &Postgres,
    deployment: &Deployment,
    api: &Api,
) -> (Reply, Vec<Reply>) {
    turn_off(deployment, "recover_workers").await;
    api.create("gig", 100).await;
    let order = api.post_keyed("/v1/orders", "late", two_tickets());
    let order = half_commit(cluster, deployment, order).await.expect(201);
    let limit = api.patch("/v1/stock/gig", json!({"max_per_customer": 2}));
    limit.await.expect(200);
    let mut replies = vec![api.post("/v1/orders", two_tickets()).await];
    for path in [
        &order.order_path(""),
        "/v1/audit",
        "/v1/orders",
        "/v1/orders?sku=gig",
        "/v1/stock/gig/movements",
        "/v1/reports/sales",
        "/readyz",
    ] {
        replies.push(api.get(path).await);
    }
    let count = json!({"counted": 90, "counted_at": Utc::now()});
    replies.push(api.post("/v1/stock/gig/adjustments", count).await);
    replies.push(api.post(&order.order_path("/ship"), json!({})).await);
    (order, replies)
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn nothing_is_answered_from_a_worker_that_lacks_a_commit() {
    let cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    let api = deployment.start().await;
    let recovery: String =
        sqlx::query_scalar("SELECT pg_get_functiondef('recover_workers'::regproc)")
            .fetch_one(&deployment.db)
            .await
            .unwrap();
    // So that only stocklock recovers.
    let never = "ALTER SYSTEM SET citus.recover_2pc_interval = -1";
    deployment.sql(never).await;
    let (order, replies) = after_a_late_order(&cluster, &deployment, &api).await;
    for reply in replies {
        reply.expect_problem(503, "unavailable");
    }

    let replay = api.post_keyed("/v1/orders", "late", two_tickets());
    let (replay, ()) = tokio::join!(replay, deployment.sql(&recovery));
    assert_eq!((replay.is_replay(), &replay.text), (true, &order.text));
    assert_eq!(api.get(&order.order_path("")).await.json, order.json);
    let more = api.post("/v1/orders", two_tickets()).await;
    more.expect_problem(409, "limit_exceeded");
    assert_eq!(api.get("/v1/reports/sales").await["data"][0]["sold"], 2);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn control_without_the_wait_a_late_order_is_missed() {
    let cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    turn_off(&deployment, "wait_for_workers").await;
    let api = deployment.start().await;
    let (_, replies) = after_a_late_order(&cluster, &deployment, &api).await;
    let [over_the_limit, read, audit, ..] = &replies[..] else {
        unreachable!()
    };
    assert_eq!((over_the_limit.status, read.status), (201, 404));
    assert_eq!(audit["ok"], false);
}

/// Citus would commit a change to a single shard in one phase, before the coordinator's event.
#[tokio::test]
#[ignore = "needs Citus"]
async fn a_change_to_one_order_alone_commits_in_two_phases() {
    let cluster = cluster().await;
    let deployment = deploy(&cluster).await;
    turn_off(&deployment, "recover_workers").await;
    let api = deployment.start().await;
    api.create("gig", 100).await;
    let order = api.buy("gig", 1).await.expect(201);
    let (path, payment) = (
        order.order_path("/confirm"),
        json!({"payment_reference": "p"}),
    );
    let without_key = api.request(reqwest::Method::POST, &path).json(&payment);
    let paid = half_commit(&cluster, &deployment, Reply::to(without_key)).await;
    paid.expect(200);
    let recovered = "SELECT recover_prepared_transactions()::bigint";
    assert_eq!(deployment.count(recovered).await, 1);
    api.assert_audit_is_clean().await;
}
