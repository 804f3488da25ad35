//! Reading what counts of the shelf are checked against.

use sqlx::PgConnection;
use sqlx::postgres::PgBindIterExt;

use crate::domain::{LastCount, Request, Sku, Time, WorkingSet};

/// The shelf now, less the shelf at the count's time, less other counts' corrections in between.
/// Before its first movement, a SKU's shelf is taken to hold its first total.
///
/// The ledger is read backwards from the version that was loaded, as far as the count's time. A SKU
/// that has not moved since costs one index probe, and gives no row.
const SHELF_CHANGES: &str = r#"
    SELECT u.sku, u.at, (
        (SELECT total - shipped FROM ledger WHERE sku = u.sku AND version <= u.version ORDER BY version DESC LIMIT 1)
        - coalesce(before.on_hand, (SELECT (movements->0->>2)::bigint FROM ledger WHERE sku = u.sku ORDER BY version LIMIT 1))
        - (SELECT coalesce(sum((m->>2)::bigint), 0) FROM ledger, json_array_elements(movements) AS m
           WHERE sku = u.sku AND version > coalesce(before.version, 0) AND version <= u.version
             AND strpos(movements::text, '["counted"') > 0 AND m->>0 = 'counted')
    )::bigint
    FROM unnest($1::text[], $2::timestamptz[], $3::bigint[]) AS u(sku, at, version)
    LEFT JOIN LATERAL (
        SELECT version, total - shipped AS on_hand FROM ledger
        WHERE sku = u.sku AND version <= u.version AND at <= u.at ORDER BY version DESC LIMIT 1
    ) AS before ON true
    WHERE before.version IS DISTINCT FROM u.version"#;

/// Fills in `last_counts` and `shelf_changes`, in two queries however many counts there are.
pub async fn load<'a>(
    db: &mut PgConnection,
    set: &mut WorkingSet,
    requests: impl Iterator<Item = &'a Request>,
) -> sqlx::Result<()> {
    let (mut skus, mut timed) = (Vec::new(), Vec::new());
    for (sku, count) in requests.filter_map(|request| request.command.count()) {
        skus.push(sku);
        if let (Some(stock), Some(time)) = (set.stocks.get(sku), count.time()) {
            timed.push((sku, time, stock.version));
        }
    }
    if skus.is_empty() {
        return Ok(());
    }
    let last: Vec<(Sku, Time, i64)> =
        sqlx::query_as("SELECT sku, counted_at, version FROM stock_counts WHERE sku = ANY($1)")
            .bind(skus)
            .fetch_all(&mut *db)
            .await?;
    let last = last
        .into_iter()
        .map(|(sku, at, version)| (sku, LastCount { at, version }));
    set.last_counts.extend(last);
    if timed.is_empty() {
        return Ok(());
    }
    // Null for a stock row that was inserted by hand, and has no ledger.
    let changes: Vec<(Sku, Time, Option<i64>)> = sqlx::query_as(SHELF_CHANGES)
        .bind(timed.iter().map(|(sku, ..)| *sku).bind_iter())
        .bind(timed.iter().map(|(_, time, _)| *time).bind_iter())
        .bind(timed.iter().map(|(.., version)| *version).bind_iter())
        .fetch_all(db)
        .await?;
    let changes = changes
        .into_iter()
        .filter_map(|(sku, time, units)| Some(((sku, time), units?)));
    set.shelf_changes.extend(changes);
    Ok(())
}
