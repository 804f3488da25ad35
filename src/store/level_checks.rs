//! The queue of SKUs whose change may cause an event for the SKUs that depend on them.

use std::time::Duration;

use sqlx::PgConnection;

use super::load::{self, Rows};
use crate::domain::{Map, Sku};

/// Takes queued rows, as ids and SKUs. Unless they are removed, they are due again after `lease`.
pub async fn take(
    db: &mut PgConnection,
    lease: Duration,
    limit: i64,
) -> sqlx::Result<Vec<(i64, Vec<Sku>)>> {
    sqlx::query_as(
        "UPDATE level_checks SET due_at = now() + $1 WHERE id = ANY(ARRAY(
             SELECT id FROM level_checks WHERE due_at <= now() ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED))
         RETURNING id, skus",
    )
    .bind(lease)
    .bind(limit)
    .fetch_all(db)
    .await
}

pub async fn remove(db: &mut PgConnection, ids: &[i64]) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM level_checks WHERE id = ANY($1)").bind(ids);
    delete.execute(db).await.map(drop)
}

/// Of `changed` and all that depends on them, the SKUs that a level check would do something for.
/// It locks nothing: a change that it misses queues a row of its own.
pub async fn needed(db: &mut PgConnection, changed: &[Sku]) -> sqlx::Result<Vec<Sku>> {
    let mut stocks: Map<_, _> = load::by_sku(load::dependents(db, changed).await?).collect();
    let possible_members = stocks.values().filter(|stock| !stock.is_choice());
    let possible_members: Vec<Sku> = possible_members.map(|stock| stock.sku.clone()).collect();
    stocks.extend(load::by_sku(load::dependents(db, &possible_members).await?));
    let mut skus: Vec<Sku> = stocks.keys().chain(changed).cloned().collect();
    skus.sort_unstable();
    skus.dedup();
    load::stocks_and_pools(db, &mut stocks, &skus, Rows::Read).await?;
    skus.retain(|sku| {
        stocks
            .get(sku)
            .is_some_and(|stock| stock.needs_level_check(&stocks))
    });
    Ok(skus)
}
