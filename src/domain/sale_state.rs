//! Whether a SKU can be ordered, and if not, why.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Map, Rules, Sku, Stock, Time};

/// Of several that apply, the last in this list is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SaleState {
    Open,
    SoldOut,
    NotStarted,
    Ended,
    Paused,
    Archived,
}

impl Rules {
    /// What these rules alone say, whatever the stock.
    pub fn sale_state(&self, now: Time) -> SaleState {
        match (self.sale_starts_at, self.sale_ends_at) {
            _ if self.archived => SaleState::Archived,
            _ if self.paused => SaleState::Paused,
            (_, Some(end)) if now >= end => SaleState::Ended,
            (Some(start), _) if now < start => SaleState::NotStarted,
            _ => SaleState::Open,
        }
    }

    pub fn has_window(&self) -> bool {
        self.sale_starts_at.is_some() || self.sale_ends_at.is_some()
    }
}

impl Stock {
    /// Its state, and the pool that causes it. A choice that is open has that of its best member.
    pub fn sale_state<'a>(
        &self,
        stocks: &'a Map<Sku, Stock>,
        now: Time,
    ) -> (SaleState, Option<&'a Sku>) {
        if self.is_choice() {
            let members = self
                .members(stocks)
                .map(|member| member.state_with_pools(stocks, now));
            return match self.rules.sale_state(now) {
                SaleState::Open => members.min().unwrap_or((SaleState::SoldOut, None)),
                own => (own, None),
            };
        }
        self.state_with_pools(stocks, now)
    }

    fn state_with_pools<'a>(
        &self,
        stocks: &'a Map<Sku, Stock>,
        now: Time,
    ) -> (SaleState, Option<&'a Sku>) {
        let state_for = |stock: &Self, units: i64| match stock.rules.sale_state(now) {
            SaleState::Open if stock.counters.available() < units => SaleState::SoldOut,
            state => state,
        };
        let mut worst = (state_for(self, 1), None);
        for draw in &self.rules.draws_from {
            let pool = stocks.get(&draw.sku);
            let state = pool.map_or(SaleState::SoldOut, |pool| {
                state_for(pool, draw.quantity.get())
            });
            if state > worst.0 {
                worst = (state, pool.map(|pool| &pool.sku));
            }
        }
        worst
    }
}
