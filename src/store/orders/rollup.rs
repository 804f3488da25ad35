//! Storing what the ledger's new rows add to `sales` and `edited_orders`.

use sqlx::postgres::PgBindIterExt;
use sqlx::{FromRow, PgConnection};
use uuid::Uuid;

use super::sales::Units;
use crate::domain::{Map, Sku, Time};
use crate::store::Pool;

/// One snapshot. Statistics lag behind a sale, so the planner must not be allowed to scan a table.
pub(super) const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
    SET LOCAL enable_seqscan = off; SET LOCAL idle_in_transaction_session_timeout = 5000";

/// The versions of a SKU's ledger from `after + 1` to `last`.
#[derive(Clone, FromRow)]
pub struct Tail {
    pub sku: Sku,
    pub after: i64,
    pub last: i64,
}

pub struct Minute {
    pub first_version: i64,
    pub last_version: i64,
    pub units: Units,
}

/// The sums of some rows of the ledger.
#[derive(Default)]
pub struct Summary {
    pub minutes: Map<(Sku, Time), Minute>,
    pub edited_orders: Vec<(Sku, Uuid)>,
}

/// What is not rolled up yet of `skus`, or of all SKUs, where that is at least `length` movements.
pub async fn tails(
    db: &mut PgConnection,
    skus: Option<&[Sku]>,
    length: i64,
) -> sqlx::Result<Vec<Tail>> {
    sqlx::query_as(
        "SELECT sku, coalesce(r.version, 0) AS after, s.version AS last
         FROM stock s LEFT JOIN rollup_versions r USING (sku)
         WHERE s.version - coalesce(r.version, 0) >= $2 AND ($1::text[] IS NULL OR sku = ANY($1))",
    )
    .bind(skus)
    .bind(length)
    .fetch_all(db)
    .await
}

/// Adds `summary`, which is that of `tails`, and returns whether all of them were still due.
/// It leaves out each SKU that another instance has rolled up meanwhile.
pub async fn store(pool: &Pool, tails: &[Tail], summary: &Summary) -> sqlx::Result<bool> {
    let (minutes, edited) = (&summary.minutes, &summary.edited_orders);
    let mut seqs: Map<Uuid, i64> = Map::default();
    if !edited.is_empty() {
        let query = sqlx::query_as("SELECT id, seq FROM receipts WHERE id = ANY($1)")
            .bind(edited.iter().map(|(_, id)| id).bind_iter());
        seqs.extend(
            pool.run(async |db| query.fetch_all(db).await)
                .await?
                .into_iter()
                .map(|row: (Uuid, i64)| row),
        );
    }
    let edited = edited
        .iter()
        .filter_map(|(sku, id)| Some((sku, *seqs.get(id)?, *id)));
    // One statement, so that a frozen instance holds no lock.
    let query = sqlx::query_scalar(
        "WITH tails AS (
            SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS u(sku, after, last)
         ), begun AS (
            INSERT INTO rollup_versions SELECT sku, last FROM tails WHERE after = 0 ORDER BY sku
            ON CONFLICT DO NOTHING RETURNING sku
         ), moved AS (
            UPDATE rollup_versions r SET version = last FROM tails t
            WHERE r.sku = t.sku AND r.version = t.after RETURNING r.sku
         ), due AS (
            SELECT sku FROM begun UNION ALL SELECT sku FROM moved
         ), minutes AS (
            INSERT INTO sales AS s
            SELECT * FROM unnest($4::text[], $5::timestamptz[], $6::bigint[], $7::bigint[],
                                 $8::bigint[], $9::bigint[], $10::bigint[]) AS u(sku)
            WHERE (sku IN (SELECT sku FROM due)) IS TRUE
            ON CONFLICT (sku, minute) DO UPDATE SET
                last_version = excluded.last_version, sold = s.sold + excluded.sold,
                refunded = s.refunded + excluded.refunded, expired = s.expired + excluded.expired
         ), edited AS (
            INSERT INTO edited_orders SELECT * FROM unnest($11::text[], $12::bigint[], $13::uuid[]) AS u(sku)
            WHERE (sku IN (SELECT sku FROM due)) IS TRUE ON CONFLICT DO NOTHING
         )
         SELECT count(*) = cardinality($1) FROM due",
    )
    .bind(tails.iter().map(|tail| &tail.sku).bind_iter())
    .bind(tails.iter().map(|tail| tail.after).bind_iter())
    .bind(tails.iter().map(|tail| tail.last).bind_iter())
    .bind(minutes.keys().map(|(sku, _)| sku).bind_iter())
    .bind(minutes.keys().map(|(_, minute)| *minute).bind_iter())
    .bind(minutes.values().map(|m| m.first_version).bind_iter())
    .bind(minutes.values().map(|m| m.last_version).bind_iter())
    .bind(minutes.values().map(|m| m.units.sold).bind_iter())
    .bind(minutes.values().map(|m| m.units.refunded).bind_iter())
    .bind(minutes.values().map(|m| m.units.expired).bind_iter())
    .bind(edited.clone().map(|(sku, ..)| sku).bind_iter())
    .bind(edited.clone().map(|(_, seq, _)| seq).bind_iter())
    .bind(edited.map(|(.., id)| id).bind_iter());
    pool.run(async |db| query.fetch_one(db).await).await
}
