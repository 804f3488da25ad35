//! The business rules: types and the decision function. No I/O, no async, no clock.

mod answer;
mod changes;
mod command;
mod count;
mod decide;
mod etag;
mod idempotency;
mod json;
mod keyed_command;
mod movement;
mod order;
mod order_request;
mod order_view;
mod outcome;
mod problem;
mod sale_state;
mod shortage;
mod stock;
mod stock_request;
mod stock_view;
mod tracking;
mod values;
mod working_set;

pub use answer::Answer;
pub use changes::{Changes, EventType, StockChange};
pub use command::{Command, CommandKind, Origin, Request, Transition};
pub use count::{Count, CountedAt, LastCount};
pub use decide::{Decision, ImportRow, Imported, decide};
pub use etag::ETag;
pub use idempotency::{IdempotencyKey, Placed, Receipt, Recorded};
pub use json::{list, parse, to_json};
pub use keyed_command::{KeyedCommand, NoFields};
pub use movement::{Cause, Movement, MovementDetails};
pub use order::{Line, Order, OrderDetails, RefundRecord, RefundedUnits, Shipment, Status, Units};
pub use order_request::{
    Confirmation, Extension, Item, KeyedOrder, NewOrder, OrderEdit, Refund, RefundItem, ShipItem,
    Shipping,
};
pub use order_view::{OrderEvent, OrderView, Refusal};
pub use outcome::{Outcome, Success};
pub use problem::{BrokenInvariant, Code, Problem, RowError, ShortItem};
pub use sale_state::SaleState;
pub use shortage::Shortage;
pub use stock::{Counters, Draw, Rules, Stock};
pub use stock_request::{Adjustment, LINES_MAX, MEMBERS_MAX, NewStock, StockPatch, Transfer};
pub use stock_view::{StockSnapshot, StockView, TransferView};
pub use tracking::{Level, LimitEpoch, Tracking};
pub use values::{Delta, HoldSeconds, Label, Multiple, Note, Quantity, Sku, Time, Total};
pub use working_set::WorkingSet;

/// A hash map with a fast, randomly seeded hasher.
pub type Map<K, V> = foldhash::HashMap<K, V>;
