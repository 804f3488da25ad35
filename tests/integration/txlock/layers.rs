//! The two layers, stacked.

use futures_util::future::join_all;
use stocklock::txlock::*;
use tower::{ServiceBuilder, ServiceExt};

use super::support::*;
use crate::servers;

#[tokio::test]
async fn a_conflict_is_retried_under_the_same_lock() {
    let (redis, pool) = (servers::redis().await, notes_pool().await);
    let node = RedisHandle::open(&redis.url()).unwrap();
    let locks = Locks::redis(node, LockOptions::default()).unwrap();
    let options = TxOptions {
        keep_connections: 1,
        ..TxOptions::default()
    };
    let transactions = Transactions::with_options(pool.clone(), options);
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
    pool.close().await;
}
