use std::collections::HashSet;

use serde_json::json;
use stocklock::embedded::Sentinel;

use crate::servers::{self, eventually};
use crate::support::{Deployment, Guards, Instance, rush};

/// Sends `buyers` after 100 tickets and returns the ids of their orders.
async fn sell(instances: &[Instance], buyers: usize) -> HashSet<String> {
    instances[0].create("gig", 100).await;
    for instance in instances {
        // Each instance now remembers the row.
        instance.buy("gig", 101).await.expect(409);
    }
    let replies = rush(buyers, |n| instances[n % instances.len()].buy("gig", 1)).await;
    let (orders, refusals): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|reply| reply.status == 201);
    for refusal in refusals {
        assert_eq!(
            refusal.expect_problem(409, "insufficient_stock")["available"],
            0
        );
    }
    let ids: HashSet<_> = orders
        .iter()
        .map(|order| order["id"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(ids.len(), orders.len());
    ids
}

async fn assert_sells_out(instances: &[Instance], buyers: usize) -> HashSet<String> {
    let ids = sell(instances, buyers).await;
    assert_eq!(ids.len(), 100);
    assert_eq!(instances[0].counters("gig").await, [100, 0, 0, 100, 0]);
    let events = instances[0].all("/v1/events?type=order.confirmed").await;
    assert_eq!(events.len(), 100);
    assert_eq!(
        ids,
        events
            .iter()
            .map(|event| event["subject"].as_str().unwrap().to_owned())
            .collect()
    );
    instances[0].assert_audit_is_clean().await;
    ids
}

#[tokio::test]
async fn a_hundred_buyers_get_a_hundred_tickets_and_the_stream_tells_of_each() {
    let deployment = Deployment::new().await;
    let instances = [deployment.start().await];
    let ids = assert_sells_out(&instances, 100).await;
    let mut redis = stocklock::txlock::RedisHandle::open(&deployment.redis.url()).unwrap();
    eventually("each order is in the stream once", async || {
        let read = redis::cmd("XRANGE")
            .arg(&["stocklock:events", "-", "+"])
            .query_async(&mut redis)
            .await;
        let entries: Vec<(String, Vec<String>)> = read.unwrap_or_default();
        let texts: Vec<String> = entries
            .into_iter()
            .map(|(_, fields)| fields.concat())
            .collect();
        ids.iter().all(|id| {
            texts
                .iter()
                .filter(|text| text.contains(id) && text.contains("order.confirmed"))
                .count()
                == 1
        })
    })
    .await;
    eventually("no lock is left", async || {
        let keys = redis::cmd("KEYS")
            .arg("*inventory-deduct-gig*")
            .query_async(&mut redis)
            .await;
        keys.is_ok_and(|keys: Vec<String>| keys.is_empty())
    })
    .await;
}

#[tokio::test]
async fn five_thousand_buyers_on_two_instances_get_a_hundred_tickets() {
    let deployment = Deployment::new().await;
    assert_sells_out(&deployment.start_two().await, 5_000).await;
}

#[tokio::test]
async fn control_without_lock_and_version_check_oversells() {
    let deployment = Deployment::with(Guards::NoVersionCheck).await;
    assert!(
        sell(&start_two_on(&deployment, "off", "").await, 400)
            .await
            .len()
            > 100
    );
}

async fn start_two_on(deployment: &Deployment, backend: &str, urls: &str) -> [Instance; 2] {
    let settings = [
        ("STOCKLOCK_LOCK_BACKEND", backend),
        ("STOCKLOCK_LOCK_URLS", urls),
        ("STOCKLOCK_SENTINEL_NAME", Sentinel::SERVICE),
    ];
    tokio::join!(
        deployment.start_with(&settings),
        deployment.start_with(&settings)
    )
    .into()
}

async fn assert_sells_out_on(deployment: &Deployment, backend: &str, urls: &str) {
    let instances = start_two_on(deployment, backend, urls).await;
    assert_sells_out(&instances, 400).await;
    // Failing open would pass too, so see that the back end was really used.
    assert_eq!(
        instances[0].get("/readyz").await["lock"],
        json!({"backend": backend, "healthy": true})
    );
    assert_eq!(
        instances[0].metric("lock_acquisitions_total").await > 0.0,
        backend != "off"
    );
}

#[tokio::test]
async fn sells_out_with_locking_off() {
    assert_sells_out_on(&Deployment::new().await, "off", "").await;
}

#[tokio::test]
async fn sells_out_on_postgres_locks() {
    assert_sells_out_on(&Deployment::new().await, "postgres", "").await;
}

#[tokio::test]
async fn sells_out_on_redlock() {
    let nodes = rush(3, |_| servers::redis()).await;
    let urls: Vec<String> = nodes.iter().map(|node| node.url()).collect();
    assert_sells_out_on(&Deployment::new().await, "redlock", &urls.join(",")).await;
}

#[tokio::test]
async fn sells_out_on_sentinel() {
    let deployment = Deployment::new().await;
    let sentinel = Sentinel::start(&deployment.redis).await.unwrap();
    assert_sells_out_on(&deployment, "sentinel", &sentinel.url()).await;
}

#[cfg(feature = "zookeeper")]
#[tokio::test]
async fn sells_out_on_zookeeper() {
    let address = servers::shared_zookeeper().await.address();
    assert_sells_out_on(&Deployment::new().await, "zookeeper", &address).await;
}
