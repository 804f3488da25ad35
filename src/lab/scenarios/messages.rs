//! Mistakes with messages and repeated requests. The lock is right in all of these.

use sqlx::PgConnection;

use crate::{
    lab::worker::{Step, Worker, Write},
    txlock::Tx,
};

async fn locked_transaction<T>(w: Worker<'_>, work: impl AsyncFn(Tx) -> Step<T>) -> Step<T> {
    w.locked(async || w.transaction(&work).await).await
}

pub async fn early_message(w: Worker<'_>, payment_succeeds: bool) -> Step {
    locked_transaction(w, async |tx| {
        let order = w.sell(&tx).await?;
        if w.is_cured() {
            w.note("leaves the message for after COMMIT");
            let message = w.message(order);
            tx.after_commit(async { Ok(message.await?) });
        } else {
            w.send(order).await?;
        }
        if payment_succeeds {
            Ok(())
        } else {
            w.decline()
        }
    })
    .await
}

pub async fn lost_message(a: Worker<'_>) -> Step {
    let in_memory = locked_transaction(a, async |tx| {
        let order = a.sell(&tx).await?;
        let mut to_send_after_commit = None;
        if a.is_cured() {
            let insert = sqlx::query("INSERT INTO outbox VALUES ($1, $2)");
            let insert = insert.bind(&a.stage.sku).bind(order);
            insert.execute(&mut *tx.connection().await?).await?;
            a.note("writes an outbox row");
        } else {
            to_send_after_commit = Some(a.message(order));
        }
        Ok(to_send_after_commit)
    })
    .await?;
    // All that a crash does to a message in memory is to drop it.
    drop(in_memory);
    a.note("crashes before it sends (simulated)");
    Ok(())
}

pub async fn relay(b: Worker<'_>) -> Step {
    b.transaction(async |tx| {
        let orders: Vec<i64> =
            sqlx::query_scalar("DELETE FROM outbox WHERE sku = $1 RETURNING order_id")
                .bind(&b.stage.sku)
                .fetch_all(&mut *tx.connection().await?)
                .await?;
        b.note(format!("relay finds {} in the outbox", orders.len()));
        for order in orders {
            b.send(order).await?;
        }
        Ok(())
    })
    .await
}

/// Both workers get the same request from the same buyer.
pub async fn click(w: Worker<'_>) -> Step {
    w.note("receives request 42");
    locked_transaction(w, async |tx| {
        let db = &mut *tx.connection().await?;
        if w.is_cured() {
            let record = "INSERT INTO requests VALUES ($1, '42') ON CONFLICT DO NOTHING";
            let record = sqlx::query(record).bind(&w.stage.sku);
            if record.execute(&mut *db).await?.rows_affected() == 0 {
                w.note("finds request 42 already served");
                return Ok(());
            }
            sell_to_clicker(w, db).await
        } else {
            sell_to_clicker(w, db).await
        }
    })
    .await
}

async fn sell_to_clicker(w: Worker<'_>, db: &mut PgConnection) -> Step {
    let row = w.read(db).await?;
    if w.name == 'A' {
        w.let_b_in().await;
    }
    w.write(db, row, "clicker", Write::Blind).await.map(drop)
}
