//! The business rules: types and the decision function. No I/O, no async, no clock.

mod answer;
mod books;
mod changes;
mod command;
mod decide;
mod json;
mod order;
mod problem;
mod request;
mod stock;
mod values;

pub use answer::{Answer, Key, Receipt, Recorded};
pub use books::Books;
pub use changes::{Cause, Changes, EventLine, EventType, Movement, StockChange};
pub use command::{Command, Request, Transition};
pub use decide::{Decision, decide};
pub use json::{list, parse, to_json};
pub use order::{Line, Order, OrderDetails, OrderView, Shipment, Status};
pub use problem::{Code, Problem, RowError};
pub use request::{
    Adjustment, Confirmation, Extension, Item, KeyedOrder, MAX_LINES, NewOrder, NewStock, Refund,
    Shipping, StockPatch,
};
pub use stock::{Counters, Draw, Rules, Stock, StockView};
pub use values::{Delta, HoldSeconds, Label, Multiple, Note, Quantity, Sku, Time, Total};

/// A hash map with a fast, randomly seeded hasher.
pub type Map<K, V> = foldhash::HashMap<K, V>;
