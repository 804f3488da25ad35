//! The work inside a group's transaction: load, decide, write.
//!
//! The first attempt usually reads nothing. It assumes that the cached rows are current and that
//! the idempotency keys are new, and the write checks both. A retry assumes nothing.

use std::sync::Arc;

use sqlx::PgConnection;
use uuid::Uuid;

use super::cache::StockCache;
use super::task::{LockKey, Task, WorkError};
use crate::domain::{Command, Decision, Map, Outcome, Request, Sku, Stock, WorkingSet, decide};
use crate::store::load::{self, Rows};
use crate::store::{Failure, Write};
use crate::txlock::{Group, InTransaction};

type Call = InTransaction<Group<Task>>;

#[derive(Default)]
pub struct Executed {
    pub outcomes: Vec<Outcome>,
    /// The rows as they are once the transaction commits.
    pub stocks: Map<Sku, Stock>,
    pub has_events: bool,
}

pub async fn execute_group(call: &Call, cache: &StockCache) -> Result<Executed, WorkError> {
    let db = &mut *call.tx.connection().await?;
    let is_retry = call.tx.attempt() > 1;
    let reads_first = is_retry
        || call.request.wait().is_some()
        || call.request.keys().contains(&LockKey::Catalogue)
        || cache.lock().other_writer.is_recent();
    let locked = match reads_first {
        true => Some(lock_rows(db, call, cache).await?),
        false => None,
    };
    let tasks = call.requests();
    if tasks.is_empty() {
        return Ok(Executed::default());
    }
    let mut set = load_rows(db, &tasks, locked, cache, is_retry).await?;
    let requests = tasks.iter().map(|task| &task.request);

    let loads_receipts = is_retry || cache.lock().repeated_key.is_recent();
    if loads_receipts {
        let ids = Vec::from_iter(requests.clone().filter_map(|request| Some(request.key?.id)));
        set.receipts = load::receipts(db, &ids).await?;
        if !set.receipts.is_empty() {
            cache.lock().repeated_key.set();
        }
    }

    let Decision { outcomes, changes } = match decide(&mut set, requests.clone()) {
        Ok(decision) => decision,
        // Cached rows may contradict the ones that were read.
        Err(_) if !is_retry => return Err(WorkError::Stale),
        Err(error) => return Err(error.into()),
    };

    if !loads_receipts {
        // The primary key finds a used idempotency key only if a receipt is inserted. Look up the rest.
        let unstored = requests
            .zip(&outcomes)
            .filter(|(_, outcome)| !outcome.is_final());
        let ids = Vec::from_iter(unstored.filter_map(|(request, _)| Some(request.key?.id)));
        if !load::receipts(db, &ids).await?.is_empty() {
            return Err(WorkError::IdempotencyKeyUsed);
        }
    }
    if !outcomes.iter().all(Outcome::is_replay) {
        match Write::new(&set, &changes, set.stocks.values())?
            .run(db)
            .await
        {
            Ok(true) => {}
            Ok(false) => return Err(WorkError::Stale),
            Err(error) if Failure::of(&error) == Failure::Conflict => {
                return Err(WorkError::IdempotencyKeyUsed);
            }
            // An order that changed after it was planned can make a counter negative.
            Err(error) if !is_retry && Failure::of(&error) == Failure::Rejected => {
                return Err(WorkError::Stale);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Executed {
        outcomes,
        stocks: set.stocks,
        has_events: changes.event_count > 0,
    })
}

/// Locks and reads the rows of the group's lock keys. Parks those that another transaction has locked.
async fn lock_rows(
    db: &mut PgConnection,
    call: &Call,
    cache: &StockCache,
) -> sqlx::Result<Map<Sku, Stock>> {
    let (group, keys) = (&call.request, call.locked_keys());
    let wait = group.wait().filter(|_| call.tx.attempt() == 1);
    if let Some(wait) = wait.filter(|_| !call.lease.is_locked()) {
        // Without a lock back end, instances take their turns in the queue for the rows.
        load::set_lock_timeout(db, wait).await?;
    }
    let waits = wait.is_some();
    if keys.contains(&&LockKey::Catalogue) {
        if waits {
            load::lock_catalogue(db).await?;
        } else if !load::try_lock_catalogue(db).await? {
            group.park([&LockKey::Catalogue]);
        }
    }
    let mut skus = Vec::from_iter(keys.iter().filter_map(|key| key.sku()).cloned());
    let stocks = match waits {
        true => load::stocks(db, &skus, Rows::Locked).await?,
        false => load::free_stocks(db, &skus).await?,
    };
    let stocks: Map<Sku, Stock> = load::by_sku(stocks).collect();
    cache.lock().compare(&stocks);

    skus.retain(|sku| !waits && !stocks.contains_key(sku));
    let busy = load::stocks(db, &skus, Rows::Read).await?;
    if !busy.is_empty() {
        cache.lock().other_writer.set();
        group.park(&Vec::from_iter(
            busy.into_iter().map(|stock| LockKey::Sku(stock.sku)),
        ));
    }
    Ok(stocks)
}

/// `locked` has the stock rows if they were read first.
async fn load_rows(
    db: &mut PgConnection,
    tasks: &[Arc<Task>],
    locked: Option<Map<Sku, Stock>>,
    cache: &StockCache,
    is_retry: bool,
) -> sqlx::Result<WorkingSet> {
    let requests = tasks.iter().map(|task| &task.request);
    let mut set = WorkingSet::default();
    let mut skus: Vec<Sku>;
    if is_retry {
        let ids: Vec<Uuid> = requests
            .clone()
            .filter_map(|request| request.command.order_id())
            .collect();
        set.orders = load::orders(db, &ids).await?;
        skus = requests
            .clone()
            .flat_map(|request| set.skus_of(&request.command))
            .collect();
    } else {
        let planned = tasks.iter().filter_map(|task| task.order.as_deref());
        set.orders = planned.map(|order| (order.id, order.clone())).collect();
        skus = tasks.iter().flat_map(|task| &task.skus).cloned().collect();
        let cached = &cache.lock().stocks;
        let unknown = tasks.iter().flat_map(|task| &task.unknown_skus);
        skus.extend(unknown.filter(|sku| cached.contains_key(sku)).cloned());
    }
    skus.sort_unstable();
    skus.dedup();

    // Rows that the plan did not foresee have no lock key. The version check guards them.
    let rows = match locked {
        Some(mut locked) => {
            set.stocks
                .extend(skus.iter().filter_map(|sku| locked.remove_entry(sku)));
            Rows::Locked
        }
        None => {
            let cached = &cache.lock().stocks;
            set.stocks.extend(load::by_sku(
                skus.iter()
                    .filter_map(|sku| cached.get(sku).cloned())
                    .collect(),
            ));
            add_members(&mut set.stocks, cached);
            Rows::Read
        }
    };
    load::stocks_and_pools(db, &mut set.stocks, &skus, rows).await?;
    // A choice's level events depend on all its members, so a group that may emit them locks those.
    let is_order =
        |request: &Request| matches!(request.command, Command::Place(_) | Command::Order(..));
    if set.stocks.len() > skus.len() && requests.clone().all(is_order) {
        let unnamed = set
            .stocks
            .keys()
            .filter(|sku| skus.binary_search(sku).is_err());
        set.unnamed = unnamed.cloned().collect();
    }

    let is_exact = requests
        .clone()
        .any(|request| request.command.needs_exact_time());
    let estimate = cache.lock().now().filter(|_| !is_exact);
    set.now = match estimate {
        Some(now) => now,
        None => load::clock(db)
            .await
            .inspect(|now| cache.lock().set_clock(*now))?,
    };
    load::related_rows(db, &mut set, requests).await?;
    Ok(set)
}

/// Adds the cached members of large choices, and their pools, which no task names.
fn add_members(stocks: &mut Map<Sku, Stock>, cached: &Map<Sku, Stock>) {
    let choices = stocks.values().filter(|stock| stock.is_large_choice());
    let members = choices
        .flat_map(Stock::sources)
        .filter_map(|sku| cached.get(sku));
    for member in Vec::from_iter(members) {
        let pools = member.pools().filter_map(|sku| cached.get(sku));
        for stock in pools.chain([member]) {
            stocks
                .entry(stock.sku.clone())
                .or_insert_with(|| stock.clone());
        }
    }
}
