//! One SKU: its counters and its selling rules.

use std::ops::{Add, Neg, Sub};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::json::is_default;
use super::{Multiple, Note, Quantity, Sku, Time, Total, Tracking, to_json};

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

    pub fn on_hand(self) -> i64 {
        self.total - self.shipped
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
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub name: Option<Note>,
    pub max_per_order: Option<Quantity>,
    pub max_per_customer: Option<Quantity>,
    pub sale_starts_at: Option<Time>,
    pub sale_ends_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub draws_from: Vec<Draw>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choose_from: Vec<Sku>,
    pub low_stock_at: Option<Total>,
    #[serde(skip_serializing_if = "is_default")]
    pub archived: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub tracking: Tracking,
}

impl Rules {
    /// The fields in which these differ from `old`, with their new values.
    pub fn changed_from(&self, old: &Self) -> serde_json::Map<String, serde_json::Value> {
        let mut changed = serde_json::Map::new();
        macro_rules! compare {
            ($($field:ident)+) => {
                let Self { $($field,)+ tracking: _ } = self;
                $(if *$field != old.$field {
                    changed.insert(stringify!($field).into(), serde_json::json!($field));
                })+
            };
        }
        compare!(name max_per_order max_per_customer sale_starts_at sale_ends_at paused draws_from
            choose_from low_stock_at archived);
        changed
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stock {
    pub sku: Sku,
    pub counters: Counters,
    /// Goes up by one with each movement.
    pub version: i64,
    /// Change them with [`Self::set_rules`].
    pub rules: Arc<Rules>,
    /// The rules as they are stored. A write compares them, and so notices an edit by hand.
    pub rules_json: Arc<str>,
}

impl Stock {
    /// A SKU before its first movement.
    pub fn blank(sku: &Sku) -> Self {
        Self {
            sku: sku.clone(),
            counters: Counters::default(),
            version: 0,
            rules: Arc::default(),
            rules_json: "{}".into(),
        }
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.rules_json = to_json(&rules).into();
        self.rules = Arc::new(rules);
    }

    pub fn pools(&self) -> impl Iterator<Item = &Sku> {
        self.rules.draws_from.iter().map(|draw| &draw.sku)
    }

    /// The SKUs that its `orderable` comes from: its pools, or its members.
    pub fn sources(&self) -> impl Iterator<Item = &Sku> {
        self.pools().chain(&self.rules.choose_from)
    }

    pub fn has_sources(&self) -> bool {
        self.sources().next().is_some()
    }

    /// Whether live orders may count for its limit. A choice has no counters, so assume it.
    pub fn may_have_sales(&self) -> bool {
        self.counters.committed() > 0 || self.is_choice() || self.rules.tracking.was_choice
    }

    pub fn is_choice(&self) -> bool {
        !self.rules.choose_from.is_empty()
    }
}
