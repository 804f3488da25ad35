//! Transactions and locks inside one another.

use std::time::Duration;

use stocklock::txlock::*;

use super::support::*;

#[tokio::test]
async fn joined_work_keeps_its_lock_and_actions_for_the_outermost_commit() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    let log = Log::default();
    let nested = async |n| {
        let work = async |tx| {
            log.watch(&tx);
            write(&tx, n).await
        };
        locks
            .run(LockRequest::new(["k"]), |_| transactions.run(work))
            .await
    };
    let outer = transactions.run(async |_| {
        nested(1).await?;
        assert!(!is_free(&locks, "k").await);
        assert!(log.entries().is_empty() && notes(&pool).await.is_empty());
        nested(2).await
    });
    outer.await.unwrap();
    assert_eq!(log.entries(), ["after commit", "Committed"].repeat(2));
    assert_eq!(notes(&pool).await, [1, 2]);
    assert!(is_free(&locks, "k").await);
}

#[tokio::test]
async fn joined_work_that_fails_dooms_the_transaction() {
    let (pool, transactions) = transactions().await;
    let outer = transactions.run(async |tx| {
        let half_done = async |tx| write(&tx, 1).await.and(fails::<()>().await);
        transactions.run(half_done).await.unwrap_err();
        write(&tx, 2).await
    });
    assert!(matches!(
        outer.await,
        Err(Error::NotApplied(NotApplied::NestedFailed))
    ));
    assert!(notes(&pool).await.is_empty());
}

#[tokio::test]
async fn a_rolled_back_savepoint_drops_only_its_own_work_and_commit_actions() {
    let ((pool, transactions), log) = (transactions().await, Log::default());
    let outer = transactions.run(async |tx| {
        tx.after_commit(log.action("outer"));
        let failed = tx.savepoint(async |tx| {
            log.watch(&tx);
            tx.before_commit(async |_| Err("must be dropped".into()));
            tx.savepoint(async |tx| write(&tx, 1).await).await?;
            transactions
                .run(async |_| fails::<()>().await)
                .await
                .unwrap_err();
            sqlx::query("SELECT 1 / 0")
                .execute(&mut *tx.connection().await?)
                .await
        });
        failed.await.unwrap_err();
        tx.savepoint(async |tx| {
            tx.after_commit(log.action("kept"));
            write(&tx, 2).await
        })
        .await
    });
    outer.await.unwrap();
    assert_eq!(
        log.entries(),
        ["after rollback", "RolledBack", "outer", "kept"]
    );
    assert_eq!(notes(&pool).await, [2]);
}

#[tokio::test]
async fn independent_work_and_other_pools_commit_by_themselves() {
    let ((pool, here), (other_pool, elsewhere)) = (transactions().await, transactions().await);
    let log = Log::default();
    let outer = here.run(async |tx| {
        write(&tx, 1).await?;
        let independent = here.run_independent(async |tx| {
            log.watch(&tx);
            write(&tx, 2).await
        });
        independent.await.unwrap();
        assert_eq!(log.entries(), ["after commit", "Committed"]);
        elsewhere.run(async |tx| write(&tx, 3).await).await.unwrap();
        fails::<()>().await
    });
    assert!(matches!(outer.await, Err(Error::Inner(_))));
    assert_eq!(
        (notes(&pool).await, notes(&other_pool).await),
        (vec![2], vec![3])
    );
}

#[tokio::test]
async fn a_lost_lease_stops_the_commit_from_outside_or_inside() {
    let ((pool, transactions), redis) = (transactions().await, crate::servers::redis().await);
    let options = LockOptions {
        max_hold: Duration::from_millis(50),
        ..patient()
    };
    let locks = locks_at(&redis.url(), options);
    let outlive = async |lease: Lease| {
        let work = async |tx| {
            lease.lost().await;
            write(&tx, 1).await
        };
        transactions.run(work).await
    };

    let around = locks.run(queue_for(&["k"]), &outlive).await;
    let inside = transactions
        .run(|_| locks.run(queue_for(&["k"]), &outlive))
        .await;

    assert!(matches!(
        around,
        Err(Error::NotApplied(NotApplied::LeaseLost))
    ));
    assert!(matches!(
        inside,
        Err(Error::NotApplied(NotApplied::LeaseLost))
    ));
    assert!(notes(&pool).await.is_empty());
}

#[tokio::test]
async fn a_caller_dropped_during_commit_leaves_the_lock_held_until_it_ends() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    // The deferred unique check makes COMMIT wait for this transaction.
    let mut blocker = pool.begin().await.unwrap();
    sqlx::query("INSERT INTO notes VALUES (1)")
        .execute(&mut *blocker)
        .await
        .unwrap();
    let (committing, is_committing) = tokio::sync::oneshot::channel();
    let work = async |tx: Tx| {
        tx.before_completion(async { committing.send(()).map_err(|()| "unheard".into()) });
        write(&tx, 1).await
    };
    tokio::select! {
        _ = locks.run(queue_for(&["k"]), |_| transactions.run(work)) => panic!("not blocked"),
        _ = is_committing => {}
    }

    let early = touch(
        &locks,
        LockRequest::new(["k"]).wait(Duration::from_millis(200)),
    )
    .await;
    assert!(matches!(early, Err(LockError::Busy(_))));
    blocker.rollback().await.unwrap();
    touch(&locks, queue_for(&["k"])).await.unwrap();
    assert_eq!(notes(&pool).await, [1]);
}
