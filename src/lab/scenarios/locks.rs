//! Mistakes in how the lock is taken and released.

use std::time::Duration;

use futures_util::FutureExt;
use sqlx::{Connection, PgConnection};

use crate::lab::worker::{Step, Worker, Write, flatten};

const LONG_TTL: Duration = Duration::from_secs(120);
const SHORT_WAIT: Duration = Duration::from_millis(300);

/// One sale in a transaction, with a pause between its read and its write.
async fn sale(w: Worker<'_>, how: Write, pause: impl Future<Output = ()>) -> Step {
    w.transaction(async |tx| {
        w.sell_around(&mut *tx.connection().await?, how, pause)
            .await
    })
    .await
    .map(drop)
}

/// A buyer who does everything right.
pub async fn rival(b: Worker<'_>) -> Step {
    b.locked(async || sale(b, Write::Blind, b.let_a_finish()).await)
        .await
}

pub async fn impatient(b: Worker<'_>) -> Step {
    b.locked_within(SHORT_WAIT, async || sale(b, Write::Blind, async {}).await)
        .await
}

pub async fn local_lock(w: Worker<'_>, pause: impl Future<Output = ()>) -> Step {
    let pause = pause.shared();
    let sell = async || sale(w, Write::Blind, pause.clone()).await;
    let mutex_of_this_process = tokio::sync::Mutex::new(());
    if w.is_cured() {
        w.locked(sell).await
    } else {
        let _guard = mutex_of_this_process.lock().await;
        w.note("locks its own mutex");
        sell().await
    }
}

async fn sell_on(w: Worker<'_>, connection: &mut PgConnection) -> Step<i64> {
    w.sell_around(connection, Write::Blind, async {}).await
}

pub async fn early_unlock(a: Worker<'_>) -> Step {
    let sell = async |tx| {
        a.sell(&tx).await?;
        a.let_b_in().await;
        Ok(())
    };
    if a.is_cured() {
        a.locked(async || a.transaction(&sell).await).await
    } else {
        let mut transaction = a.begin_by_hand().await?;
        a.lock_by_hand(LONG_TTL).await?;
        sell_on(a, &mut transaction).await?;
        a.unlock_by_hand().await?;
        a.let_b_in().await;
        a.commit_by_hand(transaction).await
    }
}

pub async fn joined_transaction(a: Worker<'_>) -> Step {
    let inner_transaction = async || {
        a.note("inner call joins the transaction");
        flatten(a.stage.transactions.run(async |tx| a.sell(&tx).await).await)
    };
    let inner_transaction_by_hand = async |outer: &mut PgConnection| {
        a.note("inner call joins the transaction");
        let mut inner = outer.begin().await?;
        sell_on(a, &mut inner).await?;
        a.note("inner call \"commits\"");
        Step::Ok(inner.commit().await?)
    };
    if a.is_cured() {
        a.transaction(async |_outer| {
            a.locked(inner_transaction).await?; // The outer transaction keeps the lock.
            a.let_b_in().await;
            Ok(())
        })
        .await
    } else {
        let mut outer = a.begin_by_hand().await?;
        a.lock_by_hand(LONG_TTL).await?;
        inner_transaction_by_hand(&mut outer).await?;
        a.unlock_by_hand().await?;
        a.let_b_in().await;
        a.commit_by_hand(outer).await
    }
}

pub async fn leaked_lock(a: Worker<'_>) -> Step {
    let declined = async |tx| a.sell(&tx).await.and_then(|_| a.decline::<()>());
    if a.is_cured() {
        a.locked(async || a.transaction(&declined).await).await
    } else {
        a.lock_by_hand(LONG_TTL).await?;
        a.transaction(declined).await?; // The error returns here.
        a.unlock_by_hand().await
    }
}

pub async fn expired_lease(a: Worker<'_>) -> Step {
    let ttl = a.stage.options.ttl;
    let slow_work = async || {
        a.note("works for longer than the TTL");
        tokio::time::sleep(ttl + ttl / 10).await;
        a.let_b_in().await;
    };
    if a.is_cured() {
        let sell = async || sale(a, Write::VersionChecked, slow_work()).await;
        a.locked(sell).await // A watchdog renews the lease.
    } else {
        a.lock_by_hand(ttl).await?;
        sale(a, Write::Blind, slow_work()).await
    }
}

pub async fn blind_unlock(a: Worker<'_>) -> Step {
    let stall = async || {
        a.lose_lease().await?;
        a.let_b_in().await;
        Ok(())
    };
    if a.is_cured() {
        a.locked(stall).await?; // It deletes the key only if that still has A's token.
    } else {
        a.lock_by_hand(LONG_TTL).await?;
        stall().await?;
        a.unlock_by_hand().await?; // By now this is B's lock.
    }
    a.note("starts its sale again");
    a.locked(async || sale(a, Write::Blind, async {}).await)
        .await
}

pub async fn self_deadlock(a: Worker<'_>) -> Step {
    let locks_again = async || {
        a.note("calls code that locks the same key");
        impatient(a).await
    };
    if a.is_cured() {
        a.locked(locks_again).await // The owner of a lock may enter it again.
    } else {
        a.lock_by_hand(LONG_TTL).await?;
        let result = locks_again().await;
        a.unlock_by_hand().await?;
        result
    }
}
