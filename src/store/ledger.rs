//! Reading a SKU's movements.

use std::sync::Arc;

use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, Row};
use utoipa::ToSchema;
use uuid::Uuid;

use super::citus;
use super::codec::counters;
use crate::domain::{Cause, Counters, Movement, Note, Sku, Time};

#[derive(Debug, Serialize, ToSchema)]
pub struct Balances {
    total: i64,
    available: i64,
    held: i64,
    sold: i64,
    shipped: i64,
}

/// One change to a SKU, with the balances after it.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Movement)]
pub struct Entry {
    /// The SKU's version after this change.
    pub version: i64,
    at: Time,
    cause: Cause,
    order_id: Option<Uuid>,
    reason: Option<Note>,
    /// The API client, if an operator caused it. Null also for an import on the command line.
    #[schema(value_type = Option<String>)]
    client: Option<Arc<str>>,
    /// The rules that it changed, with their new values, such as `{"paused": true}`.
    #[schema(value_type = Object)]
    changed: serde_json::Map<String, serde_json::Value>,
    /// The other SKU of a transfer.
    other_sku: Option<Sku>,
    change: Balances,
    #[serde(flatten)]
    #[schema(inline)]
    after: Balances,
}

impl From<Counters> for Balances {
    fn from(counters: Counters) -> Self {
        let Counters {
            total,
            held,
            sold,
            shipped,
        } = counters;
        Self {
            total,
            available: counters.available(),
            held,
            sold,
            shipped,
        }
    }
}

/// The movements with versions from `after + 1` to `after + count`, oldest first.
pub async fn movements(
    db: &mut PgConnection,
    sku: &Sku,
    after: i64,
    count: i64,
) -> sqlx::Result<Vec<Entry>> {
    citus::wait_for_workers(db).await?;
    // A row holds many movements: read up to the one that holds the last version wanted.
    let rows = sqlx::query(
        "SELECT total, held, sold, shipped, version, at, movements FROM ledger
         WHERE sku = $1 AND version > $2 AND version <= coalesce(
            (SELECT min(version) FROM ledger WHERE sku = $1 AND version >= $3), $3)
         ORDER BY version DESC",
    )
    .bind(sku)
    .bind(after)
    .bind(after.saturating_add(count))
    .fetch_all(db)
    .await?;
    let mut entries = Vec::new();
    for row in rows {
        let (mut balances, last): (Counters, i64) = (counters(&row)?, row.try_get(4)?);
        let (at, Json(movements)): (Time, Json<Vec<Movement>>) = (row.try_get(5)?, row.try_get(6)?);
        let versions = (after + 1..=last).rev();
        for (version, movement) in versions.zip(movements.into_iter().rev()) {
            let (change, details) = (movement.change, *movement.details.unwrap_or_default());
            entries.push(Entry {
                version,
                at,
                cause: movement.cause,
                order_id: movement.order,
                reason: movement.reason,
                client: details.client,
                changed: details.changed,
                other_sku: details.other_sku,
                change: change.into(),
                after: balances.into(),
            });
            balances = balances - change;
        }
    }
    entries.reverse();
    entries.truncate(count.try_into().unwrap_or_default());
    Ok(entries)
}
