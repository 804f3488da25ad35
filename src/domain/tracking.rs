//! What the service remembers about a SKU for its own use.

use serde::{Deserialize, Serialize};

use super::json::is_default;
use super::{Map, Sku, Stock};

/// Stored inside the SKU's rules. A change to it alone is no movement, and keeps the version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracking {
    /// The level that the SKU's latest events reported.
    #[serde(skip_serializing_if = "is_default")]
    pub level: Level,
    /// While fewer units than this are available, a change can alter the level of a SKU that
    /// draws or chooses from this one. It is only ever raised.
    #[serde(skip_serializing_if = "is_default")]
    pub watched_below: i64,
    /// The pause came from a short count, so a count may lift it.
    #[serde(skip_serializing_if = "is_default")]
    pub paused_by_count: bool,
    /// Shipped units were refunded, so `shipped` may be 0 although the SKU has shipped.
    #[serde(skip_serializing_if = "is_default")]
    pub had_returns: bool,
    /// The version that last changed the rules, after the SKU was created.
    #[serde(skip_serializing_if = "is_default")]
    pub edited_version: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub limit_epoch: Option<LimitEpoch>,
    /// Goes up when a customer counter changes and the SKU does not move, so that the check of
    /// this row still guards the counter.
    #[serde(skip_serializing_if = "is_default")]
    pub counter_changes: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub was_choice: bool,
}

/// The time for which a SKU has had `max_per_customer` without a break. Customer counters are
/// written only during one, so a counter of another epoch is out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitEpoch {
    /// The version that set the limit.
    pub version: i64,
    /// If so, a customer without a counter may still have units, which are summed from their orders.
    pub had_sales: bool,
}

/// `orderable`, compared with 0 and `low_stock_at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    InStock,
    Low,
    SoldOut,
}

impl Stock {
    pub fn level(&self, stocks: &Map<Sku, Stock>) -> Level {
        match self.orderable(stocks) {
            ..=0 => Level::SoldOut,
            units if units <= self.low_threshold() => Level::Low,
            _ => Level::InStock,
        }
    }

    fn low_threshold(&self) -> i64 {
        self.rules.low_stock_at.map_or(0, |mark| mark.get())
    }

    /// The pools and members that could change this SKU's level unnoticed, each with the
    /// `watched_below` that it needs.
    pub(super) fn unwatched_sources(&self, stocks: &Map<Sku, Stock>) -> Vec<(Sku, i64)> {
        let members = self.members(stocks);
        let draws = members
            .clone()
            .chain([self])
            .flat_map(|stock| &stock.rules.draws_from);
        let pools = draws.filter_map(|draw| Some((stocks.get(&draw.sku)?, draw.quantity.get())));
        let sources = members.map(|member| (member, 1)).chain(pools);
        sources
            .map(|(source, each)| (source, each.saturating_mul(self.low_threshold() + 1)))
            .filter(|(source, needed)| source.rules.tracking.watched_below < *needed)
            .map(|(source, needed)| (source.sku.clone(), needed))
            .collect()
    }

    /// Whether [`Command::CheckLevel`](super::Command::CheckLevel) has anything to do.
    pub fn needs_level_check(&self, stocks: &Map<Sku, Stock>) -> bool {
        self.level(stocks) != self.rules.tracking.level
            || !self.unwatched_sources(stocks).is_empty()
    }

    /// `None` while no customer counters are kept.
    pub fn limit_epoch(&self) -> Option<LimitEpoch> {
        self.rules
            .max_per_customer
            .and(self.rules.tracking.limit_epoch)
    }
}
