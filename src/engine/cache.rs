//! What an instance remembers between groups to save round trips.
//!
//! Nothing here is trusted: each write checks the versions of the rows that it relied on, and
//! the primary key on receipts catches an idempotency key that was assumed new.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::domain::{Map, Sku, Stock, Time};

const STOCKS_MAX: usize = 200_000;
/// How long groups read first after a conflict, and how long a reading of the database's clock is used.
const RECENT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct StockCache(Arc<Mutex<Cached>>);

#[derive(Default)]
pub struct Cached {
    pub stocks: Map<Sku, Stock>,
    /// Another writer changed or locked a row. For a while, groups read their rows first.
    pub other_writer: LastSeen,
    /// An idempotency key came twice. For a while, groups look their keys up first.
    pub repeated_key: LastSeen,
    clock: Option<(Time, Instant)>,
}

#[derive(Default)]
pub struct LastSeen(Option<Instant>);

impl LastSeen {
    pub fn set(&mut self) {
        self.0 = Some(Instant::now());
    }

    pub fn is_recent(&self) -> bool {
        self.0.is_some_and(|at| at.elapsed() < RECENT)
    }
}

impl StockCache {
    pub fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cached {
    /// `stocks` are the rows as a commit left or found them.
    pub fn replace(&mut self, stocks: Map<Sku, Stock>) {
        self.make_room();
        self.stocks.extend(stocks);
    }

    /// `stocks` were read without a lock, so a cached row may be newer.
    pub fn add_missing(&mut self, stocks: &Map<Sku, Stock>) {
        self.make_room();
        for (sku, stock) in stocks {
            self.stocks
                .entry(sku.clone())
                .or_insert_with(|| stock.clone());
        }
    }

    fn make_room(&mut self) {
        if self.stocks.len() > STOCKS_MAX {
            self.stocks.clear();
        }
    }

    /// Notes another writer if `read` differs from what is cached.
    pub fn compare(&mut self, read: &Map<Sku, Stock>) {
        let has_moved = |stock: &Stock| {
            let cached = self.stocks.get(&stock.sku);
            cached.is_some_and(|cached| cached.version != stock.version)
        };
        if read.values().any(has_moved) {
            self.other_writer.set();
        }
    }

    /// The database's time, estimated from a recent reading. It is never ahead.
    pub fn now(&self) -> Option<Time> {
        let (time, at) = self.clock?;
        let elapsed = Some(at.elapsed()).filter(|elapsed| *elapsed < RECENT)?;
        Some((time.get() + elapsed).into())
    }

    pub fn set_clock(&mut self, time: Time) {
        self.clock = Some((time, Instant::now()));
    }
}
