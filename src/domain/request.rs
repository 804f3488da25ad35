//! The bodies that clients send.
//!
//! Their serialised form is the fingerprint stored with an idempotency key, so a field that is
//! added must go last and be skipped when absent.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::json::objects;
use super::{Code, Delta, Draw, HoldSeconds, Label, Note, Problem, Quantity, Sku, Time, Total};

pub const MAX_LINES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub sku: Sku,
    pub quantity: Quantity,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"items": [{"sku": "sample-ticket", "quantity": 1}]})))]
pub struct NewOrder {
    #[serde(deserialize_with = "lines")]
    #[schema(min_items = 1, max_items = 100)]
    pub items: Vec<Item>,
    pub customer: Option<Label>,
    pub reference: Option<Label>,
    /// Holds the stock for this long. Without it the order is confirmed at once.
    pub hold_seconds: Option<HoldSeconds>,
}

/// An order that carries its own idempotency key, as in a batch.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyedOrder {
    #[schema(required, nullable = false, min_length = 1, max_length = 255)]
    pub idempotency_key: Option<String>,
    #[serde(deserialize_with = "lines")]
    #[schema(min_items = 1, max_items = 100)]
    pub items: Vec<Item>,
    pub customer: Option<Label>,
    pub reference: Option<Label>,
    pub hold_seconds: Option<HoldSeconds>,
}

impl KeyedOrder {
    pub fn split(self) -> Result<(String, NewOrder), Problem> {
        let Self {
            idempotency_key,
            items,
            customer,
            reference,
            hold_seconds,
        } = self;
        let missing =
            || Code::IdempotencyKeyRequired.because("idempotency_key: each order needs one");
        let key = idempotency_key
            .filter(|key| !key.is_empty())
            .ok_or_else(missing)?;
        Ok((
            key,
            NewOrder {
                items,
                customer,
                reference,
                hold_seconds,
            },
        ))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"payment_reference": "pay-1"})))]
pub struct Confirmation {
    pub payment_reference: Option<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Extension {
    /// At most 14 days after the order was placed. A hold is never shortened.
    pub expires_at: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"shipment_reference": "parcel-1"})))]
pub struct Shipping {
    pub shipment_reference: Option<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"restock": true})))]
pub struct Refund {
    /// Without it, all that is not yet refunded.
    #[serde(default, deserialize_with = "some_lines")]
    #[schema(min_items = 1, max_items = 100, nullable = false)]
    pub items: Option<Vec<Item>>,
    /// True puts the units back on sale; false writes them off.
    #[serde(default = "yes")]
    #[schema(default = true)]
    pub restock: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"sku": "early-bird", "name": "Early bird", "total": 100})))]
pub struct NewStock {
    pub sku: Sku,
    pub total: Total,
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
}

/// The fields to change. `null` removes a name, a limit or a sale time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"max_per_order": 6})))]
pub struct StockPatch {
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(nullable = false)]
    pub total: Option<Total>,
    /// Refuses the change if `total` is no longer this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_total: Option<Total>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Note>)]
    pub name: Option<Option<Note>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Quantity>)]
    pub max_per_order: Option<Option<Quantity>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Quantity>)]
    pub max_per_customer: Option<Option<Quantity>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Time>)]
    pub sale_starts_at: Option<Option<Time>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Time>)]
    pub sale_ends_at: Option<Option<Time>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(nullable = false)]
    pub paused: Option<bool>,
    #[serde(
        default,
        deserialize_with = "some_draws",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(nullable = false, max_items = 100)]
    pub draws_from: Option<Vec<Draw>>,
}

/// Either `delta`, or a stock-take with `counted` and `shipped_at_count`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"delta": 50, "reason": "Second batch arrived"})))]
pub struct Adjustment {
    pub delta: Option<Delta>,
    /// Units on the shelf, including those held or sold and not yet shipped.
    pub counted: Option<Total>,
    /// The SKU's `shipped` when you counted. May be left out while nothing has shipped.
    pub shipped_at_count: Option<Total>,
    pub reason: Option<Note>,
}

impl NewStock {
    /// The same fields as a patch on an empty SKU.
    pub(super) fn as_patch(&self) -> StockPatch {
        StockPatch {
            total: Some(self.total),
            expected_total: None,
            name: Some(self.name.clone()),
            max_per_order: Some(self.max_per_order),
            max_per_customer: Some(self.max_per_customer),
            sale_starts_at: Some(self.sale_starts_at),
            sale_ends_at: Some(self.sale_ends_at),
            paused: Some(self.paused),
            draws_from: Some(self.draws_from.clone()),
        }
    }
}

fn yes() -> bool {
    true
}

/// Tells a field that is `null` from one that is absent.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn lines<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Item>, D::Error> {
    objects::<1, MAX_LINES, _, _>(from)
}

fn some_lines<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Item>>, D::Error> {
    lines(from).map(Some)
}

fn draws<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Draw>, D::Error> {
    objects::<0, MAX_LINES, _, _>(from)
}

fn some_draws<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Draw>>, D::Error> {
    draws(from).map(Some)
}
