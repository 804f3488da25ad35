//! Reading a SKU's movements.

use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, Row};
use utoipa::ToSchema;
use uuid::Uuid;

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
        for (
            version,
            Movement {
                cause,
                order,
                change,
                reason,
            },
        ) in versions.zip(movements.into_iter().rev())
        {
            entries.push(Entry {
                version,
                at,
                cause,
                order_id: order,
                reason,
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
