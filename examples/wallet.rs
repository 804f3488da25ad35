//! Wallets on a table of their own. Payments from one wallet share a lock and a commit.
//!
//! ```sh
//! DATABASE_URL=postgres://... REDIS_URL=redis://... cargo run --release --example wallet
//! ```
//!
//! It pays from one wallet with and without `GroupCommitLayer`, and prints both rates.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use sqlx::PgPool;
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

/// Reads, decides in memory, and writes. The locks keep other writers away.
async fn pay(tx: &Tx, payments: &[&Payment]) -> sqlx::Result<Vec<Option<i64>>> {
    let db = &mut *tx.connection().await?;
    let wallets = Vec::from_iter(payments.iter().map(|payment| &payment.wallet));
    let read = sqlx::query_as("SELECT id, balance FROM wallets WHERE id = ANY($1)");
    let rows: Vec<(String, i64)> = read.bind(wallets).fetch_all(&mut *db).await?;
    let mut balances: HashMap<String, i64> = rows.into_iter().collect();

    let results = Vec::from_iter(payments.iter().map(|Payment { wallet, amount }| {
        let balance = balances
            .get_mut(wallet)
            .filter(|balance| (0..=**balance).contains(amount))?;
        *balance -= amount;
        Some(*balance)
    }));

    let (wallets, balances): (Vec<String>, Vec<i64>) = balances.into_iter().unzip();
    sqlx::query(
        "UPDATE wallets SET balance = new FROM unnest($1, $2) AS u(wallet, new) WHERE id = wallet",
    )
    .bind(wallets)
    .bind(balances)
    .execute(db)
    .await?;
    Ok(results)
}

pub fn in_groups(locks: Locks, transactions: Transactions) -> GroupCommit<Payment> {
    ServiceBuilder::new()
        .layer(GroupCommitLayer::new(GroupOptions::default()))
        .layer(LockLayer::new(locks, Group::lock_request))
        .layer(TransactionLayer::new(transactions))
        .service_fn(async |call: InTransaction<Group<Payment>>| {
            let payments = call.requests();
            pay(
                &call.tx,
                &Vec::from_iter(payments.iter().map(AsRef::as_ref)),
            )
            .await
        })
}

pub async fn open_wallet(pool: &PgPool, wallet: &str, balance: i64) -> sqlx::Result<()> {
    let table = "CREATE TABLE IF NOT EXISTS wallets (id text PRIMARY KEY, balance int8 NOT NULL)";
    sqlx::query(table).execute(pool).await?;
    let open = "INSERT INTO wallets VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET balance = $2";
    sqlx::query(open)
        .bind(wallet)
        .bind(balance)
        .execute(pool)
        .await
        .map(drop)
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
    let pool = PgPool::connect(&setting("DATABASE_URL")?).await?;
    let locks = Locks::redis(
        RedisHandle::open(&setting("REDIS_URL")?)?,
        LockOptions::default(),
    )?;
    open_wallet(&pool, "shop", 1_000_000_000).await?;
    let options = TxOptions {
        keep_connections: 4,
        ..TxOptions::default()
    };
    let transactions = Transactions::with_options(pool, options);

    let one_by_one = ServiceBuilder::new()
        .layer(LockLayer::new(locks.clone(), |payment: &Payment| {
            LockRequest::new(payment.keys()).wait(Duration::from_secs(10))
        }))
        .layer(TransactionLayer::new(transactions.clone()))
        .service_fn(async |call: InTransaction<Payment>| pay(&call.tx, &[&call.request]).await);
    // One caller is its best case: more would only queue for the lock.
    let before = rate(1, |payment| one_by_one.clone().oneshot(payment)).await?;
    println!("one commit for each payment: {before:.0} a second");

    let grouped = in_groups(locks, transactions);
    let after = rate(256, |payment| grouped.clone().oneshot(payment)).await?;
    println!(
        "with GroupCommitLayer: {after:.0} a second, {:.0} times as many",
        after / before
    );
    Ok(())
}
