//! Adjusting stock, and counting the shelf.

use super::catalogue::{check_covers_committed, no_stock_of_its_own};
use super::{Decided, Decider};
use crate::domain::{
    Adjustment, Cause, Code, Count, LastCount, Note, Problem, Rules, Sku, Stock, Success, Time,
    Total,
};

/// How far ahead of the database a client's clock may be.
const CLOCK_SKEW_SECONDS: i64 = 5;

/// A count that has passed every check.
#[derive(Clone, Copy)]
pub struct CheckedCount {
    at: Time,
    /// The SKU's new total.
    total: i64,
}

pub enum Counted {
    Changed,
    Unchanged,
    /// The count is below the held and sold units. The total stays, and the SKU is paused.
    Short(Problem),
}

impl Decider<'_> {
    pub(super) fn adjust(&mut self, sku: &Sku, adjustment: &Adjustment) -> Decided<Success> {
        let (stock, reason) = (self.stock_in_path(sku)?, adjustment.reason.clone());
        if adjustment.shipped_at_count.is_some() {
            let why = "is no longer taken; send counted_at, the time of the count";
            return Err(Code::InvalidRequest
                .in_field("shipped_at_count", why)
                .into());
        }
        match (adjustment.delta, adjustment.count()) {
            (Some(delta), None) if adjustment.counted_at.is_none() => {
                check_delta(stock, delta.get())?;
                self.change_stock(sku, None, delta.get(), Cause::Adjusted, reason)?;
            }
            (None, Some(count)) => {
                let count = self.check_count(stock, count, "counted")?;
                if let Counted::Short(problem) = self.apply_count(sku, count, reason)? {
                    return Err(problem.into());
                }
            }
            _ => {
                let detail = "give either delta, or counted with counted_at";
                return Err(Code::InvalidRequest.because(detail).into());
            }
        }
        self.snapshot(sku).map(Success::Stock)
    }

    /// `field` is what the request calls the units counted.
    pub(super) fn check_count(
        &self,
        stock: &Stock,
        count: Count,
        field: &'static str,
    ) -> Result<CheckedCount, Problem> {
        let (sku, now) = (&stock.sku, self.rows.now);
        let refuse = |code: Code, why: String| Err(code.in_field("counted_at", why).about(sku));
        if stock.is_choice() {
            return Err(no_stock_of_its_own(sku, field));
        }
        if count.at.is_none() && (stock.counters.shipped > 0 || stock.rules.tracking.had_returns) {
            let why =
                format!("required, as {sku} has shipped; give the time of the count, or \"now\"");
            return refuse(Code::InvalidRequest, why);
        }
        let last = self.rows.last_counts.get(sku).map(|last| last.at);
        let mut on_hand = count.units.get();
        if let Some(time) = count.time() {
            if time > now.plus_seconds(CLOCK_SKEW_SECONDS) {
                return refuse(
                    Code::InvalidRequest,
                    format!("{time} is in the future; it is {now}"),
                );
            }
            if let Some(last) = last.filter(|last| time < *last) {
                return refuse(
                    Code::StaleCount,
                    format!("{sku} was counted later, at {last}"),
                );
            }
            on_hand += self.shelf_change_since(sku, time);
        }
        let at = count.time().map_or(now, |time| time.min(now));
        let total = on_hand + stock.counters.shipped;
        check_total_fits(total, field)?;
        Ok(CheckedCount {
            at: last.map_or(at, |last| last.max(at)),
            total,
        })
    }

    /// What the ledger shows, and what this group is about to add to it.
    fn shelf_change_since(&self, sku: &Sku, time: Time) -> i64 {
        let stored = self.rows.shelf_changes.get(&(sku.clone(), time));
        let change = self
            .changes
            .stocks
            .get(sku)
            .filter(|_| time < self.rows.now);
        let pending = change.into_iter().flat_map(|change| {
            // A SKU's first total is like a count: no units entered the shelf.
            change.movements.iter().skip(change.before.is_none().into())
        });
        let moved = pending.filter(|movement| movement.cause != Cause::Counted);
        stored.unwrap_or(&0) + moved.map(|movement| movement.change.on_hand()).sum::<i64>()
    }

    pub(super) fn apply_count(
        &mut self,
        sku: &Sku,
        count: CheckedCount,
        reason: Option<Note>,
    ) -> Decided<Counted> {
        let stock = self.loaded(sku)?;
        let short = check_covers_committed(stock, count.total).err();
        let (delta, flips_pause) = match short {
            // Selling more would make it worse.
            Some(_) => (0, !stock.rules.paused),
            None => (
                count.total - stock.counters.total,
                stock.rules.paused && stock.rules.tracking.paused_by_count,
            ),
        };
        let changes = delta != 0 || flips_pause;
        if changes {
            let rules = flips_pause.then(|| {
                let mut rules = Rules::clone(&stock.rules);
                (rules.paused, rules.tracking.paused_by_count) = (short.is_some(), short.is_some());
                rules
            });
            self.change_stock(sku, rules, delta, Cause::Counted, reason)?;
        }
        self.record_count(sku, count.at, changes);
        Ok(match short {
            Some(mut problem) => {
                problem.detail.push_str("; the sale is paused");
                Counted::Short(problem)
            }
            None if changes => Counted::Changed,
            None => Counted::Unchanged,
        })
    }

    fn record_count(&mut self, sku: &Sku, at: Time, changed_stock: bool) {
        let old = self.rows.last_counts.get(sku);
        if !changed_stock && old.is_some_and(|old| old.at == at) {
            return;
        }
        // One write, and so one version, serves all of a group's counts of a SKU.
        let version = old.map_or(0, |old| old.version) + 1;
        let new = self.changes.counts.entry(sku.clone());
        let new = new.or_insert(LastCount { at, version });
        new.at = at;
        self.rows.last_counts.insert(sku.clone(), *new);
        self.counts_recorded += 1;
    }
}

fn check_delta(stock: &Stock, delta: i64) -> Result<(), Problem> {
    if stock.is_choice() {
        return Err(no_stock_of_its_own(&stock.sku, "delta"));
    }
    if delta == 0 {
        return Err(Code::InvalidRequest.in_field("delta", "must not be 0"));
    }
    check_total_fits(stock.counters.total + delta, "delta")?;
    check_covers_committed(stock, stock.counters.total + delta)
}

pub fn check_total_fits(total: i64, field: &'static str) -> Result<(), Problem> {
    if total > Total::MAX {
        let why = format!("the total would be above {}", Total::MAX);
        return Err(Code::InvalidRequest.in_field(field, why));
    }
    Ok(())
}
