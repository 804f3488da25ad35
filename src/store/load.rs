//! Reading the rows that a decision needs.

use std::borrow::Cow;
use std::time::Duration;

use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::codec::{order_columns, stock_columns};
use super::{citus, counts, customer_units};
use crate::domain::{
    Answer, Line, Map, Order, OrderDetails, Placed, Receipt, Recorded, Request, Shortage, Sku,
    Stock, Time, WorkingSet,
};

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

/// The time to show `stocks` at. It costs a query only if one of them has a sale window.
pub async fn clock_for<'a>(
    db: &mut PgConnection,
    mut stocks: impl Iterator<Item = &'a Stock>,
) -> sqlx::Result<Time> {
    match stocks.any(|stock| stock.rules.has_window()) {
        true => clock(db).await,
        false => Ok(Time::default()),
    }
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

/// For the rest of this transaction.
pub async fn set_lock_timeout(db: &mut PgConnection, timeout: Duration) -> sqlx::Result<()> {
    let set = sqlx::query("SELECT set_config('lock_timeout', $1, true)");
    set.bind(timeout.as_millis().to_string())
        .execute(db)
        .await
        .map(drop)
}

/// Locks and reads those of the rows that no other transaction has locked.
pub async fn free_stocks(db: &mut PgConnection, skus: &[Sku]) -> sqlx::Result<Vec<Stock>> {
    let sql = concat!(
        "SELECT ",
        stock_columns!(),
        " FROM stock WHERE sku = ANY($1) FOR UPDATE SKIP LOCKED"
    );
    sqlx::query_as(sql).bind(skus).fetch_all(db).await
}

/// Adds to `known` those of `skus` that it lacks, then their members, and the pools of them all.
pub async fn stocks_and_pools(
    db: &mut PgConnection,
    known: &mut Map<Sku, Stock>,
    skus: &[Sku],
    rows: Rows,
) -> sqlx::Result<()> {
    let mut wanted = Cow::Borrowed(skus);
    // A choice, its members, their pools.
    for _ in 0..3 {
        let missing = wanted.iter().filter(|sku| !known.contains_key(sku));
        let missing: Vec<Sku> = missing.cloned().collect();
        known.extend(by_sku(stocks(db, &missing, rows).await?));
        let found = wanted.iter().filter_map(|sku| known.get(sku));
        let mut sources: Vec<Sku> = found.flat_map(Stock::sources).cloned().collect();
        sources.sort_unstable();
        sources.dedup();
        wanted = sources.into();
    }
    Ok(())
}

/// Adds all that `requests` need besides stock, orders, receipts and the time. Call it once the
/// stock rows and orders are in `set`: their versions then guard what it reads.
pub async fn related_rows<'a>(
    db: &mut PgConnection,
    set: &mut WorkingSet,
    requests: impl Iterator<Item = &'a Request> + Clone,
) -> sqlx::Result<()> {
    let wanted = set.customer_units_for(requests.clone());
    set.customer_units = customer_units::load(db, &set.stocks, wanted).await?;
    let mut linking = Vec::new();
    for request in requests.clone() {
        // Only a SKU that exists, and is no choice, can be a pool or a member.
        let may_be_source =
            |sku: &&Sku| set.stocks.get(sku).is_some_and(|stock| !stock.is_choice());
        linking.extend(request.command.linking().filter(may_be_source).cloned());
    }
    set.dependents = dependents(db, &linking).await?;
    set.dependents
        .retain(|stock| !set.stocks.contains_key(&stock.sku));
    counts::load(db, set, requests).await
}

pub fn by_sku(stocks: Vec<Stock>) -> impl Iterator<Item = (Sku, Stock)> {
    stocks.into_iter().map(|stock| (stock.sku.clone(), stock))
}

/// Keeps others from adding SKUs, pools or members until this transaction ends.
pub async fn lock_catalogue(db: &mut PgConnection) -> sqlx::Result<()> {
    let lock =
        sqlx::query("SELECT pg_advisory_xact_lock($1 # hashtextextended(current_schema(), 0))")
            .bind(CATALOGUE_LOCK);
    lock.execute(db).await.map(drop)
}

/// As [`lock_catalogue`], but returns false instead of waiting.
pub async fn try_lock_catalogue(db: &mut PgConnection) -> sqlx::Result<bool> {
    let lock = sqlx::query_scalar(
        "SELECT pg_try_advisory_xact_lock($1 # hashtextextended(current_schema(), 0))",
    )
    .bind(CATALOGUE_LOCK);
    lock.fetch_one(db).await
}

/// The SKUs that draw or choose from any of `sources`.
pub async fn dependents(db: &mut PgConnection, sources: &[Sku]) -> sqlx::Result<Vec<Stock>> {
    if sources.is_empty() {
        return Ok(Vec::new());
    }
    // One probe for each source: given many keys at once, a GIN scan takes quadratic time.
    let sql = concat!(
        "SELECT ",
        stock_columns!(),
        " FROM stock WHERE sku = ANY(ARRAY(
            SELECT sku FROM unnest($1::text[]) AS source, LATERAL (
                SELECT sku FROM stock
                WHERE rules ?| '{draws_from,choose_from}' AND stock_sources(rules) @> ARRAY[source] OFFSET 0) AS found))"
    );
    sqlx::query_as(sql).bind(sources).fetch_all(db).await
}

pub async fn orders(db: &mut PgConnection, ids: &[Uuid]) -> sqlx::Result<Map<Uuid, Order>> {
    if ids.is_empty() {
        return Ok(Map::default());
    }
    citus::wait_for_workers(db).await?;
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
    citus::wait_for_workers(db).await?;
    let rows: Vec<ReceiptRow> = sqlx::query_as(
        "SELECT id, fingerprint, created_at, prunable, shortage, answer_status, answer, answer_etag,
                lines, details, first_release
         FROM receipts WHERE id = ANY($1)",
    )
    .bind(ids)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|row| (row.id, row.into())).collect())
}

#[derive(sqlx::FromRow)]
struct ReceiptRow {
    id: Uuid,
    fingerprint: i64,
    created_at: Time,
    prunable: Option<bool>,
    shortage: Option<Json<Shortage>>,
    answer_status: Option<i16>,
    answer: Option<String>,
    answer_etag: Option<String>,
    lines: Option<Json<Vec<Line>>>,
    details: Option<Json<OrderDetails>>,
    first_release: Option<bool>,
}

impl From<ReceiptRow> for Receipt {
    fn from(row: ReceiptRow) -> Self {
        let recorded = match (row.shortage, row.answer_status.zip(row.answer)) {
            (Some(Json(shortage)), _) => Recorded::Shortage(shortage),
            (None, Some((status, body))) => Recorded::Answer(Answer {
                etag: row.answer_etag,
                ..Answer::new(status.cast_unsigned(), body)
            }),
            (None, None) => Recorded::Order(Placed::new(
                row.created_at,
                &row.lines.unwrap_or_default(),
                &row.details.unwrap_or_default(),
                row.first_release == Some(true),
            )),
        };
        Self {
            fingerprint: row.fingerprint,
            recorded,
            expires: row.prunable == Some(true),
        }
    }
}
