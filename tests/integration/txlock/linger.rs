use super::support::{Holder, LONG, is_free, locks_at, patient, queue_for, redis_locks, touch};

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

#[tokio::test]
async fn a_lock_in_steady_use_stays_until_another_process_queues() {
    let (redis, options) = (crate::servers::redis().await, patient());
    let [ours, theirs] = [(); 2].map(|()| locks_at(&redis.url(), options.clone()));
    let linger = LONG / 200;
    let holder = Holder::start(&ours, queue_for(&["k"]).linger(linger)).await;
    let first = holder.lease.fence();
    tokio::time::sleep(3 * linger).await;
    // Without the longer stay, the lock would end with this work.
    holder.release().await;
    let holder = Holder::start(&ours, queue_for(&["k"]).linger(linger)).await;
    let is_kept = holder.lease.fence() == first;
    let was_released = touch(&theirs, queue_for(&["k"]));
    let keep_using = async {
        holder.release().await;
        loop {
            touch(&ours, queue_for(&["k"]).linger(linger))
                .await
                .unwrap();
        }
    };
    tokio::select! {
        lease = was_released => assert!(lease.unwrap().fence() > first),
        () = keep_using => {}
    }
    assert!(is_kept);
}
