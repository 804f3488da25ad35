//! `GroupCommitLayer`, through the wallet example and on real servers.

use futures_util::future::join_all;
use sqlx::PgPool;
use stocklock::{embedded::Redis, txlock::*};
use tower::ServiceBuilder;

use super::support::*;
use crate::servers::{self, eventually};
use crate::support::Proxy;

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../examples/wallet.rs"]
pub(super) mod wallet;

use wallet::Payment;

pub(super) fn payment(wallet: &str) -> Payment {
    Payment {
        wallet: wallet.into(),
        amount: 1,
    }
}

/// The example's tables on a new database, with these wallets.
async fn open_wallets(redis: &Redis, balances: &[(&str, i64)]) -> (PgPool, outbox::Outbox) {
    let (url, redis) = (servers::database().await, RedisHandle::open(&redis.url()));
    let (pool, outbox) = wallet::open(&url, &redis.unwrap()).await.unwrap();
    for (name, balance) in balances {
        let open =
            "INSERT INTO wallets VALUES ($1, $2, 0) ON CONFLICT (id) DO UPDATE SET balance = $2";
        sqlx::query(open)
            .bind(name)
            .bind(balance)
            .execute(&pool)
            .await
            .unwrap();
    }
    (pool, outbox)
}

/// Two processes' worth of layers pay 400 from a wallet that has 100. Returns how many were paid.
async fn paid(has_lock: bool, has_versions: bool) -> usize {
    let (redis, options) = (servers::redis().await, patient());
    let (pool, outbox) = open_wallets(&redis, &[("shop", 100)]).await;
    let locks = [(); 2].map(|()| match has_lock {
        true => locks_at(&redis.url(), options.clone()),
        false => Locks::off(),
    });
    if !has_versions {
        let freeze = "
            CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version := 0; RETURN NEW; END';
            CREATE TRIGGER keep BEFORE UPDATE ON wallets FOR EACH ROW EXECUTE FUNCTION keep()";
        sqlx::raw_sql(freeze).execute(&pool).await.unwrap();
    }
    // Holds each write back until both sides have got as far as they can.
    let blocker = pool
        .begin_with("BEGIN; SELECT FROM wallets FOR UPDATE")
        .await
        .unwrap();
    let sides = locks
        .map(|locks| wallet::in_groups(locks, Transactions::new(pool.clone()), outbox.clone()));
    let results = join_all((0..400).map(|n| sides[n % 2].submit_one(payment("shop"))));
    let key = "wallet-shop".to_owned();
    eventually("each side waits for the row or the lock", async || {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        let waiting: i64 = sqlx::query_scalar(waiting).fetch_one(&pool).await.unwrap();
        waiting as usize + sides.iter().filter(|side| side.is_stuck(&key)).count() == 2
    })
    .await;
    blocker.rollback().await.unwrap();
    results.await.into_iter().filter_map(Result::unwrap).count()
}

#[tokio::test]
async fn the_lock_and_the_version_check_each_keep_a_wallet_from_overdrawing() {
    assert_eq!(paid(true, false).await, 100);
    assert_eq!(paid(false, true).await, 100);
}

#[tokio::test]
async fn control_without_either_overdraws() {
    assert_eq!(paid(false, false).await, 200);
}

#[tokio::test]
async fn a_key_that_another_holds_delays_only_its_own_requests() {
    let (redis, locks) = redis_locks().await;
    let (pool, outbox) = open_wallets(&redis, &[("busy", 10), ("free", 10)]).await;
    let holder = Holder::start(&locks, queue_for(&["wallet-busy"])).await;
    let wallets = wallet::in_groups(locks, Transactions::new(pool), outbox);
    let parked = wallets.submit(vec![payment("busy"), payment("busy")]);
    assert_eq!(wallets.submit_one(payment("free")).await.unwrap(), Some(9));
    assert_eq!(wallets.unanswered(), 2);
    holder.release().await;
    assert!(
        parked
            .await
            .into_iter()
            .map(Result::unwrap)
            .eq([Some(9), Some(8)])
    );

    let stopped = wallets.stopped();
    drop(wallets);
    tokio::time::timeout(LONG, stopped).await.unwrap();
}

struct Note(i32);

impl GroupRequest for Note {
    type Key = &'static str;
    type Response = ();
    type Error = sqlx::Error;

    fn keys(&self) -> impl IntoIterator<Item = &'static str> {
        ["notes"]
    }
}

fn note_writer(locks: Locks, transactions: Transactions) -> GroupCommit<Note> {
    ServiceBuilder::new()
        .layer(GroupCommitLayer::new(GroupOptions::default()))
        .layer(LockLayer::new(locks, Group::lock_request))
        .layer(TransactionLayer::new(transactions))
        .service_fn(async |call: InTransaction<Group<Note>>| {
            let notes = call.requests();
            for note in &notes {
                assert!(note.0 >= 0, "the work panics");
                write(&call.tx, note.0).await?;
            }
            Ok(vec![(); notes.len()])
        })
}

#[tokio::test]
async fn a_bad_request_fails_alone_and_the_rest_keep_their_order() {
    let ((pool, transactions), (_redis, locks)) = (transactions().await, redis_locks().await);
    // The second 2 breaks a deferred constraint, so it fails at COMMIT.
    let sent = [1, 2, 3, -1, 2, 4, 5].map(Note);
    let results = note_writer(locks, transactions).submit(sent.into()).await;
    let failed = results
        .iter()
        .map(|result| matches!(result, Err(GroupError::Failed(_))));
    assert!(
        failed.eq([false, false, false, true, true, false, false]),
        "{results:?}"
    );
    assert_eq!(notes(&pool).await, [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_begin_travels_with_the_last_commit_and_none_stays_open() {
    let (direct, url) = notes_database().await;
    let proxy = Proxy::start(&url, servers::shared_postgres().await.port()).await;
    let options = TxOptions {
        keep_connections: 1,
        ..TxOptions::default()
    };
    let transactions =
        Transactions::with_options(sqlx::PgPool::connect(&proxy.url).await.unwrap(), options);
    let (mut note, mut exchanges) = (0, Vec::new());
    // A pause between two commits ends the chain, so a busy machine may need several tries.
    eventually("a transaction takes two round trips", async || {
        note += 1;
        transactions.begin_ahead();
        transactions
            .run(async |tx| write(&tx, note).await)
            .await
            .unwrap();
        exchanges.push(proxy.take_exchanges());
        exchanges.ends_with(&[2, 2])
    })
    .await;
    transactions.begin_ahead();
    eventually("no transaction is open", async || {
        let open = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'";
        sqlx::query_scalar::<_, i64>(open).fetch_one(&direct).await.unwrap() == 0
    })
    .await;
    assert_eq!(notes(&direct).await, Vec::from_iter(1..=note));
}

#[tokio::test]
async fn a_commit_stands_when_the_begin_behind_it_fails() {
    let (pool, _) = notes_database().await;
    let options = TxOptions {
        begin: "BEGIN; SELECT 1 / (count(*) < 3)::int FROM notes".into(),
        keep_connections: 1,
        ..TxOptions::default()
    };
    let transactions = Transactions::with_options(pool.clone(), options);
    for note in 1..=3 {
        transactions.begin_ahead();
        transactions
            .run(async |tx| write(&tx, note).await)
            .await
            .unwrap();
    }
    assert_eq!(notes(&pool).await, [1, 2, 3]);
}

struct Keyed(u32);

impl GroupRequest for Keyed {
    type Key = u32;
    type Response = ();
    type Error = sqlx::Error;

    fn keys(&self) -> impl IntoIterator<Item = u32> {
        [self.0]
    }
}

#[tokio::test]
async fn a_group_with_more_keys_than_the_back_end_takes_is_halved() {
    let (pool, url) = notes_database().await;
    let locks = Locks::postgres(sqlx::PgPool::connect(&url).await.unwrap(), patient()).unwrap();
    let service = ServiceBuilder::new()
        .layer(GroupCommitLayer::new(GroupOptions::default()))
        .layer(LockLayer::new(locks, Group::lock_request))
        .layer(TransactionLayer::new(Transactions::new(pool)))
        .service_fn(async |call: InTransaction<Group<Keyed>>| Ok(vec![(); call.requests().len()]));
    let results = service.submit((0..1_100).map(Keyed).collect()).await;
    assert!(results.iter().all(Result::is_ok));
}
