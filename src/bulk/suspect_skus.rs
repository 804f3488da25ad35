//! Finds new SKUs that are probably mistakes, such as a barcode that a spreadsheet has rounded.

use foldhash::HashSet;
use sqlx::PgConnection;

use super::cells::is_rounded_number;
use super::columns::{LOCATION, SKU};
use super::report::Fault;
use super::sheet::Row;
use crate::domain::{Map, Sku, WorkingSet};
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

/// Takes the rows that would create such a SKU out of `rows`.
pub async fn take(
    db: &mut PgConnection,
    rows: &mut Vec<&Row>,
    set: &WorkingSet,
) -> sqlx::Result<Vec<Fault>> {
    let is_new = |sku: &Sku| !set.stocks.contains_key(sku);
    let mut named: HashSet<&Sku> = HashSet::default();
    for row in rows.iter() {
        named.extend(row.choice().into_iter().chain([&row.sku]));
    }
    let new: Vec<&Sku> = named.iter().copied().filter(|sku| is_new(sku)).collect();
    let mut lookalikes = stock::lookalikes(db, &new).await?;
    // A file that has both spellings means both.
    lookalikes.retain(|_, similar| !named.contains(similar));
    let members = set
        .stocks
        .values()
        .flat_map(|stock| &stock.rules.choose_from);
    let unnamed = members.filter(|member| !named.contains(member));
    let by_lower_case: Map<String, &Sku> =
        unnamed.map(|it| (it.as_str().to_lowercase(), it)).collect();

    let of_sku = |sku: &Sku| {
        Some(if let Some(similar) = lookalikes.get(sku) {
            format!(
                "{sku} differs from the SKU {similar} only in leading zeros or in how accents or spaces are encoded: spell it the same, or create it through the API"
            )
        } else if is_rounded_number(sku.as_str()) {
            format!("{sku} is a number that a spreadsheet has rounded: format the column as text")
        } else if is_sum_label(sku.as_str()) {
            format!("{sku} looks like a row of sums: delete it, or create the SKU through the API")
        } else {
            return None;
        })
    };
    // A second spelling of a location would put its units on sale twice.
    let of_location = |sku: &Sku| {
        let similar = by_lower_case.get(&sku.as_str().to_lowercase())?;
        Some(format!(
            "{sku} differs from the SKU {similar} only in letter case: spell it the same, or create it through the API"
        ))
    };
    let mut faults = Vec::new();
    rows.retain(|row| {
        let skus = row.choice().into_iter().chain([&row.sku]);
        let in_sku = skus.filter(|sku| is_new(sku)).find_map(of_sku);
        let is_new_member = row.choice().is_some() && is_new(&row.sku);
        let found = in_sku
            .map(|detail| (SKU, detail))
            .or_else(|| Some((LOCATION, is_new_member.then(|| of_location(&row.sku))??)));
        let Some((column, detail)) = found else {
            return true;
        };
        faults.push(Fault::invalid(row.number, Some(&row.sku), column, detail));
        false
    });
    Ok(faults)
}

fn is_sum_label(text: &str) -> bool {
    let text = text.trim_end_matches(':');
    SUM_LABELS
        .iter()
        .any(|label| label.eq_ignore_ascii_case(text))
}
