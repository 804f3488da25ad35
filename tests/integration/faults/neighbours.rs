//! A busy SKU or a damaged row affects only the requests that need it.

use serde_json::{Value, json};
use sqlx::{Postgres, Transaction};

use crate::servers::eventually;
use crate::support::{Deployment, one_instance};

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
    for sku in ["busy", "free"] {
        api.create(sku, 1).await;
        let hold =
            json!({"items": [{"sku": sku, "quantity": 1}], "hold_seconds": 600, "reference": sku});
        api.post("/v1/orders", hold).await.expect(201);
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
    // The first was still waiting, and had not been given up.
    assert!(!api.get("/metrics").await.text.contains("overloaded"));
    holder.rollback().await.unwrap();
    eventually("the first hold ends", async || {
        api.counters("busy").await[1] == 1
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
    for (n, reply) in crate::support::rush(100, |n| api.get(path(n)))
        .await
        .iter()
        .enumerate()
    {
        assert_eq!(reply.status, [200, 500][n % 2]);
    }
}
