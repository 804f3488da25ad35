//! An order and the record of what it consumed.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::IntoStaticStr;
use utoipa::ToSchema;
use uuid::Uuid;

use super::json::is_default;
use super::{Draw, Item, Label, NewOrder, Note, Sku, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = OrderStatus)]
pub enum Status {
    Held,
    Confirmed,
    Shipped,
    Cancelled,
    Expired,
    Refunded,
}

impl Status {
    pub const ALL: [Self; 6] = [
        Self::Held,
        Self::Confirmed,
        Self::Shipped,
        Self::Cancelled,
        Self::Expired,
        Self::Refunded,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Units of one SKU that an order took, with the same pools and through the same choice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub sku: Sku,
    pub quantity: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refunded: i64,
    /// The pools as they were when the stock was taken, so that an edit cannot corrupt a refund.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub draws_from: Vec<Draw>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen_for: Option<Sku>,
    /// All units that have shipped, including those that were returned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shipped: i64,
    /// The units that are both in `shipped` and in `refunded`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returned: i64,
}

impl Line {
    pub fn new(sku: &Sku, quantity: i64) -> Self {
        Self {
            sku: sku.clone(),
            quantity,
            refunded: 0,
            draws_from: Vec::new(),
            chosen_for: None,
            shipped: 0,
            returned: 0,
        }
    }

    /// The lines of `items` that name no choice, without their pools.
    pub fn summed(items: &[Item]) -> Vec<Self> {
        let mut lines = Vec::with_capacity(items.len());
        for item in items {
            Self::new(&item.sku, item.quantity.get()).add_to(&mut lines);
        }
        lines
    }

    /// Adds its units to the line with the same SKU, choice and pools, or else appends it.
    pub fn add_to(self, lines: &mut Vec<Self>) {
        let is_alike =
            |line: &&mut Self| line.is_same_item(&self) && line.draws_from == self.draws_from;
        match lines.iter_mut().find(is_alike) {
            Some(line) => line.quantity += self.quantity,
            None => lines.push(self),
        }
    }

    pub fn is_same_item(&self, other: &Self) -> bool {
        self.sku == other.sku && self.chosen_for == other.chosen_for
    }

    /// Whether `sku` is its SKU, or the choice that it was taken for.
    pub fn is_named(&self, sku: &Sku) -> bool {
        self.sku == *sku || self.chosen_for.as_ref() == Some(sku)
    }

    /// Shipped, and not refunded.
    pub fn still_shipped(&self) -> i64 {
        self.shipped - self.returned
    }

    /// Neither shipped nor refunded.
    pub fn unshipped(&self) -> i64 {
        self.remaining() - self.still_shipped()
    }

    /// As [`Self::takes`], and the choice: each SKU whose rules apply to this line.
    pub fn counts_for(&self) -> impl Iterator<Item = (&Sku, i64)> {
        self.takes()
            .chain(self.chosen_for.iter().map(|choice| (choice, 1)))
    }

    pub fn remaining(&self) -> i64 {
        self.quantity - self.refunded
    }

    /// Each SKU that one unit of this line takes, and how many units of it.
    pub fn takes(&self) -> impl Iterator<Item = (&Sku, i64)> {
        let pools = self
            .draws_from
            .iter()
            .map(|draw| (&draw.sku, draw.quantity.get()));
        std::iter::once((&self.sku, 1)).chain(pools)
    }
}

/// Units of one SKU in a shipment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Units {
    pub sku: Sku,
    pub quantity: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Shipment {
    pub shipment_reference: Option<Label>,
    pub shipped_at: Time,
    pub items: Vec<Units>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RefundedUnits {
    pub sku: Sku,
    pub quantity: i64,
    /// How many of them had shipped.
    pub shipped: i64,
}

/// A refund that was made.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RefundRecord {
    pub refunded_at: Time,
    pub items: Vec<RefundedUnits>,
    pub restock: bool,
    pub restock_to: Option<Sku>,
    pub reason: Option<Note>,
}

/// What happens to an order after it is placed, stored as one JSON column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrderDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_reference: Option<Label>,
    /// Payments already reported as refused; `None` is one without a reference.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_payments: Vec<Option<Label>>,
    /// Those of them that were refused because a SKU was archived. They stay refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_as_archived: Vec<Label>,
    /// A late payment found the stock gone, so the hold cannot be paid any more.
    #[serde(rename = "expired_for_good", skip_serializing_if = "is_default")]
    pub expiry_is_final: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shipments: Vec<Shipment>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refunds: Vec<RefundRecord>,
    /// How often its items changed.
    #[serde(skip_serializing_if = "is_default")]
    pub edits: u32,
    /// What the first answer named, if it had members of a choice and the items changed later.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub first_lines: Vec<Line>,
    #[serde(skip_serializing_if = "is_default")]
    pub customer_erased: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub id: Uuid,
    pub status: Status,
    pub customer: Option<Label>,
    pub reference: Option<Label>,
    pub lines: Vec<Line>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub details: OrderDetails,
    pub version: i32,
    /// How many events this order has had, which lets the audit find a missing one.
    pub events: i32,
}

impl Order {
    /// The order as first answered. A replay calls this again instead of storing the answer.
    pub fn placed(id: Uuid, request: &NewOrder, lines: Vec<Line>, at: Time) -> Self {
        let expires_at = request.hold_seconds.map(|hold| at.plus_seconds(hold.get()));
        Self {
            id,
            status: expires_at.map_or(Status::Confirmed, |_| Status::Held),
            customer: request.customer.clone(),
            reference: request.reference.clone(),
            lines,
            created_at: at,
            expires_at,
            details: OrderDetails::default(),
            version: 0,
            events: 0,
        }
    }

    pub fn revision(&self) -> u32 {
        self.details.edits + 1
    }

    /// Gives a paid order the status that follows from its lines.
    pub(super) fn update_paid_status(&mut self) {
        self.status = if self.lines.iter().any(|line| line.unshipped() > 0) {
            Status::Confirmed
        } else if self.lines.iter().any(|line| line.remaining() > 0) {
            Status::Shipped
        } else {
            Status::Refunded
        };
    }
}

/// The SKUs and quantities of `lines`, for a replay. Empty if no line is from a choice, as the
/// request then has all of them.
pub(super) fn chosen_lines(lines: &[Line]) -> Vec<Line> {
    if lines.iter().all(|line| line.chosen_for.is_none()) {
        return Vec::new();
    }
    let as_taken = |line: &Line| Line {
        chosen_for: line.chosen_for.clone(),
        ..Line::new(&line.sku, line.quantity)
    };
    lines.iter().map(as_taken).collect()
}
