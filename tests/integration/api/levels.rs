//! `stock.sold_out`, `stock.back_in_stock` and `stock.low`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::servers::eventually;
use crate::support::{Api, Deployment, one_instance};

const LEVELS: &str = "/v1/events?type=stock.sold_out&type=stock.back_in_stock&type=stock.low";

pub async fn until_checked(deployment: &Deployment) {
    let queued = async || deployment.count("SELECT count(*) FROM level_checks").await;
    eventually("the levels are checked", async || queued().await == 0).await;
}

async fn levels(deployment: &Deployment, api: &Api, sku: &str) -> Vec<String> {
    until_checked(deployment).await;
    let events = api.all(LEVELS).await.into_iter();
    let of_sku = events.filter(|event| event["subject"] == sku);
    of_sku
        .map(|event| event["type"].as_str().unwrap().replace("stock.", ""))
        .collect()
}

fn drawing(sku: &str, quantity: i64) -> Value {
    json!({"sku": sku, "total": 100, "draws_from": [{"sku": "room", "quantity": quantity}]})
}

async fn restock(api: &Api, sku: &str, delta: i64) {
    let path = format!("/v1/stock/{sku}/adjustments");
    api.post(&path, json!({"delta": delta})).await.expect(200);
}

#[tokio::test]
async fn events_follow_orderable_whichever_sku_moved_the_pool() {
    let deployment = Deployment::new().await;
    let [api, other] = &deployment.start_two().await;
    let levels = async |sku| levels(&deployment, api, sku).await;
    api.create("room", 3).await;
    for new in [
        drawing("pair", 2),
        drawing("single", 1),
        drawing("triple", 3),
    ] {
        api.post("/v1/stock", new).await.expect(201);
    }
    until_checked(&deployment).await;

    other.buy("pair", 1).await.expect(201);
    restock(api, "pair", 5).await;
    assert_eq!(levels("pair").await, ["sold_out"]);
    assert_eq!(levels("triple").await, ["sold_out"]);
    assert_eq!(
        [levels("single").await.len(), levels("room").await.len()],
        [0, 0]
    );

    restock(other, "room", 1).await;
    assert_eq!(levels("pair").await, ["sold_out", "back_in_stock"]);
    assert_eq!(levels("triple").await, ["sold_out"]);
    api.assert_audit_is_clean().await;
}

#[tokio::test]
async fn low_stock_is_told_once_per_fall_also_through_a_member_and_its_pool() {
    let (deployment, api) = one_instance().await;
    let levels = async |sku| levels(&deployment, &api, sku).await;
    for new in [
        json!({"sku": "room", "total": 20, "low_stock_at": 5}),
        drawing("pair", 2),
        json!({"sku": "any", "choose_from": ["pair"], "low_stock_at": 4}),
    ] {
        api.post("/v1/stock", new).await.expect(201);
    }
    until_checked(&deployment).await;
    // Far from every mark, a sale queues nothing.
    let queued = "SELECT last_value FROM level_checks_id_seq";
    let before = deployment.count(queued).await;
    api.buy("room", 10).await.expect(201);
    assert_eq!(deployment.count(queued).await, before);

    api.buy("room", 1).await.expect(201);
    assert_eq!(levels("any").await, ["low"]);
    for quantity in [4, 1, 4] {
        api.buy("room", quantity).await.expect(201);
    }
    assert_eq!(levels("any").await, ["low", "sold_out"]);
    restock(&api, "room", 50).await;
    assert_eq!(levels("any").await, ["low", "sold_out", "back_in_stock"]);
    api.buy("room", 45).await.expect(201);
    assert_eq!(
        levels("room").await,
        ["low", "sold_out", "back_in_stock", "low"]
    );
    restock(&api, "room", 50).await;
    for sku in ["room", "any"] {
        assert_eq!(levels(sku).await.last().unwrap(), "back_in_stock");
    }
}

#[tokio::test]
async fn a_sale_needs_no_dependent_row_and_its_event_survives_a_crash() {
    let (deployment, api) = one_instance().await;
    api.create("room", 1).await;
    api.post("/v1/stock", drawing("single", 1))
        .await
        .expect(201);
    until_checked(&deployment).await;
    let mut blocker = deployment.db.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM stock WHERE sku = 'single' FOR UPDATE");
    lock.execute(&mut *blocker).await.unwrap();
    api.buy("room", 1).await.expect(201);
    let taken = "SELECT count(*) FROM level_checks WHERE due_at > now()";
    eventually("the check has begun", async || {
        deployment.count(taken).await == 1
    })
    .await;
    api.end(Signal::SIGKILL).await;
    blocker.rollback().await.unwrap();

    let api = deployment.start().await;
    assert_eq!(levels(&deployment, &api, "single").await, ["sold_out"]);
}
