//! An order and the record of what it consumed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::json::is_default;
use super::{Draw, Label, NewOrder, Sku, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
        match self {
            Self::Held => "held",
            Self::Confirmed => "confirmed",
            Self::Shipped => "shipped",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::Refunded => "refunded",
        }
    }
}

/// One SKU of an order, as stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub sku: Sku,
    pub quantity: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refunded: i64,
    /// The pools as they were when the stock was taken, so that an edit cannot corrupt a refund.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub draws_from: Vec<Draw>,
}

impl Line {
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

/// Units of one SKU in a shipment or a refund.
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

/// What happens to an order after it is placed, stored as one JSON column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrderDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_reference: Option<Label>,
    /// Payments already reported as refused; `None` is one without a reference.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_payments: Vec<Option<Label>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shipment: Option<Shipment>,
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

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = OrderItem)]
struct ItemView<'a> {
    sku: &'a Sku,
    quantity: i64,
    refunded: i64,
}

/// An order. Lines that named the same SKU are summed into one item.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Order, examples(json!({
    "id": "5b0e1f0c-8c1d-8f43-9a55-0d3f6c2b7e19", "status": "held", "customer": "c-17",
    "reference": "cart-9", "items": [{"sku": "early-bird", "quantity": 2, "refunded": 0}],
    "created_at": "2030-05-01T10:00:00Z", "expires_at": "2030-05-01T10:10:00Z"
})))]
pub struct OrderView<'a> {
    id: Uuid,
    status: Status,
    customer: Option<&'a Label>,
    reference: Option<&'a Label>,
    items: Vec<ItemView<'a>>,
    created_at: Time,
    /// When the hold ends or ended; null unless the order is held or expired.
    expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payment_reference: Option<&'a Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shipment: Option<&'a Shipment>,
}

impl Order {
    /// The order as first answered. A replay calls this again instead of storing the answer.
    pub fn placed(id: Uuid, request: &NewOrder, at: Time) -> Self {
        let mut lines: Vec<Line> = Vec::with_capacity(request.items.len());
        for item in &request.items {
            match lines.iter_mut().find(|line| line.sku == item.sku) {
                Some(line) => line.quantity += item.quantity.get(),
                None => lines.push(Line {
                    sku: item.sku.clone(),
                    quantity: item.quantity.get(),
                    refunded: 0,
                    draws_from: Vec::new(),
                }),
            }
        }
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

    pub fn view(&self) -> OrderView<'_> {
        let items = self.lines.iter().map(|line| ItemView {
            sku: &line.sku,
            quantity: line.quantity,
            refunded: line.refunded,
        });
        OrderView {
            id: self.id,
            status: self.status,
            customer: self.customer.as_ref(),
            reference: self.reference.as_ref(),
            items: items.collect(),
            created_at: self.created_at,
            expires_at: self.expires_at,
            payment_reference: self.details.payment_reference.as_ref(),
            shipment: self.details.shipment.as_ref(),
        }
    }

    /// The units that are not refunded, by SKU.
    pub fn remaining(&self) -> Vec<Units> {
        let left = self.lines.iter().filter(|line| line.remaining() > 0);
        left.map(|line| Units {
            sku: line.sku.clone(),
            quantity: line.remaining(),
        })
        .collect()
    }
}
