//! Giving sold units back, in part or in full.

use super::record::{SELL, SHIP, SUPPLY};
use super::ship::{lines_named, members_first};
use super::taken::{Taken, take_from};
use super::transition::wrong_state;
use super::{Decided, Decider};
use crate::domain::{
    Cause, Code, EventType, Line, Order, Problem, Refund, RefundItem, RefundRecord, RefundedUnits,
    Status, Total, Units,
};

/// An order lists only its latest refunds. The events and the ledger have all of them.
const LISTED_REFUNDS_MAX: usize = 100;

/// The units of each line that are not refunded, or those that a refund takes.
struct Parts {
    unshipped: Vec<i64>,
    shipped: Vec<i64>,
}

impl Decider<'_> {
    pub(super) fn refund(&mut self, order: &mut Order, refund: &Refund) -> Decided<()> {
        if !matches!(order.status, Status::Confirmed | Status::Shipped) {
            return Err(wrong_state(order, "refunded").into());
        }
        let Parts { unshipped, shipped } = refunded_parts(order, refund.items.as_deref())?;
        let restock = resolve_restock(refund, shipped.iter().any(|units| *units > 0))?;
        let target = refund.restock_to.as_ref();
        if target.is_some() && refund.items.is_none() {
            check_one_product(order)?;
        }
        let stays = |line: &Line| restock && target.is_none_or(|target| *target == line.sku);
        let all = order.lines.iter().zip(unshipped.iter().zip(&shipped));
        let leaving: i64 = all
            .filter(|(line, _)| !stays(line))
            .map(|(_, (a, b))| a + b)
            .sum();
        if let Some(target) = target {
            self.check_can_add_units(target, leaving, "restock_to")?;
        }

        let mut items: Vec<RefundedUnits> = Vec::new();
        for ((line, unshipped), shipped) in order.lines.iter_mut().zip(&unshipped).zip(&shipped) {
            let (quantity, shipped) = (unshipped + shipped, *shipped);
            line.refunded += quantity;
            line.returned += shipped;
            match items.iter_mut().find(|item| item.sku == line.sku) {
                Some(item) => {
                    item.quantity += quantity;
                    item.shipped += shipped;
                }
                None => items.push(RefundedUnits {
                    sku: line.sku.clone(),
                    quantity,
                    shipped,
                }),
            }
        }
        items.retain(|item| item.quantity > 0);
        let record = RefundRecord {
            refunded_at: self.rows.now,
            items,
            restock,
            restock_to: refund.restock_to.clone(),
            reason: refund.reason.clone(),
        };
        if order.details.refunds.len() >= LISTED_REFUNDS_MAX {
            order.details.refunds.remove(0);
        }
        order.details.refunds.push(record.clone());
        order.update_paid_status();
        self.emit_order_with(order, EventType::OrderRefunded, Some(&record), None);

        let reason = refund.reason.as_ref();
        for (parts, sold) in [(&unshipped, SELL), (&shipped, SELL + SHIP)] {
            for (staying, per_unit) in [(true, -sold), (false, -sold - SUPPLY)] {
                let parts = order.lines.iter().zip(parts.iter().copied());
                let taken =
                    Taken::sum(parts.filter(|(line, units)| *units > 0 && stays(line) == staying));
                self.move_units(order, Cause::Refunded, per_unit, &taken, reason)?;
            }
        }
        if let Some(target) = target.filter(|_| leaving > 0) {
            let units = vec![Units {
                sku: target.clone(),
                quantity: leaving,
            }];
            let arriving = Taken {
                units,
                ..Taken::default()
            };
            self.move_units(order, Cause::Restocked, SUPPLY, &arriving, reason)?;
        }
        Ok(())
    }
}

/// All units go to one SKU, so a refund of everything would turn one product into another.
fn check_one_product(order: &Order) -> Result<(), Problem> {
    let left = (order.lines.iter()).filter(|line| line.refunded < line.quantity);
    let mut ordered = left.map(|line| line.chosen_for.as_ref().unwrap_or(&line.sku));
    let Some(first) = ordered.next() else {
        return Ok(());
    };
    match ordered.find(|sku| *sku != first) {
        Some(other) => {
            let why = format!("required with restock_to, as the order has {first} and {other}");
            Err(Code::InvalidRequest.in_field("items", why))
        }
        None => Ok(()),
    }
}

fn resolve_restock(refund: &Refund, has_shipped_units: bool) -> Result<bool, Problem> {
    let why = match (refund.restock, &refund.restock_to) {
        (Some(false), Some(_)) => "cannot be false together with restock_to",
        (None, None) if has_shipped_units => {
            "required, as the units have shipped; send true only if they are back on the shelf"
        }
        (restock, _) => return Ok(restock.unwrap_or(true)),
    };
    Err(Code::InvalidRequest.in_field("restock", why))
}

/// What `items` take of each line, if the order still has that many. `None` takes all.
fn refunded_parts(order: &Order, items: Option<&[RefundItem]>) -> Result<Parts, Problem> {
    let all = || Parts {
        unshipped: order.lines.iter().map(Line::unshipped).collect(),
        shipped: order.lines.iter().map(Line::still_shipped).collect(),
    };
    let Some(items) = items else {
        return Ok(all());
    };
    let mut named = Vec::with_capacity(items.len());
    for item in members_first(order, items, |item| &item.sku) {
        if item
            .shipped
            .is_some_and(|shipped| shipped.get() > item.quantity.get())
        {
            let why = format!("shipped must not be above the quantity of {}", item.sku);
            return Err(Code::InvalidRequest.in_field("items", why).about(&item.sku));
        }
        named.push((item, lines_named(order, &item.sku)?));
    }
    // An item that does not say which units it means takes what the others leave.
    named.sort_by_key(|(item, _)| item.shipped.is_none());

    let mut left = all();
    for (item, positions) in named {
        let (sku, quantity) = (&item.sku, item.quantity.get());
        let too_many = |which: &str, wanted: i64, missing: i64| {
            let detail = format!(
                "{}{which} of {sku} can still be refunded, not {wanted}",
                wanted - missing
            );
            match missing {
                0 => Ok(()),
                _ => Err(Code::InvalidState.because(detail).about(sku)),
            }
        };
        match item.shipped.map(Total::get) {
            Some(shipped) => {
                let unshipped = quantity - shipped;
                too_many(
                    " unshipped",
                    unshipped,
                    take_from(&mut left.unshipped, &positions, unshipped),
                )?;
                too_many(
                    " shipped",
                    shipped,
                    take_from(&mut left.shipped, &positions, shipped),
                )?;
            }
            None => {
                let rest = take_from(&mut left.unshipped, &positions, quantity);
                too_many("", quantity, take_from(&mut left.shipped, &positions, rest))?;
            }
        }
    }
    let less =
        |all: Vec<i64>, left: Vec<i64>| all.into_iter().zip(left).map(|(a, b)| a - b).collect();
    let Parts { unshipped, shipped } = all();
    Ok(Parts {
        unshipped: less(unshipped, left.unshipped),
        shipped: less(shipped, left.shipped),
    })
}
