//! Mistakes in how the lock is taken and released.

use std::time::Duration;

use futures_util::FutureExt;
use sqlx::Connection;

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
    if w.is_cured() {
        return w.locked(sell).await;
    }
    let this_process = tokio::sync::Mutex::new(());
    let _guard = this_process.lock().await;
    w.note("locks its own mutex");
    sell().await
}

pub async fn early_unlock(a: Worker<'_>) -> Step {
    if a.is_cured() {
        let sell = async |tx| {
            a.sell(&tx).await?;
            a.let_b_in().await;
            Ok(())
        };
        return a.locked(async || a.transaction(&sell).await).await;
    }
    let mut transaction = a.begin_by_hand().await?;
    a.lock_by_hand(LONG_TTL).await?;
    a.sell_around(&mut transaction, Write::Blind, async {})
        .await?;
    a.unlock_by_hand().await?;
    a.let_b_in().await;
    a.commit_by_hand(transaction).await
}

pub async fn joined_transaction(a: Worker<'_>) -> Step {
    if a.is_cured() {
        let inner = async || {
            a.note("inner call joins the transaction");
            flatten(a.stage.transactions.run(async |tx| a.sell(&tx).await).await)
        };
        let outer = async |_| {
            a.locked(inner).await?;
            a.let_b_in().await;
            Ok(())
        };
        return a.transaction(outer).await;
    }
    let mut outer = a.begin_by_hand().await?;
    a.lock_by_hand(LONG_TTL).await?;
    a.note("inner call joins the transaction");
    let mut inner = outer.begin().await?;
    a.sell_around(&mut inner, Write::Blind, async {}).await?;
    inner.commit().await?;
    a.note("inner call \"commits\"");
    a.unlock_by_hand().await?;
    a.let_b_in().await;
    a.commit_by_hand(outer).await
}

pub async fn leaked_lock(a: Worker<'_>) -> Step {
    let declined = async |tx| a.sell(&tx).await.and_then(|_| a.decline::<()>());
    if a.is_cured() {
        return a.locked(async || a.transaction(&declined).await).await;
    }
    a.lock_by_hand(LONG_TTL).await?;
    a.transaction(declined).await?;
    a.unlock_by_hand().await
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
        return a.locked(sell).await;
    }
    a.lock_by_hand(ttl).await?;
    sale(a, Write::Blind, slow_work()).await
}

pub async fn blind_unlock(a: Worker<'_>) -> Step {
    let stall = async || {
        a.lose_lease().await?;
        a.let_b_in().await;
        Ok(())
    };
    if a.is_cured() {
        a.locked(stall).await?;
    } else {
        a.lock_by_hand(LONG_TTL).await?;
        stall().await?;
        a.unlock_by_hand().await?;
    }
    a.note("starts its sale again");
    a.locked(async || sale(a, Write::Blind, async {}).await)
        .await
}

pub async fn self_deadlock(a: Worker<'_>) -> Step {
    let nested = async || {
        a.note("calls code that locks the same key");
        impatient(a).await
    };
    if a.is_cured() {
        return a.locked(nested).await;
    }
    a.lock_by_hand(LONG_TTL).await?;
    let result = nested().await;
    a.unlock_by_hand().await?;
    result
}
