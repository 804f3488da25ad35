//! The example application's own router.

use axum::{Router, body::Body, http::Request};
use stocklock::txlock::Locks;
use tower::ServiceExt;

use super::support::*;
use crate::servers::eventually;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../examples/payments.rs"]
mod payments;

async fn post(app: Router, path: &str) -> (u16, String) {
    let request = Request::post(path).body(Body::empty()).unwrap();
    let response = app.oneshot(request).await.unwrap();
    let status = response.status().as_u16();
    let body = axum::body::to_bytes(response.into_body(), 4096).await;
    (status, String::from_utf8(body.unwrap().into()).unwrap())
}

#[tokio::test]
async fn a_payment_commits_an_error_rolls_back_and_a_busy_invoice_says_so() {
    let ((pool, _), (_redis, locks)) = (transactions().await, redis_locks().await);
    let app = payments::app(pool, locks.clone()).await.unwrap();
    let pay = async |path| post(app.clone(), path).await;

    assert_eq!(
        pay("/invoices/1/pay/600").await,
        (200, "paid 600 of 1000\n".into())
    );
    assert_eq!(pay("/invoices/1/pay/600").await.0, 422);
    assert_eq!(pay("/invoices/1/pay/much").await.0, 400);

    let holder = Holder::start(&locks, queue_for(&["billing-pay-1"])).await;
    let (status, body) = pay("/invoices/%31/pay/1").await;
    assert!(
        status == 409 && body.contains("being processed"),
        "{status} {body}"
    );
    assert_eq!(pay("/invoices/2/pay/1").await.0, 200);
    holder.release().await;

    assert_eq!(
        pay("/invoices/1/pay/400").await,
        (200, "paid 1000 of 1000\n".into())
    );
}

/// Two payments of 600, with COMMIT held back until both have got as far as they can.
async fn race(locks: Locks) -> [u16; 2] {
    let (pool, _) = transactions().await;
    let app = payments::app(pool.clone(), locks).await.unwrap();
    let gate = "
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON payments INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION gate()";
    sqlx::raw_sql(gate).execute(&pool).await.unwrap();
    let closed = pool
        .begin_with("BEGIN; SELECT pg_advisory_xact_lock(1)")
        .await
        .unwrap();
    let calls = [(); 2].map(|()| tokio::spawn(post(app.clone(), "/invoices/1/pay/600")));
    eventually("both are refused or committing", async || {
        let waiting = "SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event = 'advisory'";
        let waiting: i64 = sqlx::query_scalar(waiting).fetch_one(&pool).await.unwrap();
        waiting as usize + calls.iter().filter(|call| call.is_finished()).count() == 2
    })
    .await;
    closed.rollback().await.unwrap();
    let [first, second] = calls;
    let mut statuses = [first.await.unwrap().0, second.await.unwrap().0];
    statuses.sort_unstable();
    statuses
}

#[tokio::test]
async fn only_the_lock_stops_two_payments_from_overpaying() {
    let (_redis, locks) = redis_locks().await;
    assert_eq!(race(locks).await, [200, 409]);
    assert_eq!(race(Locks::off()).await, [200, 200]);
}
