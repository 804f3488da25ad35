//! The whole recipe on a table of its own: group commit, a lock, a version check and an outbox.
//!
//! ```sh
//! DATABASE_URL=postgres://... REDIS_URL=redis://... cargo run --release --example wallet
//! ```
//!
//! It pays from one wallet with and without `GroupCommitLayer`, and prints both rates. Its tables
//! are in the schema `wallet_example`, and its events go to the Redis stream `wallet:events`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use sqlx::{PgPool, postgres::PgConnectOptions};
use stocklock::txlock::outbox::{self, NewEvents, Outbox, OutboxOptions, RedisStream};
use stocklock::txlock::{
    BoxError, Group, GroupCommit, GroupCommitLayer, GroupOptions, GroupRequest, InTransaction,
    LockLayer, LockOptions, LockRequest, Locks, RedisHandle, TransactionLayer, Transactions, Tx,
    TxOptions,
};
use tower::{ServiceBuilder, ServiceExt};

pub struct Payment {
    pub wallet: String,
    pub amount: i64,
}

impl GroupRequest for Payment {
    type Key = String;
    /// The new balance, or `None` if the wallet has too little.
    type Response = Option<i64>;
    type Error = sqlx::Error;

    fn keys(&self) -> impl IntoIterator<Item = String> {
        [format!("wallet-{}", self.wallet)]
    }
}

/// Reads, decides in memory, and writes the wallets and their events.
async fn pay(
    tx: &Tx,
    outbox: &Outbox,
    payments: &[Arc<Payment>],
) -> sqlx::Result<Vec<Option<i64>>> {
    let read = sqlx::query_as("SELECT id, balance, version FROM wallets WHERE id = ANY($1)");
    let read = read.bind(Vec::from_iter(payments.iter().map(|it| &it.wallet)));
    let mut rows: Vec<(String, i64, i64)> = read.fetch_all(&mut *tx.connection().await?).await?;
    let mut balances: HashMap<_, _> = rows.iter_mut().map(|row| (&row.0, &mut row.1)).collect();

    let (mut results, mut events) = (Vec::new(), NewEvents::default());
    for Payment { wallet, amount } in payments.iter().map(Arc::as_ref) {
        results.push(match balances.get_mut(wallet) {
            Some(balance) if (0..=**balance).contains(amount) => {
                **balance -= amount;
                events.push("wallet.paid", wallet, &json!({"balance": balance}))?;
                Some(**balance)
            }
            _ => None,
        });
    }

    // A lease can run out, so the version has the last word.
    let (ids, balances, versions): (Vec<_>, Vec<_>, Vec<_>) = rows.into_iter().collect();
    let write = sqlx::query(
        "UPDATE wallets SET balance = new, version = version + 1
         FROM unnest($1, $2, $3) AS u(wallet, new, read) WHERE id = wallet AND version = read",
    );
    let write = write.bind(&ids).bind(balances).bind(versions);
    let written = write.execute(&mut *tx.connection().await?).await?;
    if written.rows_affected() < ids.len() as u64 {
        return Err(sqlx::Error::RowNotFound);
    }
    outbox.append(tx, &events).await?;
    Ok(results)
}

pub fn in_groups(locks: Locks, transactions: Transactions, outbox: Outbox) -> GroupCommit<Payment> {
    let is_conflict = |error: &sqlx::Error| matches!(error, sqlx::Error::RowNotFound);
    ServiceBuilder::new()
        .layer(GroupCommitLayer::new(GroupOptions::default()))
        .layer(LockLayer::new(locks, Group::lock_request))
        .layer(TransactionLayer::new(transactions).retry(5, is_conflict))
        .service_fn(move |call: InTransaction<Group<Payment>>| {
            let outbox = outbox.clone();
            async move { pay(&call.tx, &outbox, &call.requests()).await }
        })
}

/// Makes the tables on the first run, and starts to relay events, also those of earlier runs.
pub async fn open(url: &str, redis: &RedisHandle) -> sqlx::Result<(PgPool, Outbox)> {
    let server: PgConnectOptions = url.parse()?;
    let pool = PgPool::connect_with(server.options([("search_path", "wallet_example")])).await?;
    let is_new = sqlx::query_scalar("SELECT to_regclass('wallets') IS NULL");
    if is_new.fetch_one(&pool).await? {
        let tables = format!(
            "CREATE SCHEMA wallet_example; {};
             CREATE TABLE wallets (id text PRIMARY KEY, balance int8 NOT NULL, version int8 NOT NULL);
             INSERT INTO wallets VALUES ('shop', 1000000000, 0)",
            outbox::SCHEMA
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(tables))
            .execute(&pool)
            .await?;
    }
    let outbox = Outbox::start(pool.clone(), OutboxOptions::default()).await?;
    let stream = RedisStream::new(redis, &outbox, "wallet:events");
    outbox.add_sink("redis", stream).await?;
    Ok((pool, outbox))
}

/// Payments per second, with `callers` waiting at once, for two seconds.
async fn rate<F, T, E>(callers: usize, send: impl Fn(Payment) -> F) -> Result<f64, E>
where
    F: Future<Output = Result<T, E>>,
{
    let started = Instant::now();
    let payment = || Payment {
        wallet: "shop".into(),
        amount: 1,
    };
    let payments = std::iter::repeat_with(payment).take_while(|_| started.elapsed().as_secs() < 2);
    let results = stream::iter(payments).map(send).buffer_unordered(callers);
    let count = results
        .try_fold(0.0, async |count, _| Ok(count + 1.0))
        .await?;
    Ok(count / started.elapsed().as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let setting = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let redis = RedisHandle::open(&setting("REDIS_URL")?)?;
    let (pool, outbox) = open(&setting("DATABASE_URL")?, &redis).await?;
    let locks = Locks::redis(redis, LockOptions::default())?;
    let options = TxOptions {
        keep_connections: 4,
        ..TxOptions::default()
    };
    let transactions = Transactions::with_options(pool, options);

    let grouped = in_groups(locks.clone(), transactions.clone(), outbox.clone());
    let one_by_one = ServiceBuilder::new()
        .layer(LockLayer::new(locks.clone(), |payment: &Payment| {
            LockRequest::new(payment.keys()).wait(Duration::from_secs(10))
        }))
        .layer(TransactionLayer::new(transactions))
        .service_fn(move |call: InTransaction<Payment>| {
            let outbox = outbox.clone();
            async move { pay(&call.tx, &outbox, &[call.request.into()]).await }
        });
    // One caller is its best case: more would only queue for the lock.
    let before = rate(1, |payment| one_by_one.clone().oneshot(payment)).await?;
    println!("one commit for each payment: {before:.0} a second");

    let after = rate(256, |payment| grouped.clone().oneshot(payment)).await?;
    println!(
        "with GroupCommitLayer: {after:.0} a second, {:.0} times as many",
        after / before
    );
    // The last lock is released in the background. Without this, the next run would wait for its TTL.
    locks.idle().await;
    Ok(())
}
