//! One SKU: its counters and its selling rules.

use std::ops::{Add, Neg, Sub};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Map, Multiple, Note, Quantity, Sku, Time};

/// A SKU's balances, or a change to them. `shipped` is a part of `sold`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub total: i64,
    pub held: i64,
    pub sold: i64,
    pub shipped: i64,
}

impl Counters {
    pub const fn new(total: i64, held: i64, sold: i64, shipped: i64) -> Self {
        Self {
            total,
            held,
            sold,
            shipped,
        }
    }

    pub fn committed(self) -> i64 {
        self.held + self.sold
    }

    pub fn available(self) -> i64 {
        self.total - self.committed()
    }

    pub fn times(self, n: i64) -> Self {
        Self::new(
            self.total * n,
            self.held * n,
            self.sold * n,
            self.shipped * n,
        )
    }
}

impl Add for Counters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(
            self.total + other.total,
            self.held + other.held,
            self.sold + other.sold,
            self.shipped + other.shipped,
        )
    }
}

impl Neg for Counters {
    type Output = Self;

    fn neg(self) -> Self {
        self.times(-1)
    }
}

impl Sub for Counters {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// Each unit sold also takes `quantity` units of the pool `sku`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Draw {
    pub sku: Sku,
    pub quantity: Multiple,
}

/// The catalogue part of a SKU, stored as one JSON column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Note>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_per_order: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_per_customer: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sale_starts_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sale_ends_at: Option<Time>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub draws_from: Vec<Draw>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stock {
    pub sku: Sku,
    pub counters: Counters,
    /// Goes up by one with each movement.
    pub version: i64,
    pub rules: Arc<Rules>,
}

/// A SKU. `total = available + held + sold`.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Stock, examples(json!({
    "sku": "early-bird", "name": "Early bird", "total": 100, "available": 90, "held": 4,
    "sold": 6, "shipped": 0, "orderable": 90, "version": 7, "max_per_order": null,
    "max_per_customer": 4, "sale_starts_at": null, "sale_ends_at": null, "paused": false,
    "draws_from": [{"sku": "hall", "quantity": 1}]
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
    /// How many units fit in this SKU and in all that it draws from.
    pub orderable: i64,
    pub version: i64,
    pub max_per_order: Option<Quantity>,
    pub max_per_customer: Option<Quantity>,
    pub sale_starts_at: Option<Time>,
    pub sale_ends_at: Option<Time>,
    pub paused: bool,
    pub draws_from: &'a [Draw],
}

impl Stock {
    pub fn pools(&self) -> impl Iterator<Item = &Sku> {
        self.rules.draws_from.iter().map(|draw| &draw.sku)
    }

    /// The public form. `stocks` holds the pools that this SKU draws from.
    pub fn view(&self, stocks: &Map<Sku, Stock>) -> StockView<'_> {
        let Counters {
            total,
            held,
            sold,
            shipped,
        } = self.counters;
        let rules = &*self.rules;
        let available = self.counters.available();
        let fits_in = |draw: &Draw| {
            let pool = stocks.get(&draw.sku);
            pool.map_or(0, |pool| pool.counters.available() / draw.quantity.get())
        };
        StockView {
            sku: &self.sku,
            name: rules.name.as_ref(),
            total,
            available,
            held,
            sold,
            shipped,
            orderable: rules
                .draws_from
                .iter()
                .map(fits_in)
                .fold(available, i64::min),
            version: self.version,
            max_per_order: rules.max_per_order,
            max_per_customer: rules.max_per_customer,
            sale_starts_at: rules.sale_starts_at,
            sale_ends_at: rules.sale_ends_at,
            paused: rules.paused,
            draws_from: &rules.draws_from,
        }
    }
}
