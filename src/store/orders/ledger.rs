//! Reading the ledger to find a SKU's orders and sales.

use std::ops::RangeInclusive;

use sqlx::postgres::PgBindIterExt;
use sqlx::types::Json;
use sqlx::{Connection, FromRow, Postgres, QueryBuilder};
use uuid::Uuid;

use super::list::{Filter, Span};
use super::rollup::Tail;
use crate::domain::{Movement, Sku, Time};
use crate::store::{Pool, citus};

/// What one commit did to one SKU.
#[derive(FromRow)]
pub struct Commit {
    pub sku: Sku,
    /// The version of its last movement.
    pub version: i64,
    pub at: Time,
    pub movements: Json<Vec<Movement>>,
}

impl Commit {
    pub fn first_version(&self) -> i64 {
        self.version + 1 - self.movements.len() as i64
    }
}

/// The rows that end in each of `tails`, by SKU and version.
pub async fn commits(pool: &Pool, tails: &[Tail]) -> sqlx::Result<Vec<Commit>> {
    // With a plain `=`, the planner may hash the tails and read the whole history of their SKUs.
    let query = sqlx::query_as(
        "SELECT l.sku, version, at, movements
         FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS u(sku, after, last)
         JOIN ledger l ON l.sku = ANY(ARRAY[u.sku]) AND version > after AND version <= last",
    )
    .bind(tails.iter().map(|tail| &tail.sku).bind_iter())
    .bind(tails.iter().map(|tail| tail.after).bind_iter())
    .bind(tails.iter().map(|tail| tail.last).bind_iter());
    let mut commits: Vec<Commit> = pool
        .run(async |db| {
            citus::wait_for_workers(db).await?;
            let mut db = db.begin_with(super::rollup::BEGIN_READ).await?;
            let commits = query.fetch_all(&mut *db).await?;
            db.commit().await.map(|()| commits)
        })
        .await?;
    commits.sort_unstable_by(|a, b| (&a.sku, a.version).cmp(&(&b.sku, b.version)));
    Ok(commits)
}

/// The first rows that have a movement in `versions`, and a time that `filter` allows.
pub async fn page(
    pool: &Pool,
    sku: &Sku,
    filter: &Filter,
    versions: Span,
    limit: usize,
) -> sqlx::Result<Vec<Commit>> {
    let mut sql = QueryBuilder::<Postgres>::new(
        "SELECT sku, version, at, movements FROM ledger
         WHERE sku = $1 AND version >= $2
           AND version <= coalesce((SELECT min(version) FROM ledger WHERE sku = $1 AND version >= $3), $3)
           AND (at > coalesce($4, '-infinity') AND at < coalesce($5, 'infinity')) IS TRUE",
    );
    versions.push_order(&mut sql, "version", limit);
    let query = sqlx::query_as(sql.into_sql())
        .bind(sku)
        .bind(versions.low)
        .bind(versions.high)
        .bind(filter.created_after)
        .bind(filter.created_before);
    pool.run(async |db| query.fetch_all(db).await).await
}

/// How far a SKU's ledger goes.
#[derive(FromRow)]
pub struct Extent {
    pub version: i64,
    pub rolled_up: i64,
}

pub async fn extent(pool: &Pool, sku: &Sku) -> sqlx::Result<Option<Extent>> {
    let query = sqlx::query_as(
        "SELECT s.version, coalesce(r.version, 0) AS rolled_up
         FROM stock s LEFT JOIN rollup_versions r USING (sku) WHERE sku = $1",
    );
    pool.run(async |db| {
        let extent = query.bind(sku).fetch_optional(&mut *db).await?;
        citus::wait_for_workers(db).await.map(|()| extent)
    })
    .await
}

/// A range of versions that has every order placed within the times of `filter`.
pub async fn versions(
    pool: &Pool,
    sku: &Sku,
    extent: &Extent,
    filter: &Filter,
) -> sqlx::Result<RangeInclusive<i64>> {
    let (mut low, mut high) = (1, extent.version);
    pool.run(async |db| {
        if let Some(after) = filter.created_after {
            low = sqlx::query_scalar(
                "SELECT least(min(first_version), $3 + 1) FROM sales
                 WHERE sku = $1 AND minute > $2 - interval '1 minute'",
            )
            .bind(sku)
            .bind(after)
            .bind(extent.rolled_up)
            .fetch_one(&mut *db)
            .await?;
        }
        if let Some(before) = filter.created_before {
            high = sqlx::query_scalar(
                "SELECT coalesce(max(version), 0) FROM (
                    SELECT max(last_version) FROM sales WHERE sku = $1 AND minute < $2
                    UNION ALL
                    SELECT max(version) FROM ledger WHERE sku = $1 AND version > $3 AND at < $2
                 ) AS ends (version)",
            )
            .bind(sku)
            .bind(before)
            .bind(extent.rolled_up)
            .fetch_one(db)
            .await?;
        }
        Ok(low..=high)
    })
    .await
}

/// The rows in `tail` that have an edit of an order.
pub async fn with_edits(pool: &Pool, tail: &Tail) -> sqlx::Result<Vec<Commit>> {
    let query = sqlx::query_as(
        r#"SELECT sku, version, at, movements FROM ledger
           WHERE sku = $1 AND version > $2 AND version <= $3 AND strpos(movements::text, '["order_edited"') > 0"#,
    );
    let query = query.bind(&tail.sku).bind(tail.after).bind(tail.last);
    pool.run(async |db| query.fetch_all(db).await).await
}

/// The `seq` and id of the first orders in `seqs` to which a rolled-up edit added `sku`.
pub async fn edited_orders(
    pool: &Pool,
    sku: &Sku,
    seqs: Span,
    limit: usize,
) -> sqlx::Result<Vec<(i64, Uuid)>> {
    let mut sql = QueryBuilder::<Postgres>::new("SELECT seq, id FROM edited_orders WHERE sku = ");
    sql.push_bind(sku);
    seqs.push_seqs(&mut sql);
    seqs.push_order(&mut sql, "seq", limit);
    pool.run(async |db| sql.build_query_as().fetch_all(db).await)
        .await
}
