//! What an instance remembers between groups to save round trips.
//!
//! Nothing here is trusted: each write checks the versions of the rows that it relied on, and
//! the primary key on receipts catches a key that was assumed new.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::domain::{Map, Sku, Stock, Time};

const MOST_STOCKS: usize = 200_000;
/// How long a wrong guess stops the guessing, and how long a reading of the clock is used.
const SHORT_WHILE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Remembered>>);

#[derive(Default)]
pub struct Remembered {
    pub stocks: Map<Sku, Stock>,
    /// Another writer changed a remembered row: read and lock rows instead.
    pub other_writer: Lately,
    /// A key came twice: look keys up instead.
    pub repeated_key: Lately,
    clock: Option<(Time, Instant)>,
}

#[derive(Default)]
pub struct Lately(Option<Instant>);

impl Lately {
    pub fn note(&mut self) {
        self.0 = Some(Instant::now());
    }

    pub fn happened(&self) -> bool {
        self.0.is_some_and(|at| at.elapsed() < SHORT_WHILE)
    }
}

impl Memory {
    pub fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Remembered {
    pub fn recall(&self, skus: &[Sku]) -> Map<Sku, Stock> {
        let known = skus.iter().filter_map(|sku| self.stocks.get(sku));
        known
            .map(|stock| (stock.sku.clone(), stock.clone()))
            .collect()
    }

    pub fn remember(&mut self, stocks: Map<Sku, Stock>) {
        if self.stocks.len() > MOST_STOCKS {
            self.stocks.clear();
        }
        self.stocks.extend(stocks);
    }

    /// Notes another writer if `read` differs from what is remembered.
    pub fn compare(&mut self, read: &Map<Sku, Stock>) {
        let moved = |stock: &Stock| {
            self.stocks
                .get(&stock.sku)
                .is_some_and(|old| old.version != stock.version)
        };
        if read.values().any(moved) {
            self.other_writer.note();
        }
    }

    /// The database's time, counted on from a recent reading. It is never ahead.
    pub fn now(&self) -> Option<Time> {
        let (time, at) = self.clock?;
        let elapsed = Some(at.elapsed()).filter(|elapsed| *elapsed < SHORT_WHILE)?;
        Some((time.get() + elapsed).into())
    }

    pub fn set_clock(&mut self, time: Time) {
        self.clock = Some((time, Instant::now()));
    }
}
