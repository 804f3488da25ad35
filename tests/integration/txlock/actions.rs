//! Checks and actions.

use stocklock::txlock::*;
use tokio::sync::oneshot;

use super::support::*;
use crate::servers::eventually;

#[tokio::test]
async fn actions_run_in_order_whatever_their_neighbours_do() {
    let ((pool, transactions), log) = (transactions().await, Log::default());
    let result = transactions.run(async |tx| {
        tx.after_commit(async { Err("on purpose".into()) });
        tx.after_commit(async { panic!("on purpose") });
        log.watch(&tx);
        tx.before_completion(async { panic!("on purpose") });
        tx.before_completion(log.action("before completion"));
        let check = log.action("check");
        tx.before_commit(async |tx| {
            write(&tx, 2).await?;
            check.await
        });
        write(&tx, 1).await.map(|()| 42)
    });
    assert_eq!(result.await.unwrap(), 42);
    assert_eq!(
        log.entries(),
        ["check", "before completion", "after commit", "Committed"]
    );
    assert_eq!(notes(&pool).await, [1, 2]);
}

#[tokio::test]
async fn an_error_a_veto_a_panic_or_a_drop_rolls_back() {
    let (pool, transactions) = transactions().await;
    for way in ["error", "veto", "panic", "drop"] {
        let (log, (stuck, is_stuck)) = (Log::default(), oneshot::channel());
        let call = transactions.run(async |tx| {
            log.watch(&tx);
            tx.before_completion(log.action("before completion"));
            tx.before_commit(async |_| Err("no".into()));
            write(&tx, 1).await?;
            match way {
                "error" => fails().await,
                "veto" => Ok(()),
                "panic" => panic!("on purpose"),
                _ => {
                    stuck.send(()).unwrap();
                    std::future::pending().await
                }
            }
        });
        let seen = tokio::select! {
            result = call => match result {
                Err(Error::Inner(_)) => "error",
                Err(Error::NotApplied(NotApplied::Vetoed(_))) => "veto",
                Err(Error::NotApplied(NotApplied::Panicked)) => "panic",
                other => panic!("{other:?}"),
            },
            Ok(()) = is_stuck => "drop",
        };
        assert_eq!(seen, way);
        eventually("the actions have run", async || log.entries().len() == 3).await;
        assert_eq!(
            log.entries(),
            ["before completion", "after rollback", "RolledBack"]
        );
        assert!(notes(&pool).await.is_empty());
    }
}

#[tokio::test]
async fn the_lock_waits_for_actions_but_not_for_detached_ones() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    let (log, (go, may_go)) = (Log::default(), oneshot::channel());
    let work = async |tx: Tx| {
        tx.detached().after_commit(async { Ok(may_go.await?) });
        tx.detached().after_rollback(log.action("never"));
        tx.detached().after_commit(log.action("detached"));
        let (log, locks, pool) = (log.clone(), locks.clone(), pool.clone());
        tx.after_commit(async move {
            log.push(format!(
                "{:?}, free: {}",
                notes(&pool).await,
                is_free(&locks, "k").await
            ));
            Ok(())
        });
        write(&tx, 1).await
    };
    locks
        .run(queue_for(&["k"]), |_| transactions.run(work))
        .await
        .unwrap();

    assert!(is_free(&locks, "k").await);
    assert_eq!(log.entries(), ["[1], free: false"]);
    go.send(()).unwrap();
    eventually("the detached actions have run", async || {
        log.entries().len() > 1
    })
    .await;
    assert_eq!(log.entries()[1], "detached");
}

#[tokio::test]
async fn a_handle_that_outlives_its_transaction_cannot_write() {
    let (_, transactions) = transactions().await;
    let tx = transactions
        .run(async |tx| Ok::<_, sqlx::Error>(tx))
        .await
        .unwrap();
    let error = write(&tx, 1).await.unwrap_err();
    assert!(error.to_string().contains("the transaction has ended"));
}
