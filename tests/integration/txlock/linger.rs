use super::support::{Holder, LONG, is_free, queue_for, redis_locks, touch};

#[tokio::test]
async fn a_lingering_lock_is_taken_over_by_one_caller_at_a_time() {
    let (_redis, locks) = redis_locks().await;
    let token = async |request| touch(&locks, request).await.unwrap().fence();
    let first = token(queue_for(&["k"]).linger(LONG)).await;
    assert_eq!(token(queue_for(&["k"])).await, first);

    let holder = Holder::start(&locks, queue_for(&["k"])).await;
    assert!(!is_free(&locks, "k").await);
    holder.release().await;
    assert!(token(queue_for(&["k"])).await > first);
}

#[tokio::test]
async fn a_lingering_lock_ends_by_itself() {
    let (_redis, locks) = redis_locks().await;
    let lease = touch(&locks, queue_for(&["k"]).linger(LONG / 1000))
        .await
        .unwrap();
    tokio::time::timeout(LONG / 2, lease.lost()).await.unwrap();
}
