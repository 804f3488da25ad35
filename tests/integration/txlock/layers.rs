//! The two layers, stacked.

use futures_util::future::join_all;
use stocklock::txlock::*;
use tokio_util::sync::CancellationToken;
use tower::{ServiceBuilder, ServiceExt};

use super::support::*;

#[tokio::test]
async fn a_conflict_is_retried_under_the_same_lock() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    let is_conflict = |error: &sqlx::Error| matches!(error, sqlx::Error::RowNotFound);
    let service = ServiceBuilder::new()
        .layer(LockLayer::new(locks.clone(), |_: &i32| {
            LockRequest::new(["k"]).wait(LONG)
        }))
        .layer(TransactionLayer::new(transactions).retry(3, is_conflict))
        .service_fn(|call: InTransaction<i32>| async move {
            write(&call.tx, call.request).await?;
            match call.tx.attempt() as i32 == call.request {
                true => Ok(()),
                false => Err(sqlx::Error::RowNotFound),
            }
        });

    let calls = (1..=4).map(|succeeds_at| tokio::spawn(service.clone().oneshot(succeeds_at)));
    let results = join_all(calls).await;

    assert!(matches!(results[3], Ok(Err(Error::Inner(_)))));
    assert_eq!(notes(&pool).await, [1, 2, 3]);
    assert_eq!(locks.stats().acquisitions, 4);
}

#[tokio::test]
async fn a_caller_that_goes_away_does_not_cut_off_the_commit() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    let (entered, caller_left) = (CancellationToken::new(), CancellationToken::new());
    let service = ServiceBuilder::new()
        .layer(LockLayer::new(locks.clone(), |_: &_| {
            LockRequest::new(["k"])
        }))
        .layer(TransactionLayer::new(transactions))
        .service_fn(|call: InTransaction<[CancellationToken; 2]>| async move {
            let [entered, caller_left] = call.request;
            entered.cancel();
            caller_left.cancelled().await;
            write(&call.tx, 1).await
        });
    let request = [entered.clone(), caller_left.clone()];

    let call = entered.run_until_cancelled(service.clone().oneshot(request.clone()));
    assert!(call.await.is_none());
    let second = service.oneshot(request).await;
    assert!(matches!(second, Err(Error::Busy(keys)) if keys == ["k"]));
    caller_left.cancel();
    locks.idle().await;

    assert_eq!(notes(&pool).await, [1]);
    assert!(is_free(&locks, "k").await);
}
