//! The work inside a group's transaction: load, decide, write.

use sqlx::PgConnection;
use uuid::Uuid;

use super::group::{Group, distinct};
use super::memory::Memory;
use crate::domain::{
    Answer, BrokenInvariant, Decision, Map, Outcome, Request, Sku, Stock, WorkingSet, decide,
};
use crate::store::load::{self, Rows};
use crate::store::{Failure, Write};

pub struct Settled {
    pub answers: Vec<Answer>,
    /// The rows as they are once the transaction commits.
    pub stocks: Map<Sku, Stock>,
    pub has_events: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Unsettled {
    #[error("a row changed after it was read")]
    Stale,
    #[error("an idempotency key may be in use")]
    KeyInUse,
    #[error("the catalogue is locked")]
    CatalogueBusy,
    #[error(transparent)]
    Broken(#[from] BrokenInvariant),
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
}

/// The first attempt works from memory. A retry reads every row, and locks the stock.
pub async fn settle(
    db: &mut PgConnection,
    group: &Group,
    memory: &Memory,
    is_retry: bool,
) -> Result<Settled, Unsettled> {
    let mut rows = load_rows(db, group, memory, is_retry).await?;
    let knows_keys = is_retry || memory.lock().repeated_key.happened();
    if knows_keys {
        let ids: Vec<Uuid> = group
            .requests()
            .filter_map(|request| Some(request.key?.id))
            .collect();
        rows.receipts = load::receipts(db, &ids).await?;
        if !rows.receipts.is_empty() {
            memory.lock().repeated_key.note();
        }
    }
    let Decision { outcomes, changes } = match decide(&mut rows, group.requests()) {
        Ok(decision) => decision,
        // Remembered rows may contradict the ones that were read.
        Err(_) if !is_retry => return Err(Unsettled::Stale),
        Err(error) => return Err(error.into()),
    };

    // An outcome that stores no receipt would not run into the one that its key may have.
    let leaves_key_free =
        |(request, outcome): (&Request, &Outcome)| request.key.is_some() && !outcome.is_final();
    if !knows_keys && group.requests().zip(&outcomes).any(leaves_key_free) {
        return Err(Unsettled::KeyInUse);
    }
    if !outcomes.iter().all(Outcome::is_replay) {
        let write = Write::new(&rows, &changes, rows.stocks.values())?;
        match write.run(db).await {
            Ok(true) => {}
            Ok(false) => return Err(Unsettled::Stale),
            Err(error) if Failure::of(&error) == Failure::Conflict => {
                return Err(Unsettled::KeyInUse);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Settled {
        answers: outcomes.iter().map(Outcome::answer).collect(),
        stocks: rows.stocks,
        has_events: changes.event_count > 0,
    })
}

async fn load_rows(
    db: &mut PgConnection,
    group: &Group,
    memory: &Memory,
    is_retry: bool,
) -> Result<WorkingSet, Unsettled> {
    let reshapes = group
        .requests()
        .any(|request| request.command.reshapes_catalogue());
    if reshapes {
        load::lock_catalogue(db)
            .await
            .map_err(|error| match Failure::of(&error) {
                Failure::Locked => Unsettled::CatalogueBusy,
                _ => error.into(),
            })?;
    }
    let mut rows = WorkingSet::default();
    if is_retry || reshapes || group.is_probe() || memory.lock().other_writer.happened() {
        load::stocks_and_pools(db, &mut rows.stocks, &group.skus, Rows::Locked).await?;
        memory.lock().compare(&rows.stocks);
    } else {
        rows.stocks = memory.lock().recall(&group.skus);
        load::stocks_and_pools(db, &mut rows.stocks, &group.skus, Rows::Read).await?;
    }

    if is_retry {
        let ids: Vec<Uuid> = group
            .requests()
            .filter_map(|request| request.command.order_id())
            .collect();
        rows.orders = load::orders(db, &ids).await?;
        let skus: Vec<Sku> = group
            .requests()
            .flat_map(|request| rows.skus_of(&request.command))
            .collect();
        load::stocks_and_pools(db, &mut rows.stocks, &distinct(skus.iter()), Rows::Locked).await?;
    } else {
        let planned = group.tasks().filter_map(|task| task.order.as_deref());
        rows.orders = planned.map(|order| (order.id, order.clone())).collect();
    }

    let is_exact = group
        .requests()
        .any(|request| request.command.needs_exact_time());
    let remembered = memory.lock().now().filter(|_| !is_exact);
    rows.now = match remembered {
        Some(now) => now,
        None => load::clock(db)
            .await
            .inspect(|now| memory.lock().set_clock(*now))?,
    };
    load::related_rows(db, &mut rows, group.requests()).await?;
    Ok(rows)
}
