//! An order as clients and events show it.

use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;
use uuid::Uuid;

use super::json::is_default;
use super::{Code, Label, Order, RefundRecord, Shipment, Sku, Status, Time};

#[skip_serializing_none]
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = OrderItem)]
struct ItemView<'a> {
    sku: &'a Sku,
    quantity: i64,
    refunded: i64,
    /// All units that have shipped, also those that came back.
    #[schema(nullable = false)]
    shipped: Option<i64>,
    /// The units that shipped and were then refunded. Absent if 0.
    #[serde(skip_serializing_if = "is_default")]
    returned: i64,
    /// The choice that this SKU was taken for.
    chosen_for: Option<&'a Sku>,
}

/// An order. Lines that named the same SKU are summed into one item. Empty lists are left out.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Order, examples(json!({
    "id": "5b0e1f0c-8c1d-8f43-9a55-0d3f6c2b7e19", "status": "held", "customer": "c-17",
    "reference": "cart-9", "items": [{"sku": "early-bird", "quantity": 2, "refunded": 0, "shipped": 0}],
    "created_at": "2030-05-01T10:00:00Z", "expires_at": "2030-05-01T10:10:00Z", "revision": 1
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
    /// 1, and one more with each change of items. Only an answer stored by 0.1.0 lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    revision: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payment_reference: Option<&'a Label>,
    /// The references of the first 100 refused payments; null for one that had none.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    refused_payments: &'a [Option<Label>],
    /// The latest of `shipments`.
    #[serde(skip_serializing_if = "Option::is_none")]
    shipment: Option<&'a Shipment>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    shipments: &'a [Shipment],
    /// The latest 100, oldest first.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    refunds: &'a [RefundRecord],
}

/// The `data` of an order's event: the order after the change.
#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct OrderEvent<'a> {
    #[serde(flatten)]
    pub order: OrderView<'a>,
    /// In `order.refunded`.
    pub refund: Option<&'a RefundRecord>,
    /// In `order.confirm_refused`.
    pub refusal: Option<Refusal<'a>>,
}

/// A payment that was refused, and should be given back.
#[derive(Serialize, ToSchema)]
pub struct Refusal<'a> {
    pub code: Code,
    pub payment_reference: Option<&'a Label>,
}

impl Order {
    pub fn view(&self) -> OrderView<'_> {
        let mut items: Vec<ItemView> = Vec::with_capacity(self.lines.len());
        for line in &self.lines {
            let (sku, chosen_for) = (&line.sku, line.chosen_for.as_ref());
            // An edit adds a second line for an item if its pools have changed.
            let mut earlier = items.iter_mut().take_while(|_| self.details.edits > 0);
            match earlier.find(|item| (item.sku, item.chosen_for) == (sku, chosen_for)) {
                Some(item) => {
                    item.quantity += line.quantity;
                    item.refunded += line.refunded;
                    item.shipped = item.shipped.map(|units| units + line.shipped);
                    item.returned += line.returned;
                }
                None => items.push(ItemView {
                    sku,
                    quantity: line.quantity,
                    refunded: line.refunded,
                    shipped: Some(line.shipped),
                    returned: line.returned,
                    chosen_for,
                }),
            }
        }
        OrderView {
            id: self.id,
            status: self.status,
            customer: self.customer.as_ref(),
            reference: self.reference.as_ref(),
            items,
            created_at: self.created_at,
            expires_at: self.expires_at,
            revision: Some(self.revision()),
            payment_reference: self.details.payment_reference.as_ref(),
            refused_payments: &self.details.refused_payments,
            shipment: self.details.shipments.last(),
            shipments: &self.details.shipments,
            refunds: &self.details.refunds,
        }
    }
}

impl OrderView<'_> {
    /// A new order as release 0.1.0 showed it.
    pub(super) fn without_later_fields(mut self) -> Self {
        self.revision = None;
        self.items.iter_mut().for_each(|item| item.shipped = None);
        self
    }
}
