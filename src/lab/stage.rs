//! What the workers of one run share.

use std::{
    panic::Location,
    sync::{Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use super::report::Event;
use crate::txlock::{ConfigError, LockOptions, Locks, RedisHandle, Transactions};

pub const TICKETS: i64 = 100;
/// Bounds every wait, so that a fault in a scenario cannot hang the lab.
pub const WAIT_MAX: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    Broken,
    Cured,
}

pub struct Stage {
    pub variant: Variant,
    pub sku: String,
    pub pool: PgPool,
    pub redis: RedisHandle,
    pub options: LockOptions,
    pub locks: Locks,
    pub transactions: Transactions,
    /// Cues force the interleaving. Each is given once and stays given.
    pub b_may_start: CancellationToken,
    /// B has read the stock, or has found the lock busy.
    pub b_has_looked: CancellationToken,
    /// A has finished, or has found the lock busy.
    pub a_is_done: CancellationToken,
    /// Where the scenario chose between its mistake and its cure.
    pub choice: OnceLock<&'static Location<'static>>,
    events: Mutex<Vec<(Instant, char, String)>>,
}

impl Stage {
    pub fn new(
        variant: Variant,
        sku: String,
        pool: PgPool,
        redis: RedisHandle,
    ) -> Result<Self, ConfigError> {
        let options = LockOptions {
            timeout: WAIT_MAX,
            ..LockOptions::default()
        };
        Ok(Self {
            variant,
            sku,
            locks: Locks::redis(redis.clone(), options.clone())?,
            options,
            transactions: Transactions::new(pool.clone()),
            b_may_start: CancellationToken::new(),
            b_has_looked: CancellationToken::new(),
            a_is_done: CancellationToken::new(),
            pool,
            redis,
            choice: OnceLock::new(),
            events: Mutex::default(),
        })
    }

    pub fn record(&self, worker: char, what: String) {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        events.push((Instant::now(), worker, what));
    }

    pub fn take_timeline(&self, start: Instant) -> Vec<Event> {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        let event = |(at, worker, what): (Instant, _, _)| Event {
            at_ms: (at - start).as_millis() as u64,
            worker,
            what,
        };
        events
            .drain(..)
            .filter(|e| e.0 >= start)
            .map(event)
            .collect()
    }

    /// The Redis list that stands for a message broker.
    pub fn mailbox(&self) -> String {
        format!("messages:{}", self.sku)
    }
}
