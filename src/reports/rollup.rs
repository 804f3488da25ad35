//! Summarises the ledger and the orders' times in the background, on any instance.
//!
//! Readers add what is not summarised yet, so a rollup that is late makes them slower, never wrong.

use std::time::Duration;

use tokio::time::sleep;

use super::summary;
use crate::domain::{Map, Sku};
use crate::store::Pool;
use crate::store::events::feed;
use crate::store::orders::ledger;
use crate::store::orders::rollup::{self, Summary, Tail};
use crate::store::orders::times::{self, FullBlocks};

const PAUSE: Duration = Duration::from_secs(5);
/// Most rounds leave a SKU with fewer new movements than this, which would cost a write per order.
const WORTH_A_WRITE: i64 = 20;
const ROUNDS_PER_FULL_ROUND: u64 = 12;

pub async fn run(pool: Pool) {
    let mut rollup = Rollup {
        pool,
        done_at_head: None,
        full_blocks: None,
    };
    let mut is_failing = false;
    for round in 0.. {
        let result = rollup.round(round % ROUNDS_PER_FULL_ROUND == 0).await;
        if let (Err(error), false) = (&result, is_failing) {
            tracing::warn!(%error, "cannot roll up sales; reports may be slower until it works again");
        }
        is_failing = result.is_err();
        sleep(PAUSE).await;
    }
}

struct Rollup {
    pool: Pool,
    /// The head of the feed before the last round that left nothing. Every movement has an event.
    done_at_head: Option<i64>,
    full_blocks: Option<FullBlocks>,
}

impl Rollup {
    async fn round(&mut self, is_full: bool) -> sqlx::Result<()> {
        let head = Some(feed::head(&self.pool).await?);
        if head != self.done_at_head {
            let length = if is_full { 1 } else { WORTH_A_WRITE };
            if roll_up(&self.pool, length).await? && is_full {
                self.done_at_head = head;
            }
        }
        self.summarise_times().await
    }

    async fn summarise_times(&mut self) -> sqlx::Result<()> {
        let pool = &self.pool;
        if let Some(full) = self.full_blocks.take() {
            if !times::are_complete(pool, &full).await? {
                self.full_blocks = Some(full);
                return Ok(());
            }
            for block in full.blocks {
                times::summarise(pool, block).await?;
            }
        }
        self.full_blocks = times::full_blocks(pool).await?;
        Ok(())
    }
}

/// Rolls up each SKU that has at least `length` new movements. Returns false if it left some.
pub async fn roll_up(pool: &Pool, length: i64) -> sqlx::Result<bool> {
    let tails = pool
        .run(async |db| rollup::tails(db, None, length).await)
        .await?;
    // How far each SKU has come, as a step may end inside a row.
    let mut reached: Map<Sku, i64> = tails.iter().map(|t| (t.sku.clone(), t.after)).collect();
    for step in summary::steps(tails) {
        let (mut summary, mut moved) = (Summary::default(), Vec::new());
        let commits = ledger::commits(pool, &step).await?;
        for commits in commits.chunk_by(|a, b| a.sku == b.sku) {
            let sku = commits[0].sku.clone();
            let version = reached.entry(sku.clone()).or_default();
            let after = *version;
            for commit in commits {
                summary::add(&mut summary, commit);
                *version = commit.version;
            }
            let last = *version;
            moved.extend((last > after).then_some(Tail { sku, after, last }));
        }
        // Another instance is at the same work: leave the rest to it.
        if !rollup::store(pool, &moved, &summary).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
