//! The bodies that clients send about orders.
//!
//! Their serialised form is a stored fingerprint: see [`super::stock_request`] before you add a field.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::rust::{double_option, unwrap_or_skip};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::json::{list, objects};
use super::{Code, HoldSeconds, LINES_MAX, Label, Note, Problem, Quantity, Sku, Time, Total};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub sku: Sku,
    pub quantity: Quantity,
    /// For a choice: the members to try first.
    #[serde(
        default,
        deserialize_with = "list::<0, LINES_MAX, _, _>",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[schema(max_items = 100)]
    pub prefer: Vec<Sku>,
    /// For a choice: false if one member must fill the whole line.
    #[serde(default, with = "unwrap_or_skip")]
    #[schema(nullable = false)]
    pub split: Option<bool>,
}

impl Item {
    pub fn may_split(&self) -> bool {
        self.split.unwrap_or(true)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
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
    /// The order's `revision` that was paid for. Required once it is past 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub revision: Option<u32>,
}

/// The fields to change. `null` removes a customer or a reference.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"customer": "c-17"})))]
pub struct OrderEdit {
    /// The whole new list. As in the order, a `quantity` includes shipped and refunded units.
    #[serde(default, deserialize_with = "some_lines")]
    #[schema(min_items = 1, max_items = 100, nullable = false)]
    pub items: Option<Vec<Item>>,
    #[serde(
        default,
        with = "double_option",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Label>)]
    pub customer: Option<Option<Label>>,
    #[serde(
        default,
        with = "double_option",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<Label>)]
    pub reference: Option<Option<Label>>,
    /// Whether the caller may also edit a confirmed order.
    #[serde(skip)]
    pub is_by_admin: bool,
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
    /// Required with `items`. A repeat of it ships nothing more.
    pub shipment_reference: Option<Label>,
    /// Without it, all that is left to ship.
    #[serde(
        default,
        deserialize_with = "some_lines",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(min_items = 1, max_items = 100, nullable = false)]
    pub items: Option<Vec<ShipItem>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ShipItem {
    pub sku: Sku,
    pub quantity: Quantity,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RefundItem {
    pub sku: Sku,
    pub quantity: Quantity,
    /// How many of them had shipped. Without it, unshipped units are refunded first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shipped: Option<Total>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"restock": true})))]
pub struct Refund {
    /// Without it, all that is not yet refunded.
    #[serde(default, deserialize_with = "some_lines")]
    #[schema(min_items = 1, max_items = 100, nullable = false)]
    pub items: Option<Vec<RefundItem>>,
    /// True puts the units back on sale; false writes them off. Required if they have shipped,
    /// and otherwise true by default.
    #[serde(
        default,
        deserialize_with = "unwrap_or_skip::deserialize",
        serialize_with = "true_if_absent"
    )]
    #[schema(nullable = false)]
    pub restock: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Note>,
    /// Adds the units to this SKU instead, such as one for returns that await inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restock_to: Option<Sku>,
}

/// Release 0.1.0 wrote an absent `restock` as `true` in its fingerprints.
fn true_if_absent<S: Serializer>(flag: &Option<bool>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(flag.unwrap_or(true))
}

fn lines<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    objects::<1, LINES_MAX, _, _>(from)
}

fn some_lines<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<T>>, D::Error> {
    lines(from).map(Some)
}
