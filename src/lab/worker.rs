//! The steps that scenarios are made of. Each records itself on the timeline.

use std::{panic::Location, time::Duration};

use redis::AsyncCommands;
use sqlx::{PgConnection, Postgres, Transaction};

use super::stage::{Stage, Variant, WAIT_MAX};
use crate::txlock::{Error, Lease, LockError, LockRequest, Tx};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the payment was declined")]
    Declined,
    #[error("the row changed since it was read")]
    Conflict,
    #[error("the lock stayed busy")]
    GaveUp,
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error(transparent)]
    Redis(#[from] redis::RedisError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error("{0}")]
    Transaction(String),
}

pub type Step<T = ()> = Result<T, Fault>;

#[derive(Clone, Copy)]
pub struct Row {
    available: i64,
    version: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Blind,
    VersionChecked,
}

#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub stage: &'a Stage,
    pub name: char,
}

impl Worker<'_> {
    pub fn note(self, what: impl Into<String>) {
        self.stage.record(self.name, what.into());
    }

    /// Write it as `if w.is_cured() { .. } else { .. }`: the report prints the branch that ran.
    #[track_caller]
    pub fn is_cured(self) -> bool {
        let _ = self.stage.choice.set(Location::caller());
        self.stage.variant == Variant::Cured
    }

    /// A's dangerous moment: B gets as far as it can before A goes on.
    pub async fn let_b_in(self) {
        self.stage.b_may_start.cancel();
        self.stage.b_has_looked.cancelled().await;
    }

    /// B, having read, lets A get as far as it can.
    pub async fn let_a_finish(self) {
        self.stage.b_has_looked.cancel();
        self.stage.a_is_done.cancelled().await;
    }

    pub async fn read(self, connection: &mut PgConnection) -> Step<Row> {
        let select = sqlx::query_as("SELECT available, version FROM stock WHERE sku = $1");
        let (available, version) = select.bind(&self.stage.sku).fetch_one(connection).await?;
        self.note(format!("reads stock {available}"));
        Ok(Row { available, version })
    }

    /// Stores one less than `row` had, with an order. Returns the order's id.
    pub async fn write(
        self,
        connection: &mut PgConnection,
        row: Row,
        buyer: &str,
        how: Write,
    ) -> Step<i64> {
        let order = sqlx::query_scalar(
            "WITH changed AS (
                 UPDATE stock SET available = $2, version = version + 1
                 WHERE sku = $1 AND version = coalesce($3, version) RETURNING sku)
             INSERT INTO orders (sku, buyer) SELECT sku, $4 FROM changed RETURNING id",
        )
        .bind(&self.stage.sku)
        .bind(row.available - 1)
        .bind((how == Write::VersionChecked).then_some(row.version))
        .bind(buyer)
        .fetch_optional(connection)
        .await?;
        self.note(match order {
            Some(_) => format!("writes stock {}, and an order", row.available - 1),
            None => "version check fails".into(),
        });
        order.ok_or(Fault::Conflict)
    }

    /// Reads, waits for `between`, and writes.
    pub async fn sell_around(
        self,
        connection: &mut PgConnection,
        how: Write,
        between: impl Future<Output = ()>,
    ) -> Step<i64> {
        let row = self.read(connection).await?;
        between.await;
        let buyer = self.name.to_string();
        self.write(connection, row, &buyer, how).await
    }

    pub async fn sell(self, tx: &Tx) -> Step<i64> {
        let mut connection = tx.connection().await?;
        self.sell_around(&mut connection, Write::Blind, async {})
            .await
    }

    pub fn decline<T>(self) -> Step<T> {
        self.note("payment is declined");
        Err(Fault::Declined)
    }

    /// The toolkit's transaction.
    pub async fn transaction<T>(self, work: impl AsyncFnOnce(Tx) -> Step<T>) -> Step<T> {
        let noted = async |tx| {
            self.note("BEGIN");
            self.ending(work(tx).await)
        };
        flatten(self.stage.transactions.run(noted).await)
    }

    /// Notes how the transaction that returns `result` ends.
    pub fn ending<T>(self, result: Step<T>) -> Step<T> {
        self.note(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        result
    }

    /// A transaction that the toolkit does not know of, as the broken variants need.
    pub async fn begin_by_hand(self) -> Step<Transaction<'static, Postgres>> {
        self.note("BEGIN");
        Ok(self.stage.pool.begin().await?)
    }

    pub async fn commit_by_hand(self, transaction: Transaction<'_, Postgres>) -> Step {
        self.note("COMMIT");
        Ok(transaction.commit().await?)
    }

    /// The toolkit's lock.
    pub async fn locked<T>(self, work: impl AsyncFn() -> Step<T>) -> Step<T> {
        self.locked_within(WAIT_MAX, work).await
    }

    pub async fn locked_within<T>(
        self,
        wait: Duration,
        work: impl AsyncFn() -> Step<T>,
    ) -> Step<T> {
        let noted = async |_: Lease| {
            self.note("locks");
            let result = work().await;
            self.note("leaves the locked block");
            result
        };
        let (locks, request) = (&self.stage.locks, LockRequest::new([self.key()]));
        match locks.run(request.clone(), &noted).await {
            Err(Fault::Lock(LockError::Busy(_))) => self.note("finds the lock busy, and queues"),
            result => return result,
        }
        match self.name {
            'A' => self.stage.a_is_done.cancel(),
            _ => self.stage.b_has_looked.cancel(),
        }
        match locks.run(request.wait(wait), &noted).await {
            Err(Fault::Lock(LockError::Busy(_))) => {
                self.note("gives up waiting");
                Err(Fault::GaveUp)
            }
            result => result,
        }
    }

    /// The textbook `SET NX PX`, on the toolkit's key. It has no watchdog and no owner.
    pub async fn lock_by_hand(self, ttl: Duration) -> Step {
        let mut set = redis::cmd("SET");
        set.arg(self.redis_key()).arg("locked").arg("NX");
        set.arg("PX").arg(ttl.as_millis());
        let taken: bool = set.query_async(&mut self.stage.redis.clone()).await?;
        if !taken {
            return Err(LockError::Busy(vec![self.key()]).into());
        }
        self.note(format!("locks for {} s", ttl.as_secs()));
        Ok(())
    }

    pub async fn unlock_by_hand(self) -> Step {
        self.note("unlocks with DEL");
        Ok(self.stage.redis.clone().del(self.redis_key()).await?)
    }

    /// Stands for a stall that outlasts the lease and the watchdog.
    pub async fn lose_lease(self) -> Step {
        self.note("stalls; its lease is made to expire");
        let mut redis = self.stage.redis.clone();
        Ok(redis.pexpire(self.redis_key(), 0).await?)
    }

    /// Publishes a confirmation. The future borrows nothing, so it can be an after-commit action.
    pub fn message(self, order: i64) -> impl Future<Output = redis::RedisResult<()>> + use<> {
        let (mut redis, mailbox) = (self.stage.redis.clone(), self.stage.mailbox());
        async move { redis.rpush(mailbox, order).await }
    }

    pub async fn send(self, order: i64) -> Step {
        self.note("sends \"order confirmed\"");
        Ok(self.message(order).await?)
    }

    pub fn key(self) -> String {
        format!("inventory-deduct-{}", self.stage.sku)
    }

    fn redis_key(self) -> String {
        format!("{}lock:{}", self.stage.options.prefix, self.key())
    }
}

pub fn flatten<T>(result: Result<T, Error<Fault>>) -> Step<T> {
    result.map_err(|error| match error {
        Error::Inner(fault) => fault,
        other => Fault::Transaction(other.to_string()),
    })
}
