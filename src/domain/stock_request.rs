//! The bodies that clients send about stock.
//!
//! Their serialised form is the fingerprint stored with an idempotency key, so a field that is
//! added must go last and be skipped when absent.

use serde::{Deserialize, Deserializer, Serialize};
use serde_with::rust::{double_option, unwrap_or_skip};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::json::{is_default, list, objects};
use super::{Count, CountedAt, Delta, Draw, Note, Quantity, Sku, Time, Total};

pub const LINES_MAX: usize = 100;
pub const MEMBERS_MAX: usize = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"sku": "early-bird", "name": "Early bird", "total": 100})))]
pub struct NewStock {
    pub sku: Sku,
    /// Required, except for a choice.
    #[serde(default, with = "unwrap_or_skip")]
    #[schema(nullable = false)]
    pub total: Option<Total>,
    pub name: Option<Note>,
    pub max_per_order: Option<Quantity>,
    pub max_per_customer: Option<Quantity>,
    pub sale_starts_at: Option<Time>,
    pub sale_ends_at: Option<Time>,
    #[serde(default)]
    pub paused: bool,
    #[serde(default, deserialize_with = "draws")]
    #[schema(max_items = 100)]
    pub draws_from: Vec<Draw>,
    /// Makes the SKU a choice among these, in order of preference, with no stock of its own.
    #[serde(
        default,
        deserialize_with = "members",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schema(max_items = 1000)]
    pub choose_from: Vec<Sku>,
    /// `stock.low` is emitted when `orderable` falls to this or below.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low_stock_at: Option<Total>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub archived: bool,
}

/// The fields to change. `null` removes a name, a limit, a sale time or `low_stock_at`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"max_per_order": 6})))]
pub struct StockPatch {
    #[serde(default, with = "unwrap_or_skip")]
    #[schema(nullable = false)]
    pub total: Option<Total>,
    /// Refuses the change if `total` is no longer this.
    pub expected_total: Option<Total>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Note>)]
    pub name: Option<Option<Note>>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Quantity>)]
    pub max_per_order: Option<Option<Quantity>>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Quantity>)]
    pub max_per_customer: Option<Option<Quantity>>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Time>)]
    pub sale_starts_at: Option<Option<Time>>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Time>)]
    pub sale_ends_at: Option<Option<Time>>,
    #[serde(default, with = "unwrap_or_skip")]
    #[schema(nullable = false)]
    pub paused: Option<bool>,
    #[serde(default, deserialize_with = "some_draws")]
    #[schema(nullable = false, max_items = 100)]
    pub draws_from: Option<Vec<Draw>>,
    #[serde(default, deserialize_with = "some_members")]
    #[schema(nullable = false, max_items = 1000)]
    pub choose_from: Option<Vec<Sku>>,
    #[serde(default, with = "double_option")]
    #[schema(value_type = Option<Total>)]
    pub low_stock_at: Option<Option<Total>>,
    /// Lets `draws_from` grow although units are held or sold. Those take nothing more from a pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_earlier_sales: bool,
    /// Refuses orders and the payment of holds, and leaves the SKU out of lists and exports.
    #[serde(default, with = "unwrap_or_skip")]
    #[schema(nullable = false)]
    pub archived: Option<bool>,
    /// Shown on the movement.
    pub reason: Option<Note>,
}

/// Either `delta`, or a count of the shelf with `counted` and `counted_at`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"delta": 50, "reason": "Second batch arrived"})))]
pub struct Adjustment {
    pub delta: Option<Delta>,
    /// Units on the shelf, including those held or sold and not yet shipped.
    pub counted: Option<Total>,
    /// Always refused, but part of stored fingerprints: a request that had it still replays.
    #[schema(ignore)]
    pub shipped_at_count: Option<Total>,
    pub reason: Option<Note>,
    /// When you counted: an RFC 3339 time, or `now`. Required once the SKU has ever shipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples("now"))]
    pub counted_at: Option<CountedAt>,
}

/// Moves available units from one SKU to another.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Transfer {
    pub from: Sku,
    pub to: Sku,
    pub quantity: Quantity,
    pub reason: Option<Note>,
}

impl Adjustment {
    pub fn count(&self) -> Option<Count> {
        let at = self.counted_at;
        self.counted.map(|units| Count { units, at })
    }
}

impl NewStock {
    /// The same fields as a patch on an empty SKU.
    pub(super) fn as_patch(&self) -> StockPatch {
        StockPatch {
            total: self.total,
            expected_total: None,
            name: Some(self.name.clone()),
            max_per_order: Some(self.max_per_order),
            max_per_customer: Some(self.max_per_customer),
            sale_starts_at: Some(self.sale_starts_at),
            sale_ends_at: Some(self.sale_ends_at),
            paused: Some(self.paused),
            draws_from: Some(self.draws_from.clone()),
            choose_from: Some(self.choose_from.clone()),
            low_stock_at: Some(self.low_stock_at),
            ignore_earlier_sales: false,
            archived: Some(self.archived),
            reason: None,
        }
    }
}

fn draws<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Draw>, D::Error> {
    objects::<0, LINES_MAX, _, _>(from)
}

fn some_draws<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Draw>>, D::Error> {
    draws(from).map(Some)
}

fn members<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Sku>, D::Error> {
    list::<0, MEMBERS_MAX, _, _>(from)
}

fn some_members<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Sku>>, D::Error> {
    members(from).map(Some)
}
