//! What a transaction reports, above all when Postgres or the network misbehaves.

use std::time::Duration;

use sqlx::{Connection, Executor, PgPool, postgres::PgPoolOptions};
use stocklock::txlock::*;

use super::support::*;
use crate::servers::{self, PgBouncer, eventually};
use crate::support::Proxy;

const SHORT: Duration = Duration::from_secs(1);

fn keeping() -> TxOptions {
    TxOptions {
        begin: "BEGIN; SET LOCAL lock_timeout = '7s'".into(),
        keep_connections: 1,
        ..TxOptions::default()
    }
}

/// Transactions through a proxy on a pool of one, warmed up by writing note 0.
async fn proxied(options: TxOptions) -> (PgPool, Proxy, Transactions) {
    let (direct, url) = notes_database().await;
    let proxy = Proxy::start(&url, servers::shared_postgres().await.port()).await;
    let pool = PgPoolOptions::new().max_connections(1).connect(&proxy.url);
    let transactions = Transactions::with_options(pool.await.unwrap(), options);
    commit(&transactions, 0).await;
    (direct, proxy, transactions)
}

async fn commit(transactions: &Transactions, n: i32) {
    transactions
        .run(async |tx| write(&tx, n).await)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_kept_connection_needs_only_begin_work_and_commit() {
    let (_, proxy, transactions) = proxied(keeping()).await;
    proxy.take_exchanges();
    for n in 1..=5 {
        commit(&transactions, n).await;
    }
    assert_eq!(proxy.take_exchanges(), 15);
}

#[tokio::test]
async fn a_kept_connection_goes_to_whoever_waits_for_the_pool() {
    let (pool, _proxy, transactions) = proxied(keeping()).await;
    futures_util::future::join_all((1..4).map(|n| commit(&transactions, n))).await;
    assert_eq!(notes(&pool).await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_kept_connection_that_died_is_replaced() {
    let (pool, _) = notes_database().await;
    let transactions = Transactions::with_options(pool.clone(), keeping());
    let pid = async |tx: Tx| {
        let select = sqlx::query_scalar::<_, i32>("SELECT pg_backend_pid()");
        select.fetch_one(&mut *tx.connection().await?).await
    };
    let first = transactions.run(pid).await.unwrap();
    let terminate = sqlx::query("SELECT pg_terminate_backend($1, 60000)");
    terminate.bind(first).execute(&pool).await.unwrap();
    assert_ne!(transactions.run(pid).await.unwrap(), first);
    tokio::time::timeout(LONG, pool.close()).await.unwrap();
}

#[tokio::test]
async fn an_aborted_transaction_is_never_reported_as_committed() {
    let (pool, transactions) = transactions().await;
    let mut control = pool.begin().await.unwrap();
    control.execute("SELECT 1 / 0").await.unwrap_err();
    assert!(
        control.commit().await.is_ok(),
        "sqlx alone reports a commit"
    );

    let log = Log::default();
    let result = transactions.run(async |tx| {
        log.watch(&tx);
        write(&tx, 1).await?;
        tx.connection()
            .await?
            .execute("SELECT 1 / 0")
            .await
            .unwrap_err();
        Ok::<_, sqlx::Error>(())
    });
    assert!(matches!(
        result.await,
        Err(Error::NotApplied(NotApplied::RolledBack(_)))
    ));
    assert_eq!(log.entries(), ["after rollback", "RolledBack"]);
    assert!(notes(&pool).await.is_empty());
}

#[tokio::test]
async fn a_deferred_constraint_is_a_definite_rollback() {
    let (pool, transactions) = transactions().await;
    let twice = async |tx| write(&tx, 1).await.and(write(&tx, 1).await);
    let result = transactions.run(twice).await;
    assert!(matches!(
        result,
        Err(Error::NotApplied(NotApplied::RolledBack(_)))
    ));
    assert!(notes(&pool).await.is_empty());
}

#[tokio::test]
async fn a_lost_commit_reply_is_an_unknown_outcome() {
    let options = TxOptions {
        end_timeout: SHORT,
        ..keeping()
    };
    let ((pool, proxy, transactions), log) = (proxied(options).await, Log::default());
    let result = transactions.run(async |tx| {
        log.watch(&tx);
        write(&tx, 1).await.map(|()| proxy.mute(true))
    });
    assert!(matches!(result.await, Err(Error::Unknown(_))));
    assert_eq!(log.entries(), ["Unknown"]);
    eventually("it did commit", async || notes(&pool).await == [0, 1]).await;
    proxy.mute(false);
    commit(&transactions, 2).await;
}

#[tokio::test]
async fn a_black_hole_before_commit_is_a_bounded_and_definite_failure() {
    let options = TxOptions {
        begin_timeout: 2 * SHORT,
        work_timeout: SHORT,
        end_timeout: SHORT,
        ..keeping()
    };
    let (pool, proxy, transactions) = proxied(options).await;

    let in_rollback = transactions.run(async |_| {
        proxy.mute(true);
        fails::<()>().await
    });
    assert!(matches!(in_rollback.await, Err(Error::Inner(_))));
    let in_begin = transactions.run(async |tx| write(&tx, 1).await).await;
    assert!(matches!(
        in_begin,
        Err(Error::NotApplied(NotApplied::Begin(_)))
    ));
    proxy.mute(false);
    let in_work = transactions.run(async |tx| {
        proxy.mute(true);
        write(&tx, 2).await
    });
    assert!(matches!(
        in_work.await,
        Err(Error::NotApplied(NotApplied::TimedOut))
    ));

    proxy.mute(false);
    commit(&transactions, 3).await;
    assert_eq!(notes(&pool).await, [0, 3]);
}

#[tokio::test]
async fn sqlx_begin_is_a_savepoint_inside_and_a_transaction_afterwards() {
    let (_, url) = notes_database().await;
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .connect(&url)
        .await
        .unwrap();
    let transactions = Transactions::new(pool.clone());
    let result = transactions.run(async |tx| {
        let mut connection = tx.connection().await?;
        let mut inner = connection.begin().await?;
        inner.execute("INSERT INTO notes VALUES (1)").await?;
        inner.commit().await?;
        fails::<()>().await
    });
    assert!(result.await.is_err());

    let mut own = pool.begin().await.unwrap();
    own.execute("INSERT INTO notes VALUES (2)").await.unwrap();
    own.commit().await.unwrap();
    pool.execute("ROLLBACK").await.unwrap();
    assert_eq!(notes(&pool).await, [2]);
}

#[tokio::test]
async fn it_works_through_pgbouncer() {
    let (direct, url) = notes_database().await;
    let pooler = PgBouncer::start(servers::shared_postgres().await).await;
    let options: sqlx::postgres::PgConnectOptions = pooler.pooled(&url).parse().unwrap();
    let pool = PgPool::connect_with(options.extra_float_digits(None))
        .await
        .unwrap();
    let transactions = Transactions::with_options(pool, keeping());
    let work = async |n| {
        transactions
            .run(async |tx| {
                write(&tx, n).await?;
                let show = sqlx::query_scalar::<_, String>("SHOW lock_timeout");
                assert_eq!(show.fetch_one(&mut *tx.connection().await?).await?, "7s");
                if n % 2 == 0 { Ok(()) } else { fails().await }
            })
            .await
    };
    for round in [0..4, 4..8] {
        futures_util::future::join_all(round.map(&work)).await;
    }
    assert_eq!(notes(&direct).await, [0, 2, 4, 6]);
}

#[tokio::test]
async fn a_second_connection_is_an_error_until_the_first_is_dropped() {
    let (pool, transactions) = transactions().await;
    let result = transactions.run(async |tx| {
        let first = tx.connection().await?;
        let error = write(&tx, 1).await.unwrap_err().to_string();
        assert!(error.contains("connection is in use"), "{error}");
        drop(first);
        write(&tx, 2).await
    });
    result.await.unwrap();
    assert_eq!(notes(&pool).await, [2]);
}
