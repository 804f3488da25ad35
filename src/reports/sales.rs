//! Units sold, refunded and expired per SKU and period.

use std::collections::{BTreeMap, BTreeSet};

use super::summary::{self, minute_of};
use crate::bulk;
use crate::domain::{Code, Map, Problem, Sku, Time};
use crate::store::orders::ledger;
use crate::store::orders::rollup::{Summary, Tail};
use crate::store::orders::sales::{self, Row, Scope, Units};
use crate::store::{Pool, load};

const ROWS_MAX: usize = 250_000;

/// By period, then by SKU. A SKU has no row for a period in which all its figures are 0.
pub async fn report(pool: &Pool, mut scope: Scope) -> Result<Vec<Row>, Problem> {
    scope.from = scope.from.map(minute_of);
    if scope.time_zone != "UTC" {
        periods(pool, &scope, vec![chrono::Utc::now().into()]).await?;
    }
    let shown_as = shown_as(pool, &scope.skus).await?;
    let counted = Vec::from_iter(shown_as.keys().cloned());
    let counted = (!scope.skus.is_empty()).then_some(&*counted);
    let (mut rows, tails) = sales::rolled_up(pool, &scope, counted, ROWS_MAX as i64 + 1).await?;
    check_size(rows.len())?;
    rows.extend(not_rolled_up(pool, &scope, tails).await?);

    let mut sums = BTreeMap::<(Time, &Sku), Units>::new();
    for row in &rows {
        let own = std::slice::from_ref(&row.sku);
        for sku in shown_as.get(&row.sku).map_or(own, Vec::as_slice) {
            *sums.entry((row.period, sku)).or_default() += row.units;
        }
        check_size(sums.len())?;
    }
    sums.retain(|_, units| *units != Units::default());
    let rows = sums.into_iter().map(|((period, sku), units)| Row {
        sku: sku.clone(),
        period,
        units,
    });
    Ok(rows.collect())
}

fn check_size(rows: usize) -> Result<(), Problem> {
    if rows <= ROWS_MAX {
        return Ok(());
    }
    Err(Code::InvalidRequest.because(format!(
        "the report has more than {ROWS_MAX} rows: ask for fewer SKUs, a shorter time or longer periods"
    )))
}

/// The SKUs whose sales count, each with those of `skus` under which they show. A choice shows the
/// sums of its members.
async fn shown_as(pool: &Pool, skus: &[Sku]) -> sqlx::Result<Map<Sku, Vec<Sku>>> {
    let stocks = pool
        .run(async |db| load::stocks(db, skus, load::Rows::Read).await)
        .await?;
    let mut shown_as = Map::<Sku, Vec<Sku>>::default();
    for stock in &stocks {
        let counted = match stock.is_choice() {
            true => &stock.rules.choose_from,
            false => std::slice::from_ref(&stock.sku),
        };
        for sku in counted {
            let shown = shown_as.entry(sku.clone()).or_default();
            shown.push(stock.sku.clone());
        }
    }
    Ok(shown_as)
}

async fn not_rolled_up(pool: &Pool, scope: &Scope, tails: Vec<Tail>) -> Result<Vec<Row>, Problem> {
    let is_wanted = |minute: Time| {
        scope.from.is_none_or(|from| from <= minute) && scope.to.is_none_or(|to| minute < to)
    };
    let mut summary = Summary::default();
    for step in summary::steps(tails) {
        for commit in ledger::commits(pool, &step).await? {
            if is_wanted(minute_of(commit.at)) {
                summary::add(&mut summary, &commit);
            }
        }
    }
    let minutes = BTreeSet::from_iter(summary.minutes.keys().map(|(_, minute)| *minute));
    let periods = periods(pool, scope, Vec::from_iter(minutes)).await?;
    let rows = summary
        .minutes
        .into_iter()
        .map(|((sku, minute), sums)| Row {
            sku,
            period: periods[&minute],
            units: sums.units,
        });
    Ok(rows.collect())
}

async fn periods(
    pool: &Pool,
    scope: &Scope,
    minutes: Vec<Time>,
) -> Result<Map<Time, Time>, Problem> {
    // Postgres would also take `UTC+2`, and read it as two hours west.
    let is_name = |c: char| c.is_ascii_alphabetic() || "/_-".contains(c);
    let periods = match scope.time_zone.chars().all(is_name) {
        true => sales::periods(pool, scope, minutes).await?,
        false => None,
    };
    periods.ok_or_else(|| {
        Code::InvalidRequest
            .because("query parameter time_zone: must be a name such as UTC or Europe/Berlin")
    })
}

pub fn to_csv(rows: &[Row]) -> Result<Vec<u8>, Problem> {
    let heading = ["sku", "period", "sold", "refunded", "expired"].map(String::from);
    let cells = |Row { sku, period, units }: &Row| {
        [
            bulk::guard(sku.as_str()),
            period.to_string(),
            units.sold.to_string(),
            units.refunded.to_string(),
            units.expired.to_string(),
        ]
    };
    // The mark makes Excel read UTF-8. Quotes keep a cell whole whatever separator it expects.
    let mut file = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer("\u{feff}".as_bytes().to_vec());
    let failure = |error: &dyn std::error::Error| {
        Code::InternalError.because(format!("cannot write the file: {error}"))
    };
    for record in std::iter::once(heading).chain(rows.iter().map(cells)) {
        file.write_record(record).map_err(|error| failure(&error))?;
    }
    file.into_inner().map_err(|error| failure(&error))
}
