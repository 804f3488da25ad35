//! The columns of the file: how each is written, and how each is read.

use super::cells;
use crate::domain::{Note, StockPatch, StockView, to_json};

type Read = fn(&str, &mut StockPatch) -> Result<(), String>;

pub struct Column {
    pub name: &'static str,
    pub write: fn(&StockView) -> String,
    /// `None` for the SKU, which names the row, and for live counters, which an import leaves alone.
    pub read: Option<Read>,
}

pub const SKU: &str = "sku";

macro_rules! column {
    ($name:expr, $write:expr) => {
        Column {
            name: $name,
            write: $write,
            read: None,
        }
    };
    ($name:expr, $write:expr, $field:ident = $read:expr) => {
        Column {
            name: $name,
            write: $write,
            read: Some(|cell, patch| $read(cell).map(|value| patch.$field = value)),
        }
    };
}

/// An empty cell clears a field that can be null, and leaves any other as it is.
pub const COLUMNS: &[Column] = &[
    column!(SKU, |s| cells::guard(s.sku.as_str())),
    column!(
        "name",
        |s| cells::guard(s.name.map_or("", Note::as_str)),
        name = |c| Note::new(&cells::unguard(c)).map(|n| Some(Some(n)))
    ),
    column!("total", |s| s.total.to_string(), total = cells::number),
    column!(
        "expected_total",
        |s| s.total.to_string(),
        expected_total = cells::number
    ),
    column!("available", |s| s.available.to_string()),
    column!("held", |s| s.held.to_string()),
    column!("sold", |s| s.sold.to_string()),
    column!("shipped", |s| s.shipped.to_string()),
    column!("orderable", |s| s.orderable.to_string()),
    column!("version", |s| s.version.to_string()),
    column!(
        "max_per_order",
        |s| or_empty(s.max_per_order.map(|n| n.get())),
        max_per_order = |c| cells::number(c).map(Some)
    ),
    column!(
        "max_per_customer",
        |s| or_empty(s.max_per_customer.map(|n| n.get())),
        max_per_customer = |c| cells::number(c).map(Some)
    ),
    column!(
        "sale_starts_at",
        |s| or_empty(s.sale_starts_at),
        sale_starts_at = |c| cells::time(c).map(Some)
    ),
    column!(
        "sale_ends_at",
        |s| or_empty(s.sale_ends_at),
        sale_ends_at = |c| cells::time(c).map(Some)
    ),
    column!("paused", |s| s.paused.to_string(), paused = cells::flag),
    column!(
        "draws_from",
        |s| or_empty(
            s.draws_from
                .first()
                .map(|_| cells::guard(&to_json(&s.draws_from)))
        ),
        draws_from = |c| cells::draws(c).map(Some)
    ),
];

/// The column that a heading names, whatever its case, spaces and punctuation.
pub fn named(heading: &str) -> Option<&'static Column> {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .filter(|c| c.is_alphanumeric())
            .map(|c| c.to_ascii_lowercase())
    }
    COLUMNS
        .iter()
        .find(|column| letters(column.name).eq(letters(heading)))
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
