//! Reading how many units of a limited SKU a customer has.
//!
//! A row of `customer_units` is a cache of the customer's orders, good for one limit epoch. Both
//! change only together with the stock row, whose version therefore guards what is read here.

use foldhash::HashSet;
use sqlx::PgConnection;
use sqlx::postgres::PgBindIterExt;
use sqlx::types::Json;

use super::citus;
use crate::domain::{Label, Line, Map, Sku, Stock};

type Pair = (Label, Sku);

/// Has an entry for each of `wanted`.
pub async fn load(
    db: &mut PgConnection,
    stocks: &Map<Sku, Stock>,
    wanted: Vec<Pair>,
) -> sqlx::Result<Map<Pair, i64>> {
    let mut units: Map<Pair, i64> = wanted.into_iter().map(|pair| (pair, 0)).collect();
    let epoch = |sku: &Sku| stocks.get(sku)?.limit_epoch();
    let has_sales = |sku: &Sku| stocks.get(sku).is_some_and(Stock::may_have_sales);
    let mut unknown: HashSet<Pair> = units
        .keys()
        .filter(|(_, sku)| has_sales(sku))
        .cloned()
        .collect();
    for (customer, sku, count, version) in counters(db, &unknown).await? {
        let is_current = epoch(&sku).is_some_and(|epoch| epoch.version == version);
        let pair = (customer, sku);
        if is_current && unknown.remove(&pair) {
            units.insert(pair, count);
        }
    }
    unknown.retain(|(_, sku)| epoch(sku).is_none_or(|epoch| epoch.had_sales));
    for (customer, Json(lines)) in live_orders(db, &unknown).await? {
        for line in &lines {
            for (sku, each) in line.counts_for() {
                let pair = (customer.clone(), sku.clone());
                if unknown.contains(&pair) {
                    *units.entry(pair).or_default() += line.remaining() * each;
                }
            }
        }
    }
    Ok(units)
}

async fn counters(
    db: &mut PgConnection,
    pairs: &HashSet<Pair>,
) -> sqlx::Result<Vec<(Label, Sku, i64, i64)>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let skus: HashSet<&Sku> = pairs.iter().map(|(_, sku)| sku).collect();
    // `IS TRUE` keeps the SKUs out of the index scan, which would probe each with each customer.
    sqlx::query_as(
        "SELECT customer, sku, units, epoch FROM customer_units
         WHERE customer = ANY($1) AND (sku = ANY($2)) IS TRUE",
    )
    .bind(pairs.iter().map(|(customer, _)| customer).bind_iter())
    .bind(skus.into_iter().bind_iter())
    .fetch_all(db)
    .await
}

/// Also those of other customers with the same hash.
async fn live_orders(
    db: &mut PgConnection,
    pairs: &HashSet<Pair>,
) -> sqlx::Result<Vec<(Label, Json<Vec<Line>>)>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    citus::wait_for_workers(db).await?;
    // Compared as text, so that the planner takes the index on customer and not the one on status.
    sqlx::query_as(
        "SELECT customer, lines FROM receipts
         WHERE hashtext(customer) = ANY(ARRAY(SELECT hashtext(unnest($1::text[]))))
           AND customer IS NOT NULL AND concat(status) IN ('held', 'confirmed', 'shipped')",
    )
    .bind(pairs.iter().map(|(customer, _)| customer).bind_iter())
    .fetch_all(db)
    .await
}
