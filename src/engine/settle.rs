//! The work inside a group's transaction: load, decide, write.

use sqlx::PgConnection;
use uuid::Uuid;

use super::group::{Group, distinct};
use super::memory::Memory;
use crate::domain::{Answer, Books, Decision, Map, Request, Sku, Stock, decide};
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
    Sql(#[from] sqlx::Error),
}

/// The first attempt works from memory. A retry reads every row, and locks the stock.
pub async fn settle(
    db: &mut PgConnection,
    group: &Group,
    memory: &Memory,
    is_retry: bool,
) -> Result<Settled, Unsettled> {
    let mut books = load_books(db, group, memory, is_retry).await?;
    let knows_keys = is_retry || memory.lock().repeated_key.happened();
    if knows_keys {
        let ids: Vec<Uuid> = group
            .requests()
            .filter_map(|request| Some(request.key?.id))
            .collect();
        books.receipts = load::receipts(db, &ids).await?;
        if !books.receipts.is_empty() {
            memory.lock().repeated_key.note();
        }
    }
    let bystanders = load_bystanders(db, &mut books, group.requests()).await?;

    let Decision { answers, changes } = decide(&mut books, group.requests());

    // An answer that stores no receipt would not run into the one that its key may have.
    let leaves_key_free =
        |(request, answer): (&Request, &Answer)| request.key.is_some() && !answer.is_final();
    if !knows_keys && group.requests().zip(&answers).any(leaves_key_free) {
        return Err(Unsettled::KeyInUse);
    }
    for sku in &bystanders {
        books.stocks.remove(sku);
    }
    if !answers.iter().all(|answer| answer.replayed) {
        let write = Write::new(&books, &changes, books.stocks.values());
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
        answers,
        stocks: books.stocks,
        has_events: changes.event_count > 0,
    })
}

async fn load_books(
    db: &mut PgConnection,
    group: &Group,
    memory: &Memory,
    is_retry: bool,
) -> Result<Books, Unsettled> {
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
    let mut books = Books::default();
    if is_retry || reshapes || group.is_probe() || memory.lock().other_writer.happened() {
        load::stocks_and_pools(db, &mut books.stocks, &group.skus, Rows::Locked).await?;
        memory.lock().compare(&books.stocks);
    } else {
        books.stocks = memory.lock().recall(&group.skus);
        load::stocks_and_pools(db, &mut books.stocks, &group.skus, Rows::Read).await?;
    }

    if is_retry {
        let ids: Vec<Uuid> = group
            .requests()
            .filter_map(|request| request.command.order_id())
            .collect();
        books.orders = load::orders(db, &ids).await?;
        let skus: Vec<Sku> = group
            .requests()
            .flat_map(|request| books.skus_of(&request.command))
            .collect();
        load::stocks_and_pools(db, &mut books.stocks, &distinct(skus.iter()), Rows::Locked).await?;
    } else {
        let planned = group.tasks().filter_map(|task| task.order.as_deref());
        books.orders = planned.map(|order| (order.id, order.clone())).collect();
    }

    let remembered = memory.lock().now();
    books.now = match remembered {
        Some(now) => now,
        None => load::clock(db)
            .await
            .inspect(|now| memory.lock().set_clock(*now))?,
    };
    // Read after the stock rows, so that their versions guard these too.
    books.customer_units =
        load::customer_units(db, &books.customer_units_for(group.requests())).await?;
    Ok(books)
}

/// Adds the SKUs that draw from one that is about to get pools, and returns their names.
/// The catalogue lock guards those links, so their rows need no version check.
pub async fn load_bystanders<'a>(
    db: &mut PgConnection,
    books: &mut Books,
    requests: impl Iterator<Item = &'a Request>,
) -> sqlx::Result<Vec<Sku>> {
    let edits = requests.filter_map(|request| request.command.catalogue_edit());
    let linking = edits.filter(|(sku, pools)| !pools.is_empty() && books.stocks.contains_key(sku));
    let linking = distinct(linking.map(|(sku, _)| sku));
    let mut drawing = load::drawing_from(db, &linking).await?;
    drawing.retain(|stock| !books.stocks.contains_key(&stock.sku));
    let names = drawing.iter().map(|stock| stock.sku.clone()).collect();
    books.stocks.extend(load::by_sku(drawing));
    Ok(names)
}
