//! The classic recipe beside group commit. Both are correct.

use std::{fmt::Display, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use tower::{Service, ServiceBuilder, ServiceExt};

use crate::{
    lab::{
        stage::{TICKETS, WAIT_MAX},
        worker::{Fault, Step, Worker},
    },
    txlock::{
        Group, GroupCommitLayer, GroupOptions, GroupRequest, InTransaction, LockLayer, LockRequest,
        TransactionLayer, Tx,
    },
};

const BUYERS_AT_ONCE: usize = 25;

struct Buyer {
    name: String,
    sku: String,
    lock_key: String,
}

impl GroupRequest for Buyer {
    type Key = String;
    /// Whether the buyer got a ticket.
    type Response = bool;
    type Error = sqlx::Error;

    fn keys(&self) -> impl IntoIterator<Item = String> {
        [self.lock_key.clone()]
    }
}

pub async fn sell_out(a: Worker<'_>) -> Step {
    let (locks, transactions) = (a.stage.locks.clone(), a.stage.transactions.clone());
    let lock_request = |buyer: &Buyer| LockRequest::new(buyer.keys()).wait(WAIT_MAX);
    let sell_to_one = async |it: InTransaction<Buyer>| sell(&it.tx, &[it.request.into()]).await;
    let sell_to_all = async |it: InTransaction<Group<Buyer>>| sell(&it.tx, &it.requests()).await;
    if a.is_cured() {
        let shop = ServiceBuilder::new()
            .layer(GroupCommitLayer::new(GroupOptions::default()))
            .layer(LockLayer::new(locks, Group::lock_request))
            .layer(TransactionLayer::new(transactions))
            .service_fn(sell_to_all);
        all_buy(a, shop).await
    } else {
        let shop = ServiceBuilder::new()
            .layer(LockLayer::new(locks, lock_request))
            .layer(TransactionLayer::new(transactions))
            .service_fn(sell_to_one);
        all_buy(a, shop).await
    }
}

async fn all_buy(a: Worker<'_>, shop: impl Service<Buyer, Error: Display> + Clone) -> Step {
    let buy = |number| {
        shop.clone().oneshot(Buyer {
            name: format!("buyer-{number}"),
            sku: a.stage.sku.clone(),
            lock_key: a.key(),
        })
    };
    let answers = stream::iter(0..TICKETS).map(buy);
    let answers = answers.buffer_unordered(BUYERS_AT_ONCE);
    let done = answers.try_for_each(async |_| Ok(())).await;
    done.map_err(|error| Fault::Transaction(error.to_string()))
}

/// One read and one write, for any number of buyers of one SKU.
async fn sell(tx: &Tx, buyers: &[Arc<Buyer>]) -> sqlx::Result<Vec<bool>> {
    let Some(sku) = buyers.first().map(|buyer| &buyer.sku) else {
        return Ok(Vec::new());
    };
    let db = &mut *tx.connection().await?;
    let read = sqlx::query_scalar("SELECT available FROM stock WHERE sku = $1");
    let available: i64 = read.bind(sku).fetch_one(&mut *db).await?;
    let served = Vec::from_iter(buyers.iter().take(available as usize).map(|it| &it.name));
    sqlx::query(
        "WITH changed AS (UPDATE stock SET available = $2, version = version + 1 WHERE sku = $1)
         INSERT INTO orders (sku, buyer) SELECT $1, unnest($3)",
    )
    .bind(sku)
    .bind(available - served.len() as i64)
    .bind(&served)
    .execute(db)
    .await?;
    Ok(Vec::from_iter((0..buyers.len()).map(|n| n < served.len())))
}
