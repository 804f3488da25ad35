//! The business rules: types and the decision function. No I/O, no async, no clock.

mod answer;
mod changes;
mod command;
mod count;
mod decide;
mod etag;
mod idempotency;
mod json;
mod order;
mod outcome;
mod problem;
mod request;
mod stock;
mod stock_view;
mod tracking;
mod values;
mod working_set;

pub use answer::Answer;
pub use changes::{Cause, Changes, EventLine, EventType, Movement, StockChange};
pub use command::{Command, Request, Transition};
pub use count::{Count, CountedAt, LastCount};
pub use decide::{Decision, ImportRow, Imported, decide};
pub use etag::ETag;
pub use idempotency::{IdempotencyKey, IdempotencyKey as Key, Receipt, Recorded};
pub use json::{list, parse, to_json};
pub use order::{Line, Order, OrderDetails, OrderView, Shipment, Status};
pub use outcome::{Outcome, Success};
pub use problem::{BrokenInvariant, Code, Problem, RowError, Shortage};
pub use request::{
    Adjustment, Confirmation, Extension, Item, KeyedOrder, MAX_LINES, MAX_MEMBERS, NewOrder,
    NewStock, Refund, Shipping, StockPatch,
};
pub use stock::{Counters, Draw, Rules, Stock};
pub use stock_view::{StockSnapshot, StockView};
pub use tracking::{Level, LimitEpoch, Tracking};
pub use values::{Delta, HoldSeconds, Label, Multiple, Note, Quantity, Sku, Time, Total};
pub use working_set::WorkingSet;

/// A hash map with a fast, randomly seeded hasher.
pub type Map<K, V> = foldhash::HashMap<K, V>;
