//! A SKU as clients see it, with the figures that come from its pools and members.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Counters, Draw, ETag, Map, Note, Quantity, SaleState, Sku, Stock, Time, Total, to_json,
};

/// A SKU. `total = available + held + sold`.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Stock, examples(json!({
    "sku": "early-bird", "name": "Early bird", "total": 100, "available": 90, "held": 4,
    "sold": 6, "shipped": 0, "on_hand": 100, "orderable": 90, "version": 7, "max_per_order": null,
    "max_per_customer": 4, "sale_starts_at": null, "sale_ends_at": null, "paused": false,
    "draws_from": [{"sku": "hall", "quantity": 1}], "choose_from": [], "low_stock_at": null,
    "archived": false, "sale_state": "open", "blocked_by": null
})))]
pub struct StockView<'a> {
    pub sku: &'a Sku,
    pub name: Option<&'a Note>,
    pub total: i64,
    pub available: i64,
    pub held: i64,
    pub sold: i64,
    /// The part of `sold` that has left the warehouse.
    pub shipped: i64,
    /// The units on the shelf: `total - shipped`.
    pub on_hand: i64,
    /// How many units fit in this SKU, or in its members, and in all that they draw from.
    pub orderable: i64,
    pub version: i64,
    pub max_per_order: Option<Quantity>,
    pub max_per_customer: Option<Quantity>,
    pub sale_starts_at: Option<Time>,
    pub sale_ends_at: Option<Time>,
    pub paused: bool,
    pub draws_from: &'a [Draw],
    /// The members of a choice, whose counters are their sums.
    pub choose_from: &'a [Sku],
    pub low_stock_at: Option<Total>,
    pub archived: bool,
    /// Whether it can be ordered now, with its pools and members taken into account.
    pub sale_state: SaleState,
    /// The pool that causes `sale_state`.
    pub blocked_by: Option<&'a Sku>,
}

/// Both SKUs after a transfer.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = TransferResult)]
pub struct TransferView<'a> {
    pub from: StockView<'a>,
    pub to: StockView<'a>,
}

/// A SKU at one moment, which needs no other row to be shown.
#[derive(Clone, Debug)]
pub struct StockSnapshot {
    stock: Stock,
    counters: Counters,
    orderable: i64,
    sale_state: SaleState,
    blocked_by: Option<Sku>,
}

impl StockSnapshot {
    pub fn view(&self) -> StockView<'_> {
        let state = (self.sale_state, self.blocked_by.as_ref());
        self.stock.view_with(self.counters, self.orderable, state)
    }

    pub fn etag(&self) -> ETag {
        if !self.stock.has_sources() {
            return ETag::Version(self.stock.version);
        }
        let mut hash = [0; 8];
        let body = to_json(&self.view());
        blake3::Hasher::new()
            .update(body.as_bytes())
            .finalize_xof()
            .fill(&mut hash);
        ETag::Hashed(self.stock.version, u64::from_le_bytes(hash))
    }
}

/// In each of these, `stocks` holds the SKU's pools, or its members and their pools.
impl Stock {
    pub fn view<'a>(&'a self, stocks: &'a Map<Sku, Stock>, now: Time) -> StockView<'a> {
        self.view_with(
            self.shown_counters(stocks),
            self.orderable(stocks),
            self.sale_state(stocks, now),
        )
    }

    pub fn snapshot(&self, stocks: &Map<Sku, Stock>, now: Time) -> StockSnapshot {
        let (sale_state, blocked_by) = self.sale_state(stocks, now);
        StockSnapshot {
            sale_state,
            blocked_by: blocked_by.cloned(),
            stock: self.clone(),
            counters: self.shown_counters(stocks),
            orderable: self.orderable(stocks),
        }
    }

    /// What a line could get, as far as only the counters decide: from the SKU or one member, or
    /// from the members in order.
    pub fn orderable(&self, stocks: &Map<Sku, Stock>) -> i64 {
        let fits = |stock: &Self, taken: &Map<&Sku, i64>| {
            let left = |it: &Self| it.counters.available() - taken.get(&it.sku).unwrap_or(&0);
            let fits_in = |draw: &Draw| stocks.get(&draw.sku).map_or(0, left) / draw.quantity.get();
            let pools = stock.rules.draws_from.iter().map(fits_in);
            pools.fold(left(stock), i64::min)
        };
        // A member can be a pool of another. Without pools, nothing is shared.
        let has_pools = self.members(stocks).any(Self::has_sources);
        let (nothing, mut taken) = (Map::default(), Map::default());
        let (mut alone, mut together) = (fits(self, &nothing), 0);
        for member in self.members(stocks) {
            let units = fits(member, &taken);
            together += units;
            if has_pools {
                alone = alone.max(fits(member, &nothing));
                *taken.entry(&member.sku).or_default() += units;
                for draw in &member.rules.draws_from {
                    *taken.entry(&draw.sku).or_default() += units * draw.quantity.get();
                }
            }
        }
        alone.max(together)
    }

    /// A choice's own counters are all 0.
    pub(super) fn shown_counters(&self, stocks: &Map<Sku, Stock>) -> Counters {
        let members = self.members(stocks);
        members.fold(self.counters, |sum, member| sum + member.counters)
    }

    pub(super) fn members<'a>(
        &'a self,
        stocks: &'a Map<Sku, Stock>,
    ) -> impl Iterator<Item = &'a Stock> + Clone {
        self.rules
            .choose_from
            .iter()
            .filter_map(|sku| stocks.get(sku))
    }

    fn view_with<'a>(
        &'a self,
        counters: Counters,
        orderable: i64,
        (sale_state, blocked_by): (SaleState, Option<&'a Sku>),
    ) -> StockView<'a> {
        let rules = &*self.rules;
        StockView {
            sku: &self.sku,
            name: rules.name.as_ref(),
            total: counters.total,
            available: counters.available(),
            held: counters.held,
            sold: counters.sold,
            shipped: counters.shipped,
            on_hand: counters.on_hand(),
            orderable,
            version: self.version,
            max_per_order: rules.max_per_order,
            max_per_customer: rules.max_per_customer,
            sale_starts_at: rules.sale_starts_at,
            sale_ends_at: rules.sale_ends_at,
            paused: rules.paused,
            draws_from: &rules.draws_from,
            choose_from: &rules.choose_from,
            low_stock_at: rules.low_stock_at,
            archived: rules.archived,
            sale_state,
            blocked_by,
        }
    }
}
