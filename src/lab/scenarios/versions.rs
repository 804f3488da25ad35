//! Writers that hold no lock, and the version check.

use crate::{
    lab::worker::{Fault, Step, Worker, Write, flatten},
    txlock::Tx,
};

const ATTEMPTS: u32 = 3;

pub async fn without_lock(b: Worker<'_>) -> Step {
    b.note("takes no lock");
    b.transaction(async |tx| b.sell(&tx).await).await.map(drop)
}

pub async fn second_writer(a: Worker<'_>) -> Step {
    let how = if a.is_cured() {
        Write::VersionChecked // UPDATE ... WHERE sku = $1 AND version = <the one that was read>
    } else {
        Write::Blind // UPDATE ... WHERE sku = $1
    };
    a.locked(async || overtaken(a, how, ATTEMPTS).await).await
}

pub async fn optimistic_only(a: Worker<'_>) -> Step {
    let sell_in_attempts = |attempts| overtaken(a, Write::VersionChecked, attempts);
    if a.is_cured() {
        sell_in_attempts(ATTEMPTS).await // Each one is a new transaction.
    } else {
        sell_in_attempts(1).await
    }
}

/// B's whole sale happens between A's first read and its write.
async fn overtaken(a: Worker<'_>, how: Write, attempts: u32) -> Step {
    let attempt = |tx: Tx| async move {
        a.note(format!("BEGIN, attempt {}", tx.attempt()));
        let mut connection = tx.connection().await?;
        a.ending(a.sell_around(&mut connection, how, a.let_b_in()).await)
    };
    let is_conflict = |fault: &Fault| matches!(fault, Fault::Conflict);
    let transactions = &a.stage.transactions;
    flatten(
        transactions
            .run_retrying(attempts, is_conflict, attempt)
            .await,
    )
    .map(drop)
}
