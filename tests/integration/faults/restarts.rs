//! Rolling restarts behind a load balancer.

use std::cell::Cell;

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use reqwest::Method;
use stocklock::embedded::free_port;

use crate::servers::{eventually, haproxy};
use crate::support::{ADMIN_KEY, Api, Deployment, Reply, order_of};

/// Restarts two instances in turn while clients buy, and returns how many orders failed.
async fn failures_in_a_rolling_restart(drain_seconds: &str) -> usize {
    let (deployment, ports) = (
        Deployment::new().await,
        [(); 2].map(|()| free_port().unwrap()),
    );
    let start = async |port: u16| {
        let listen = format!("127.0.0.1:{port}");
        let settings = [
            ("STOCKLOCK_LISTEN", &*listen),
            ("STOCKLOCK_DRAIN_SECONDS", drain_seconds),
        ];
        deployment.start_with(&settings).await
    };
    let old = join_all(ports.map(start)).await;
    old[0].create("gig", 1_000_000).await;
    let balancer = haproxy(&ports).await;
    let api = Api::new(&format!("http://127.0.0.1:{}", balancer.port()), ADMIN_KEY);

    let (is_over, failures) = (Cell::new(false), Cell::new(0));
    let buyer = async |_| {
        while !is_over.get() {
            let order = api.request(Method::POST, "/v1/orders");
            let order = order.header("idempotency-key", uuid::Uuid::new_v4().to_string());
            let reply = Reply::try_to(order.json(&order_of("gig", 1))).await;
            failures
                .set(failures.get() + usize::from(!reply.is_ok_and(|reply| reply.status == 201)));
        }
    };
    let restart = async {
        let mut new = Vec::new();
        for (instance, port) in old.into_iter().zip(ports) {
            assert!(instance.end(Signal::SIGTERM).await.success());
            let instance = start(port).await;
            eventually("the balancer sends it orders", async || {
                instance.metric("command_duration_seconds_count").await > 0.0
            })
            .await;
            new.push(instance);
        }
        is_over.set(true);
        new
    };
    tokio::join!(join_all((0..8).map(buyer)), restart);
    failures.get()
}

#[tokio::test]
async fn a_rolling_restart_behind_haproxy_drops_no_order() {
    assert_eq!(failures_in_a_rolling_restart("2").await, 0);
}

#[tokio::test]
async fn control_without_draining_drops_orders() {
    assert!(failures_in_a_rolling_restart("0").await > 0);
}

#[tokio::test]
async fn a_draining_instance_sells_until_a_second_signal() {
    let deployment = Deployment::new().await;
    let api = deployment
        .start_with(&[("STOCKLOCK_DRAIN_SECONDS", "3600")])
        .await;
    api.create("gig", 1).await;
    api.signal(Signal::SIGTERM);
    eventually("it is not ready", async || {
        api.get("/readyz").await.status == 503
    })
    .await;
    api.get("/healthz").await.expect(200);
    assert_eq!(
        api.buy("gig", 1).await.expect(201).headers["connection"],
        "close"
    );
    assert!(api.end(Signal::SIGTERM).await.success());
}
