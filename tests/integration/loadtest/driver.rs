use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use stocklock::loadtest::driver::{Call, Limit, NO_ANSWER, Plan, Target, drive};

use super::mock::serve;

fn plan(url: &str, connections: usize, limit: Limit) -> Plan {
    Plan::new(
        vec![Target::new(url, Some("secret")).unwrap()],
        connections,
        limit,
    )
}

#[tokio::test]
async fn sends_each_request_once_even_if_the_server_closes_connections() {
    for connection in ["keep-alive", "close"] {
        let echo = move |headers: HeaderMap, body: String| async move {
            let (key, bearer) = (&headers["idempotency-key"], &headers["authorization"]);
            (
                [("connection", connection)],
                format!("{key:?} {bearer:?} {body}"),
            )
        };
        let url = serve(Router::new().route("/mounted/echo", post(echo))).await;
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        let plan = plan(&format!("{url}/mounted/"), 4, Limit::Count(100));
        let stats = drive(
            &plan,
            |n| Call::post("/echo", "{}").key(n.to_string()),
            move |n, answer| {
                assert_eq!(answer.body, format!(r#""{n}" "Bearer secret" {{}}"#));
                record.lock().unwrap().push(n);
            },
        );
        assert_eq!(stats.await.unwrap().count(200), 100, "{connection}");
        let mut seen = seen.lock().unwrap();
        seen.sort_unstable();
        assert_eq!(*seen, Vec::from_iter(0..100));
    }
}

#[tokio::test]
async fn a_fixed_rate_charges_a_stall_to_everyone_who_was_due() {
    let stalled = Arc::new(AtomicBool::new(false));
    let stall_once = move || async move {
        if !stalled.swap(true, Ordering::Relaxed) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let url = serve(Router::new().route("/", get(stall_once))).await;
    let limit = Limit::Duration(Duration::from_millis(100));
    let plan = Plan {
        rate: Some(200.0),
        ..plan(&url, 1, limit)
    };
    let stats = drive(&plan, |_| Call::get("/"), |_, _| {}).await.unwrap();
    assert_eq!(stats.count(200), 20);
    assert!(stats.latency_at(0.1) >= Duration::from_millis(400));
}

#[tokio::test]
async fn a_request_that_times_out_counts_as_unanswered() {
    let url = serve(Router::new().route("/", get(std::future::pending::<()>))).await;
    let plan = Plan {
        timeout: Duration::from_millis(20),
        ..plan(&url, 1, Limit::Count(3))
    };
    let stats = drive(&plan, |_| Call::get("/"), |_, _| panic!("no answer exists"))
        .await
        .unwrap();
    assert_eq!((stats.count(NO_ANSWER), stats.total()), (3, 3));
}
