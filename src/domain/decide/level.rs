//! The events that follow `orderable`.
//!
//! A SKU that moves gets them in the same commit. One whose pool or member moved gets them from a
//! later [`Command::CheckLevel`](crate::domain::Command::CheckLevel), so that a sale never has to
//! load the SKUs that share its pool.

use super::{Decided, Decider};
use crate::domain::{EventType, Level, Sku, Success};

impl Decider<'_> {
    pub(super) fn check_level(&mut self, sku: &Sku) -> Decided<Success> {
        for (source, needed) in self
            .stock_in_path(sku)?
            .unwatched_sources(&self.rows.stocks)
        {
            self.update_tracking(&source, |tracking| {
                tracking.watched_below = needed.max(tracking.watched_below);
            })?;
        }
        self.emit_level(sku)?;
        Ok(Success::Done)
    }

    pub(super) fn emit_level(&mut self, sku: &Sku) -> Decided<()> {
        let stock = self.loaded(sku)?;
        let (old, new) = (stock.rules.tracking.level, stock.level(&self.rows.stocks));
        if old == new {
            return Ok(());
        }
        if old == Level::InStock && stock.rules.low_stock_at.is_some() {
            self.emit_stock(sku, EventType::StockLow)?;
        }
        if new == Level::SoldOut {
            self.emit_stock(sku, EventType::StockSoldOut)?;
        } else if old == Level::SoldOut || new == Level::InStock {
            self.emit_stock(sku, EventType::StockBackInStock)?;
        }
        self.update_tracking(sku, |tracking| tracking.level = new)
    }
}
