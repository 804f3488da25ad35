//! The columns of the file: how each is written, and how each is read.

use super::cells;
use crate::domain::{CountedAt, Note, StockPatch, StockView, Total};

pub const SKU: &str = "sku";
pub const LOCATION: &str = "location";
pub const TOTAL: &str = "total";
pub const ON_HAND: &str = "on_hand";

/// What the cells of one row say.
#[derive(Default)]
pub struct Values {
    pub sku: String,
    pub location: String,
    pub on_hand: Option<Total>,
    pub counted_at: Option<CountedAt>,
    pub version: Option<i64>,
    pub patch: StockPatch,
}

type Read = fn(&str, &mut Values) -> Result<(), String>;

pub struct Column {
    pub name: &'static str,
    /// `None` if an export leaves it out.
    pub write: Option<fn(&StockView) -> String>,
    /// `None` for live counters, which an import leaves alone.
    pub read: Option<Read>,
}

macro_rules! column {
    ($name:expr $(, write $write:expr)? $(, read $($field:ident).+ = $read:expr)?) => {
        Column {
            name: $name,
            write: column!(@some $($write)?),
            read: column!(@some $(|cell, values| $read(cell).map(|value| values.$($field).+ = value))?),
        }
    };
    (@some) => { None };
    (@some $value:expr) => { Some($value) };
}

/// An empty cell clears a field that can be null, and leaves any other as it is.
pub const COLUMNS: &[Column] = &[
    column!(SKU, write |s| cells::guard(s.sku.as_str()), read sku = cells::text),
    column!(LOCATION, read location = cells::text),
    column!("name",
        write |s| cells::guard(s.name.map_or("", Note::as_str)),
        read patch.name = |c| Note::new(&cells::unguard(c)).map(|name| Some(name.trimmed()))),
    column!(TOTAL, write |s| s.total.to_string(), read patch.total = cells::units),
    column!("expected_total", write |s| s.total.to_string(), read patch.expected_total = cells::number),
    // Not exported: an export without its `total` would otherwise count every shelf.
    column!(ON_HAND, read on_hand = cells::units),
    column!("counted_at", read counted_at = cells::counted_at),
    column!("available", write | s | s.available.to_string()),
    column!("held", write | s | s.held.to_string()),
    column!("sold", write | s | s.sold.to_string()),
    column!("shipped", write | s | s.shipped.to_string()),
    column!("orderable", write | s | s.orderable.to_string()),
    column!("version", write |s| s.version.to_string(), read version = cells::version),
    column!("max_per_order",
        write |s| or_empty(s.max_per_order.map(|n| n.get())),
        read patch.max_per_order = |c| cells::number(c).map(Some)),
    column!("max_per_customer",
        write |s| or_empty(s.max_per_customer.map(|n| n.get())),
        read patch.max_per_customer = |c| cells::number(c).map(Some)),
    column!("sale_starts_at",
        write |s| or_empty(s.sale_starts_at),
        read patch.sale_starts_at = |c| cells::time(c).map(Some)),
    column!("sale_ends_at",
        write |s| or_empty(s.sale_ends_at),
        read patch.sale_ends_at = |c| cells::time(c).map(Some)),
    column!("paused", write |s| s.paused.to_string(), read patch.paused = cells::flag),
    column!("draws_from",
        write |s| cells::list(s.draws_from),
        read patch.draws_from = |c| cells::draws(c).map(Some)),
    column!("choose_from",
        write |s| cells::list(s.choose_from),
        read patch.choose_from = |c| cells::members(c).map(Some)),
    column!("low_stock_at",
        write |s| or_empty(s.low_stock_at.map(|n| n.get())),
        read patch.low_stock_at = |c| cells::number(c).map(Some)),
    column!("archived", write |s| s.archived.to_string(), read patch.archived = cells::flag),
];

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
