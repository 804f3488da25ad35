//! `order_times`, which turns a range of time into a range of `seq`.

use std::ops::RangeInclusive;

use super::list::Filter;
use crate::store::{Pool, citus};

const BLOCK: i64 = 8_192;

/// Blocks whose every `seq` has been assigned, though perhaps not yet committed.
pub struct FullBlocks {
    pub blocks: std::ops::Range<i64>,
    /// Each writer of those blocks has a lower transaction id.
    transaction: String,
}

/// The full blocks that have no summary yet.
pub async fn full_blocks(pool: &Pool) -> sqlx::Result<Option<FullBlocks>> {
    pool.run(async |db| {
        let (first, end): (i64, i64) = sqlx::query_as(
            "SELECT coalesce(max(block) + 1, 0),
                    coalesce(pg_sequence_last_value(pg_get_serial_sequence('receipts', 'seq')), 0) / $1
             FROM order_times",
        )
        .bind(BLOCK)
        .fetch_one(&mut *db)
        .await?;
        if first >= end {
            return Ok(None);
        }
        // A write that places orders has its id before it draws a `seq`, as it updates stock first.
        let transaction = sqlx::query_scalar("SELECT pg_current_xact_id()::text")
            .fetch_one(db)
            .await?;
        Ok(Some(FullBlocks {
            blocks: first..end,
            transaction,
        }))
    })
    .await
}

/// Whether no more orders can appear in these blocks.
pub async fn are_complete(pool: &Pool, full: &FullBlocks) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar("SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1::xid8")
        .bind(&full.transaction);
    pool.run(async |db| query.fetch_one(db).await).await
}

/// Blocks must be summarised in their order.
pub async fn summarise(pool: &Pool, block: i64) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT INTO order_times SELECT $1, min(created_at), max(created_at) FROM receipts
         WHERE status = ANY(enum_range(NULL::order_status)) AND seq >= $1 * $2 AND seq < ($1 + 1) * $2
         ON CONFLICT DO NOTHING",
    );
    let query = query.bind(block).bind(BLOCK);
    pool.run(async |db| {
        citus::wait_for_workers(db).await?;
        query.execute(db).await.map(drop)
    })
    .await
}

/// A range of `seq` that has every order placed within the times of `filter`.
pub async fn seqs(pool: &Pool, filter: &Filter) -> sqlx::Result<RangeInclusive<i64>> {
    let (after, before) = (filter.created_after, filter.created_before);
    if after.is_none() && before.is_none() {
        return Ok(1..=i64::MAX);
    }
    pool.run(async |db| {
        let (first, last, tail): (Option<i64>, Option<i64>, i64) = sqlx::query_as(
            "SELECT min(block) FILTER (WHERE latest > coalesce($1, '-infinity')),
                    max(block) FILTER (WHERE earliest < coalesce($2, 'infinity')),
                    coalesce(max(block) + 1, 0)
             FROM order_times",
        )
        .bind(after)
        .bind(before)
        .fetch_one(&mut *db)
        .await?;
        let tail_has_some = before.is_none()
            || sqlx::query(
                "SELECT seq FROM receipts
                 WHERE status = ANY(enum_range(NULL::order_status)) AND seq >= $1 AND created_at < $2
                 ORDER BY status, seq LIMIT 1",
            )
            .bind(tail * BLOCK)
            .bind(before)
            .fetch_optional(db)
            .await?
            .is_some();
        let high = match tail_has_some {
            true => i64::MAX,
            false => last.map_or(0, |last| (last + 1) * BLOCK - 1),
        };
        Ok(first.unwrap_or(tail) * BLOCK..=high)
    })
    .await
}
