//! Reading what counts of the shelf are checked against.

use sqlx::PgConnection;
use sqlx::postgres::PgBindIterExt;

use super::citus;
use crate::domain::{LastCount, Request, Sku, Time, WorkingSet};

/// How much the shelf changed since the count's time, without the corrections of other counts.
/// Before its first movement, a SKU's shelf is taken to hold its first total.
///
/// The ledger is read backwards from the version that was loaded, as far as the count's time. A SKU
/// that has not moved since costs one index probe, and gives no row. The subqueries refer to `last`,
/// so that Citus can run them on its shard. With a plain `=`, the planner may hash the whole ledger.
const SHELF_CHANGES: &str = r#"
    SELECT u.sku, u.at, (
        last.total - last.shipped
        - coalesce(before.on_hand, (SELECT (movements->0->>2)::bigint FROM ledger WHERE sku = last.sku ORDER BY version LIMIT 1))
        - (SELECT coalesce(sum((m->>2)::bigint), 0) FROM ledger, json_array_elements(movements) AS m
           WHERE sku = last.sku AND version > coalesce(before.version, 0) AND version <= last.version
             AND strpos(movements::text, '["counted"') > 0 AND m->>0 = 'counted')
    )::bigint
    FROM unnest($1::text[], $2::timestamptz[], $3::bigint[]) AS u(sku, at, version)
    JOIN ledger last ON last.sku = ANY(ARRAY[u.sku]) AND last.version = ANY(ARRAY[u.version]) AND last.at > u.at
    LEFT JOIN LATERAL (
        SELECT version, total - shipped AS on_hand FROM ledger
        WHERE sku = last.sku AND version <= last.version AND at <= u.at ORDER BY version DESC LIMIT 1
    ) AS before ON true"#;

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
    citus::wait_for_workers(db).await?;
    // Not kept, as a plan made for a short ledger could read all of it for each count.
    let changes: Vec<(Sku, Time, i64)> = sqlx::query_as(SHELF_CHANGES)
        .persistent(false)
        .bind(timed.iter().map(|(sku, ..)| *sku).bind_iter())
        .bind(timed.iter().map(|(_, time, _)| *time).bind_iter())
        .bind(timed.iter().map(|(.., version)| *version).bind_iter())
        .fetch_all(db)
        .await?;
    let changes = changes
        .into_iter()
        .map(|(sku, time, units)| ((sku, time), units));
    set.shelf_changes.extend(changes);
    Ok(())
}
