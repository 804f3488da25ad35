//! Lists orders in the order in which they were placed, by the narrowest way that a filter allows.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::summary::{self, edited_order, placed_order};
use crate::domain::{Map, Order, Sku};
use crate::store::orders::ledger::{self, Extent};
use crate::store::orders::list::{self, Filter, Listed, Span};
use crate::store::orders::rollup::Tail;
use crate::store::orders::times;
use crate::store::{Pool, citus};

/// A search that finds little reads more with each query, up to this many orders or ledger rows.
const READ_MAX: usize = 2_000;
/// A status with fewer orders than this, and than the SKU has movements, is the narrower way.
const RARE_STATUS: i64 = 20_000;

/// Where a page ended.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub seq: i64,
    /// For a SKU: later pages need not read its ledger up to this version.
    pub version: Option<i64>,
}

pub struct Found {
    pub cursor: Cursor,
    pub order: Order,
}

struct Search<'a> {
    pool: &'a Pool,
    filter: &'a Filter,
    seqs: Span,
    limit: usize,
}

pub async fn list(
    pool: &Pool,
    filter: &Filter,
    is_newest_first: bool,
    after: Option<Cursor>,
    limit: usize,
) -> sqlx::Result<Vec<Found>> {
    citus::catch_up(pool).await?;
    let mut search = Search {
        pool,
        filter,
        seqs: Span::all(is_newest_first),
        limit,
    };
    if let Some(after) = after {
        search.seqs.pass(after.seq);
    }
    let passed = after.and_then(|after| after.version);
    if filter.labels().next().is_some() {
        return search.by_index(passed).await;
    }
    let Some(sku) = &filter.sku else {
        search.seqs.narrow(times::seqs(pool, filter).await?);
        return search.by_index(passed).await;
    };
    let Some(extent) = ledger::extent(pool, sku).await? else {
        return Ok(Vec::new());
    };
    let rare = extent.version.min(RARE_STATUS);
    match filter.status {
        Some(status) if list::has_fewer(pool, status, search.seqs, rare).await? => {
            search.by_index(passed).await
        }
        _ => search.by_ledger(sku, &extent, passed).await,
    }
}

fn has(order: &Order, sku: &Sku) -> bool {
    let mut taken = order.lines.iter().flat_map(|line| line.counts_for());
    taken.any(|(taken, _)| taken == sku)
}

fn more(count: usize) -> usize {
    (count * 4).min(READ_MAX)
}

impl Search<'_> {
    fn has_sku(&self, listed: &Listed) -> bool {
        let sku = self.filter.sku.as_ref();
        sku.is_none_or(|sku| has(&listed.order, sku))
    }

    async fn by_index(&self, version: Option<i64>) -> sqlx::Result<Vec<Found>> {
        let (mut found, mut seqs, mut count) = (Vec::new(), self.seqs, self.limit);
        loop {
            let page = list::page(self.pool, self.filter, seqs, count).await?;
            let is_last = page.len() < count;
            for listed in page {
                seqs.pass(listed.seq);
                if self.has_sku(&listed) {
                    let Listed { seq, order } = listed;
                    let cursor = Cursor { seq, version };
                    found.push(Found { cursor, order });
                }
            }
            if is_last || found.len() >= self.limit {
                found.truncate(self.limit);
                return Ok(found);
            }
            count = more(count);
        }
    }

    /// Merges the orders that were placed with the SKU and those that got it by an edit.
    async fn by_ledger(
        mut self,
        sku: &Sku,
        extent: &Extent,
        mut version: Option<i64>,
    ) -> sqlx::Result<Vec<Found>> {
        let placed = self.placed(sku, extent, version).await?;
        if let Some((last, _)) = placed.get(self.limit - 1) {
            self.seqs.end_at(last.seq);
        }
        let edited = self.edited(sku, extent).await?;
        let edited = edited.into_iter().map(|listed| (listed, None));
        let placed = placed.into_iter().map(|(listed, at)| (listed, Some(at)));
        let sign = if self.seqs.is_newest_first { -1 } else { 1 };
        let merged: BTreeMap<_, _> = edited
            .chain(placed)
            .map(|found| (found.0.seq * sign, found))
            .collect();
        let found = merged.into_values().take(self.limit);
        let found = found.map(|(Listed { seq, order }, placed_at)| {
            version = placed_at.or(version);
            let cursor = Cursor { seq, version };
            Found { cursor, order }
        });
        Ok(found.collect())
    }

    /// Each with the version of its movement. Orders draw their `seq` while the SKU is locked, so
    /// its ledger has them in that order.
    async fn placed(
        &self,
        sku: &Sku,
        extent: &Extent,
        passed: Option<i64>,
    ) -> sqlx::Result<Vec<(Listed, i64)>> {
        let (pool, filter) = (self.pool, self.filter);
        let mut versions = Span::all(self.seqs.is_newest_first);
        versions.narrow(ledger::versions(pool, sku, extent, filter).await?);
        if let Some(version) = passed {
            versions.pass(version);
        }
        // A row has one movement or thousands.
        let (mut found, mut rows, mut count) = (Vec::new(), 2, self.limit);
        while versions.low <= versions.high {
            let commits = ledger::page(pool, sku, filter, versions, rows).await?;
            let (mut candidates, mut movements) = (Vec::new(), 0);
            for commit in &commits {
                let numbered = (commit.first_version()..).zip(commit.movements.iter());
                let wanted = numbered.filter(|(version, _)| versions.contains(*version));
                candidates.extend(wanted.filter_map(|(version, movement)| {
                    Some((version, placed_order(movement)?, commit.at))
                }));
                movements += commit.movements.len();
                versions.pass(match versions.is_newest_first {
                    true => commit.first_version(),
                    false => commit.version,
                });
            }
            candidates.sort_unstable_by_key(|(version, ..)| *version);
            if versions.is_newest_first {
                candidates.reverse();
            }
            while !candidates.is_empty() {
                let next = Vec::from_iter(candidates.drain(..count.min(candidates.len())));
                let mut orders = self
                    .load(next.iter().map(|(_, id, _)| *id).collect())
                    .await?;
                for (version, id, at) in next {
                    // At another time, this is the late payment of an expired hold.
                    if orders.get(&id).is_some_and(|l| l.order.created_at == at) {
                        found.extend(orders.remove(&id).map(|listed| (listed, version)));
                    }
                }
                if found.len() >= self.limit {
                    return Ok(found);
                }
                if !candidates.is_empty() {
                    count = more(count);
                }
            }
            if commits.len() < rows {
                break;
            }
            // As many rows as `count` movements took so far, with room for those that do not match.
            rows = (2 * count * rows / movements.max(1)).clamp(1, (rows * 64).min(READ_MAX));
            count = more(count);
        }
        Ok(found)
    }

    async fn edited(&self, sku: &Sku, extent: &Extent) -> sqlx::Result<Vec<Listed>> {
        let tail = Tail {
            sku: sku.clone(),
            after: extent.rolled_up,
            last: extent.version,
        };
        let mut found = Vec::new();
        for tail in summary::steps(vec![tail]).concat() {
            let commits = ledger::with_edits(self.pool, &tail).await?;
            let movements = commits.iter().flat_map(|commit| commit.movements.iter());
            let ids = movements.filter_map(edited_order).collect();
            found.extend(self.load(ids).await?.into_values());
        }
        let enough = found.len() + self.limit;
        let (mut seqs, mut count) = (self.seqs, self.limit);
        loop {
            let page = ledger::edited_orders(self.pool, sku, seqs, count).await?;
            let ids = page.iter().map(|(_, id)| *id).collect();
            found.extend(self.load(ids).await?.into_values());
            match page.get(count - 1) {
                Some((seq, _)) if found.len() < enough => seqs.pass(*seq),
                _ => return Ok(found),
            }
            count = more(count);
        }
    }

    /// Those of `ids` that match.
    async fn load(&self, ids: Vec<Uuid>) -> sqlx::Result<Map<Uuid, Listed>> {
        let orders = list::among(self.pool, ids, self.filter, self.seqs).await?;
        let orders = orders.into_iter().filter(|listed| self.has_sku(listed));
        Ok(orders.map(|listed| (listed.order.id, listed)).collect())
    }
}
