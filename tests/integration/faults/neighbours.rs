//! A busy SKU or a damaged row affects only the requests that need it.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Postgres, Transaction};

use crate::servers::eventually;
use crate::support::{Api, Deployment, Reply, count_status, one_instance, rush};

async fn lock_row(deployment: &Deployment, sku: &str) -> Transaction<'static, Postgres> {
    let mut holder = deployment.db.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM stock WHERE sku = $1 FOR UPDATE").bind(sku);
    lock.execute(&mut *holder).await.unwrap();
    holder
}

fn batch(carts: &[&[&str]]) -> Value {
    let order = |(key, skus): (usize, &&[&str])| {
        let items: Vec<Value> = skus
            .iter()
            .map(|sku| json!({"sku": sku, "quantity": 1}))
            .collect();
        json!({"idempotency_key": key.to_string(), "items": items})
    };
    json!({"orders": carts.iter().enumerate().map(order).collect::<Vec<_>>()})
}

fn statuses(results: &Value) -> Vec<&Value> {
    results
        .as_array()
        .unwrap()
        .iter()
        .map(|result| &result["status"])
        .collect()
}

#[tokio::test]
async fn a_batch_keeps_its_order_round_a_busy_sku() {
    let (deployment, api) = one_instance().await;
    for sku in ["busy", "last", "free"] {
        api.create(sku, 1).await;
    }
    let holder = lock_row(&deployment, "busy").await;
    let meanwhile = async {
        eventually("the free SKU sells", async || {
            api.counters("free").await[3] == 1
        })
        .await;
        holder.rollback().await.unwrap();
    };
    let orders = batch(&[&["busy", "last"], &["last"], &["free"]]);
    let (reply, ()) = tokio::join!(api.post("/v1/orders/batch", orders), meanwhile);
    assert_eq!(statuses(&reply["results"]), [201, 409, 201]);
}

#[tokio::test]
async fn holds_expire_while_another_sku_is_busy() {
    let (deployment, api) = one_instance().await;
    for (sku, batches, count) in [("busy", 5, 1_000), ("free", 1, 1)] {
        api.create(sku, batches * count as i64).await;
        let hold =
            json!({"items": [{"sku": sku, "quantity": 1}], "hold_seconds": 600, "reference": sku});
        for batch in 0..batches {
            api.post(
                "/v1/orders/batch",
                orders(&format!("{sku}{batch}"), count, &hold),
            )
            .await
            .expect(200);
        }
    }
    let holder = lock_row(&deployment, "busy").await;
    let expire = |sku| {
        format!("UPDATE orders SET expires_at = now() - interval '1 s' WHERE reference = '{sku}'")
    };
    deployment.sql(&expire("busy")).await;
    eventually("its expiry waits", async || {
        api.metric("queue_depth").await > 0.0
    })
    .await;
    deployment.sql(&expire("free")).await;
    eventually("the other hold ends", async || {
        api.counters("free").await[1] == 1
    })
    .await;
    api.buy("free", 1).await.expect(201);
    holder.rollback().await.unwrap();
    eventually("the first holds end", async || {
        api.counters("busy").await[1] == 5_000
    })
    .await;
}

#[tokio::test]
async fn an_unreadable_row_fails_only_its_own_requests() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    deployment
        .sql(r#"INSERT INTO stock VALUES ('bad', 1, 0, 0, 0, 1, '{"paused": "maybe"}')"#)
        .await;
    let reply = api
        .post("/v1/orders/batch", batch(&[&["gig"], &["bad"], &["gig"]]))
        .await;
    assert_eq!(statuses(&reply["results"]), [201, 500, 201]);
    let path = |n: usize| ["/v1/stock/gig", "/v1/stock/bad"][n % 2];
    for (n, reply) in rush(100, |n| api.get(path(n))).await.iter().enumerate() {
        assert_eq!(reply.status, [200, 500][n % 2]);
    }
}

async fn create_many(api: &Api, count: usize) {
    let file = (0..count).fold("sku,total\n".to_owned(), |file, n| {
        file + &format!("sku-{n},1000000\n")
    });
    let request = api
        .request(Method::POST, "/v1/imports/stock")
        .header("content-type", "text/csv");
    Reply::to(request.body(file)).await.expect(200);
}

fn orders(name: &str, count: usize, order: &Value) -> Value {
    let keyed = |n| {
        let mut order = order.clone();
        order["idempotency_key"] = json!(format!("{name}-{n}"));
        order
    };
    json!({"orders": (0..count).map(keyed).collect::<Vec<_>>()})
}

fn cart(skus: impl Iterator<Item = String>) -> Value {
    json!({"items": skus.map(|sku| json!({"sku": sku, "quantity": 1})).collect::<Vec<_>>()})
}

#[tokio::test]
async fn a_free_sku_sells_while_orders_wait_for_many_locked_rows() {
    let (deployment, api) = one_instance().await;
    create_many(&api, 10_000).await;
    api.create("free", 100).await;
    let lock = "BEGIN; SELECT FROM stock WHERE sku <> 'free' FOR UPDATE";
    let holder = deployment.db.begin_with(lock).await.unwrap();
    let waiting = join_all((0..200).map(async |n| {
        tokio::time::sleep(Duration::from_millis(5 * n)).await;
        api.buy(&format!("sku-{}", n * 50), 1).await
    }));
    let meanwhile = async {
        eventually(
            "all wait, and the free SKU has sold throughout",
            async || {
                api.post("/v1/stock/free/adjustments", json!({"delta": 1}))
                    .await
                    .expect(200);
                api.buy("free", 1).await.expect(201);
                api.metric("queue_depth").await == 200.0
            },
        )
        .await;
        holder.rollback().await.unwrap();
    };
    assert_eq!(count_status(&tokio::join!(waiting, meanwhile).0, 201), 200);
}

/// Orders are listed as they were committed, which shows the turn that the buyer got.
async fn orders_between(deployment: &Deployment, api: &Api, batches: Vec<Value>) -> i64 {
    api.create("free", 1).await;
    let placed = "SELECT count(*) FROM orders";
    let buyer = async {
        eventually("the batches have started", async || {
            deployment.count(placed).await > 0
        })
        .await;
        let before = deployment.count(placed).await;
        let order = api.buy("free", 1).await.expect(201);
        let earlier = format!(
            "{placed} WHERE seq < (SELECT seq FROM orders WHERE id = '{}')",
            order["id"].as_str().unwrap()
        );
        deployment.count(&earlier).await - before
    };
    let sent = join_all(
        batches
            .into_iter()
            .map(|batch| api.post("/v1/orders/batch", batch)),
    );
    tokio::join!(sent, buyer).1
}

#[tokio::test]
async fn a_buyer_does_not_wait_behind_large_batches() {
    let (deployment, api) = one_instance().await;
    create_many(&api, 800).await;
    let of_own_skus =
        |batch: usize| cart((0..100).map(move |n| format!("sku-{}", 100 * batch + n)));
    let batches = (0..8).map(|batch| orders(&batch.to_string(), 200, &of_own_skus(batch)));
    assert!(orders_between(&deployment, &api, batches.collect()).await < 800);
}

#[tokio::test]
async fn a_buyer_does_not_wait_behind_orders_that_draw_from_many_pools() {
    let (deployment, api) = one_instance().await;
    create_many(&api, 100).await;
    let pools = &cart((0..100).map(|n| format!("sku-{n}")))["items"];
    let bundle = |n| json!({"sku": format!("bundle-{n}"), "total": 100, "draws_from": pools});
    assert_eq!(
        count_status(&rush(100, |n| api.post("/v1/stock", bundle(n))).await, 201),
        100
    );
    let batch = orders("pools", 100, &cart((0..100).map(|n| format!("bundle-{n}"))));
    assert!(orders_between(&deployment, &api, vec![batch]).await < 50);
}

#[tokio::test]
async fn a_unique_index_of_the_operator_rejects_only_the_repeated_value() {
    let (deployment, api) = one_instance().await;
    api.create("gig", 10).await;
    deployment
        .sql("CREATE UNIQUE INDEX one_order_per_cart ON receipts (reference)")
        .await;
    let order = json!({"items": [{"sku": "gig", "quantity": 1}], "reference": "cart-1"});
    let reply = api.post("/v1/orders/batch", orders("k", 3, &order)).await;
    assert_eq!(statuses(&reply["results"]), [201, 422, 422]);
    assert_eq!(reply["results"][1]["body"]["code"], "rejected");
}

#[tokio::test]
async fn a_hold_expires_while_two_instances_take_turns_on_its_sku() {
    let deployment = Deployment::new().await;
    let instances = deployment.start_two().await;
    instances[0].create("gig", 1_000_000).await;
    let hold = json!({"items": [{"sku": "gig", "quantity": 1}], "hold_seconds": 1});
    let path = instances[0].post("/v1/orders", hold).await.order_path("");
    let buy = async |n: usize| loop {
        instances[n % 2].buy("gig", 1).await.expect(201);
    };
    let is_expired = async || instances[0].get(&path).await["status"] == "expired";
    tokio::select! {
        _ = join_all((0..40).map(buy)) => {}
        () = eventually("the hold ends", is_expired) => {}
    }
}
