//! Reading the rows that a decision needs.

use sqlx::PgConnection;
use uuid::Uuid;

use super::codec::{order_columns, stock_columns};
use crate::domain::{Label, Map, Order, Receipt, Recorded, Sku, Stock, Time};

const CATALOGUE_LOCK: i64 = i64::from_be_bytes(*b"stocklkC");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Read,
    /// `FOR UPDATE`, in SKU order.
    Locked,
}

/// The time now, which `now()` is not: that is when the transaction began.
pub async fn clock(db: &mut PgConnection) -> sqlx::Result<Time> {
    sqlx::query_scalar("SELECT clock_timestamp()")
        .fetch_one(db)
        .await
}

pub async fn is_writable(db: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT NOT current_setting('transaction_read_only')::bool")
        .fetch_one(db)
        .await
}

pub async fn stocks(db: &mut PgConnection, skus: &[Sku], rows: Rows) -> sqlx::Result<Vec<Stock>> {
    if skus.is_empty() {
        return Ok(Vec::new());
    }
    let sql = match rows {
        Rows::Read => concat!(
            "SELECT ",
            stock_columns!(),
            " FROM stock WHERE sku = ANY($1)"
        ),
        Rows::Locked => concat!(
            "SELECT ",
            stock_columns!(),
            " FROM stock WHERE sku = ANY($1) ORDER BY sku FOR UPDATE"
        ),
    };
    sqlx::query_as(sql).bind(skus).fetch_all(db).await
}

/// Adds to `known` those of `skus` that it lacks, and then the pools of all of them.
pub async fn stocks_and_pools(
    db: &mut PgConnection,
    known: &mut Map<Sku, Stock>,
    skus: &[Sku],
    rows: Rows,
) -> sqlx::Result<()> {
    let mut missing: Vec<Sku> = skus
        .iter()
        .filter(|sku| !known.contains_key(sku))
        .cloned()
        .collect();
    known.extend(by_sku(stocks(db, &missing, rows).await?));
    let pools = skus
        .iter()
        .filter_map(|sku| known.get(sku))
        .flat_map(Stock::pools);
    missing = pools
        .filter(|pool| !known.contains_key(pool))
        .cloned()
        .collect();
    missing.sort_unstable();
    missing.dedup();
    known.extend(by_sku(stocks(db, &missing, rows).await?));
    Ok(())
}

pub fn by_sku(stocks: Vec<Stock>) -> impl Iterator<Item = (Sku, Stock)> {
    stocks.into_iter().map(|stock| (stock.sku.clone(), stock))
}

/// Keeps others from adding SKUs or pool links until this transaction ends.
pub async fn lock_catalogue(db: &mut PgConnection) -> sqlx::Result<()> {
    let lock = sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(CATALOGUE_LOCK);
    lock.execute(db).await.map(drop)
}

/// The SKUs that draw from any of `pools`.
pub async fn drawing_from(db: &mut PgConnection, pools: &[Sku]) -> sqlx::Result<Vec<Stock>> {
    if pools.is_empty() {
        return Ok(Vec::new());
    }
    // `IS TRUE` keeps the array a hashed subplan, instead of a list searched for each link.
    let sql = concat!(
        "SELECT ",
        stock_columns!(),
        " FROM stock WHERE rules ? 'draws_from' AND EXISTS (
            SELECT FROM jsonb_array_elements(rules->'draws_from') AS draw
            WHERE (draw->>'sku' IN (SELECT unnest($1::text[]))) IS TRUE)"
    );
    sqlx::query_as(sql).bind(pools).fetch_all(db).await
}

/// Those of `skus` whose rows another transaction has locked.
pub async fn locked_by_others(db: &mut PgConnection, skus: &[Sku]) -> sqlx::Result<Vec<Sku>> {
    sqlx::query_scalar(
        "SELECT sku FROM stock WHERE sku = ANY($1)
         EXCEPT SELECT sku FROM (SELECT sku FROM stock WHERE sku = ANY($1) FOR SHARE SKIP LOCKED) AS free",
    )
    .bind(skus)
    .fetch_all(db)
    .await
}

pub async fn orders(db: &mut PgConnection, ids: &[Uuid]) -> sqlx::Result<Map<Uuid, Order>> {
    if ids.is_empty() {
        return Ok(Map::default());
    }
    // Not `status IS NOT NULL`: a plan made on an empty table could pick the index on status.
    let sql = concat!(
        "SELECT ",
        order_columns!(),
        " FROM receipts WHERE id = ANY($1) AND lines IS NOT NULL"
    );
    let orders: Vec<Order> = sqlx::query_as(sql).bind(ids).fetch_all(db).await?;
    Ok(orders.into_iter().map(|order| (order.id, order)).collect())
}

pub async fn receipts(db: &mut PgConnection, ids: &[Uuid]) -> sqlx::Result<Map<Uuid, Receipt>> {
    if ids.is_empty() {
        return Ok(Map::default());
    }
    type Row = (Uuid, i64, Time, Option<i16>, Option<String>);
    let rows: Vec<Row> = sqlx::query_as(
        "SELECT id, fingerprint, created_at, answer_status, answer FROM receipts WHERE id = ANY($1)",
    )
    .bind(ids)
    .fetch_all(db)
    .await?;
    let receipts = rows.into_iter().map(|(id, fingerprint, at, status, body)| {
        let recorded = match status.zip(body) {
            Some((status, body)) => Recorded::Answer {
                status: status.cast_unsigned(),
                body,
            },
            None => Recorded::OrderPlacedAt(at),
        };
        (
            id,
            Receipt {
                fingerprint,
                recorded,
            },
        )
    });
    Ok(receipts.collect())
}

pub async fn customer_units(
    db: &mut PgConnection,
    wanted: &[(Label, Sku)],
) -> sqlx::Result<Map<(Label, Sku), i64>> {
    if wanted.is_empty() {
        return Ok(Map::default());
    }
    let (customers, skus): (Vec<&Label>, Vec<&Sku>) = wanted.iter().map(|(c, s)| (c, s)).unzip();
    let units: Vec<i64> = sqlx::query_scalar(
        "SELECT array(
            SELECT coalesce((SELECT units FROM customer_units WHERE customer = w.customer AND sku = w.sku), 0)
            FROM unnest($1, $2) WITH ORDINALITY AS w(customer, sku, n) ORDER BY n)",
    )
    .bind(customers)
    .bind(skus)
    .fetch_one(db)
    .await?;
    Ok(wanted.iter().cloned().zip(units).collect())
}
