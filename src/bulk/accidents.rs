//! New SKUs that are more likely a spreadsheet's doing than the user's wish.

use sqlx::PgConnection;

use super::columns::SKU;
use super::sheet::{Faults, Row};
use crate::domain::{Code, Sku, WorkingSet};
use crate::store::stock;

const SUM_LABELS: [&str; 9] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "somme",
    "suma",
];

pub async fn find(db: &mut PgConnection, rows: &[Row], books: &WorkingSet) -> sqlx::Result<Faults> {
    let new = rows
        .iter()
        .filter(|row| !books.stocks.contains_key(&row.sku));
    let skus: Vec<&Sku> = new.clone().map(|row| &row.sku).collect();
    let lookalikes = stock::lookalikes(db, &skus).await?;
    let mut faults = Faults::default();
    for Row { number, sku, .. } in new {
        // A file that has both spellings means both.
        let twin = lookalikes
            .get(sku)
            .filter(|twin| !books.stocks.contains_key(twin));
        let detail = if let Some(twin) = twin {
            format!(
                "{sku} differs from the SKU {twin} only in leading zeros or in how accents or spaces are encoded: spell it the same, or create it through the API"
            )
        } else if is_rounded_number(sku.as_str()) {
            format!("{sku} is a number that a spreadsheet has rounded: format the column as text")
        } else if is_sum_label(sku.as_str()) {
            format!("{sku} looks like a row of sums: delete it, or create the SKU through the API")
        } else {
            continue;
        };
        faults.add(*number, SKU, Code::InvalidRequest, detail);
    }
    Ok(faults)
}

/// Whether `text` is what a spreadsheet makes of a long number, such as `4.00638E+12`.
fn is_rounded_number(text: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let parts = text
        .split_once("E+")
        .filter(|(_, exponent)| digits(exponent));
    parts.is_some_and(|(mantissa, _)| mantissa.splitn(2, ['.', ',']).all(digits))
}

fn is_sum_label(text: &str) -> bool {
    let text = text.trim_end_matches(':');
    SUM_LABELS
        .iter()
        .any(|label| label.eq_ignore_ascii_case(text))
}
