//! What a decision wants written: movements, orders, receipts and events.

use std::fmt::Write;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Label, LastCount, Map, Movement, Sku, Stock};

macro_rules! event_types {
    // As a `literal`, the name would be hidden from the OpenAPI derive.
    ($($variant:ident $name:tt,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        pub enum EventType { $(#[serde(rename = $name)] $variant,)* }

        impl EventType {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

event_types! {
    OrderHeld "order.held",
    OrderConfirmed "order.confirmed",
    OrderExtended "order.extended",
    OrderCancelled "order.cancelled",
    OrderExpired "order.expired",
    OrderShipped "order.shipped",
    OrderRefunded "order.refunded",
    OrderConfirmRefused "order.confirm_refused",
    OrderPaymentRecorded "order.payment_recorded",
    OrderEdited "order.edited",
    StockCreated "stock.created",
    StockChanged "stock.changed",
    StockSoldOut "stock.sold_out",
    StockBackInStock "stock.back_in_stock",
    StockLow "stock.low",
}

#[derive(Clone, Debug)]
pub struct StockChange {
    /// The row as it was read; `None` for a new SKU.
    pub before: Option<Stock>,
    /// Empty if only its [`Tracking`](super::Tracking) changed.
    pub movements: Vec<Movement>,
}

/// Names the rows that changed. Their new values are in the [`WorkingSet`](super::WorkingSet).
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub stocks: Map<Sku, StockChange>,
    /// Orders that changed, each with the version that was read; 0 for a new one.
    pub orders: Map<Uuid, i32>,
    /// The idempotency keys that got a receipt, in order. An order's id is also its key's id.
    pub receipts: Vec<Uuid>,
    pub customer_units: HashSet<(Label, Sku)>,
    /// The new last count of each SKU that was counted. Its stock row may not have changed.
    pub counts: Map<Sku, LastCount>,
    /// SKUs whose level, or that of a SKU that depends on them, is to be checked after the commit.
    pub level_checks: HashSet<Sku>,
    /// One [`EventLine`](crate::txlock::outbox::EventLine) per line. Its number is the count of the
    /// order's events so far, or the SKU's version.
    pub events: String,
    pub event_count: i32,
}

impl Changes {
    pub(super) fn emit(
        &mut self,
        event: EventType,
        subject: &str,
        number: i64,
        data: &str,
        traceparent: Option<&str>,
    ) {
        // Writing to a String cannot fail.
        let _ = write!(self.events, "{}\t{subject}\t{number}\t{data}", event.name());
        if let Some(traceparent) = traceparent {
            self.events.extend(["\t", traceparent]);
        }
        self.events.push('\n');
        self.event_count += 1;
    }
}
