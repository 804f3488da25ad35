//! The sums of rows of the ledger. The rollup stores them, and a reader computes them for the rest.

use chrono::{DurationRound, TimeDelta};
use uuid::Uuid;

use crate::domain::{Cause, Movement, Time};
use crate::store::orders::ledger::Commit;
use crate::store::orders::rollup::{Minute, Summary, Tail};
use crate::store::orders::sales::Units;

/// One query reads about this many movements. It must exceed what one ledger row holds.
const STEP_MOVEMENTS: i64 = 50_000;
/// A SKU counts as at least this many, as it costs a probe and rows of its own.
const SKU_MOVEMENTS: i64 = 25;

/// Cuts `tails` into steps of bounded work. A step has a SKU once at most.
pub fn steps(tails: Vec<Tail>) -> Vec<Vec<Tail>> {
    let (mut steps, mut step, mut work) = (Vec::new(), Vec::new(), 0);
    for mut tail in tails {
        while tail.after < tail.last {
            let length = STEP_MOVEMENTS.min(tail.last - tail.after);
            let last = tail.after + length;
            step.push(Tail {
                last,
                ..tail.clone()
            });
            tail.after = last;
            work += length.max(SKU_MOVEMENTS);
            if work >= STEP_MOVEMENTS {
                steps.push(std::mem::take(&mut step));
                work = 0;
            }
        }
    }
    steps.extend((!step.is_empty()).then_some(step));
    steps
}

pub fn minute_of(time: Time) -> Time {
    let minute = time.get().duration_trunc(TimeDelta::minutes(1));
    // Only a time after the year 2262 has too many nanoseconds, and no ledger row is near it.
    minute.map_or(time, Time::from)
}

/// The order that took units in this movement, if one did.
fn taker(movement: &Movement) -> Option<Uuid> {
    let change = movement.change;
    let takes = change.held >= 0 && change.sold >= 0 && change.shipped == 0;
    movement.order.filter(|_| takes)
}

/// The order that this movement placed, or else confirmed after its hold had expired.
pub fn placed_order(movement: &Movement) -> Option<Uuid> {
    taker(movement).filter(|_| matches!(movement.cause, Cause::Held | Cause::Confirmed))
}

/// The order to which this movement added units.
pub fn edited_order(movement: &Movement) -> Option<Uuid> {
    taker(movement).filter(|_| movement.cause == Cause::OrderEdited)
}

fn units(movement: &Movement) -> Units {
    let mut units = Units::default();
    match movement.cause {
        Cause::Refunded => units.refunded = -movement.change.sold,
        Cause::Expired => units.expired = -movement.change.held,
        _ => units.sold = movement.change.sold,
    }
    units
}

/// A SKU's commits must be added in their order.
pub fn add(summary: &mut Summary, commit: &Commit) {
    let of_orders = commit.movements.iter().filter(|m| m.order.is_some());
    if of_orders.clone().next().is_none() {
        return;
    }
    let key = (commit.sku.clone(), minute_of(commit.at));
    let minute = summary.minutes.entry(key).or_insert(Minute {
        first_version: commit.first_version(),
        last_version: 0,
        units: Units::default(),
    });
    minute.last_version = commit.version;
    for movement in of_orders {
        minute.units += units(movement);
        let edited = edited_order(movement).map(|id| (commit.sku.clone(), id));
        summary.edited_orders.extend(edited);
    }
}
