//! Changing an order's items, customer or reference, all or nothing.

use super::choose::{check_item_count, check_prefer};
use super::record::{HOLD, SELL};
use super::sale::{Buyer, check_customer_named, sort_as};
use super::taken::{Taken, take_from};
use super::transition::wrong_state;
use super::{Decided, Decider, broken};
use crate::domain::order::chosen_lines;
use crate::domain::{
    Cause, Code, EventType, Item, Line, Order, OrderEdit, Problem, Quantity, Sku, Status, Units,
};

impl Decider<'_> {
    pub(super) fn edit(&mut self, order: &mut Order, edit: &OrderEdit) -> Decided<()> {
        check_editable(order, edit)?;
        let customer = edit.customer.as_ref().unwrap_or(&order.customer).clone();
        let reference = edit.reference.as_ref().unwrap_or(&order.reference).clone();
        let (mut lines, wanted) = match &edit.items {
            Some(items) => self.split_items(&order.lines, items)?,
            None => (order.lines.clone(), Vec::new()),
        };

        let mut buyer = Buyer {
            customer: customer.as_ref(),
            is_new_customer: customer != order.customer,
            ..Buyer::default()
        };
        let kept = Taken::of(&lines, Line::remaining);
        for Units { sku, quantity } in Taken::of(&order.lines, Line::remaining).all() {
            buyer.own.entry(sku.clone()).or_default().before += quantity;
        }
        for Units { sku, quantity } in kept.all() {
            buyer.own.entry(sku.clone()).or_default().kept += quantity;
        }
        for Units { sku, quantity } in difference(&lines, &order.lines).units {
            buyer.own.entry(sku).or_default().freed = quantity;
        }
        if buyer.is_new_customer {
            for Units { sku, .. } in kept.all() {
                check_customer_named(self.loaded(sku)?, buyer.customer)?;
                self.check_limits(self.loaded(sku)?, 0, &buyer)?;
            }
        }
        let (added, _) = self.fill(&wanted, &buyer)?;
        let items_change = !added.is_empty() || lines != order.lines;
        added.into_iter().for_each(|line| line.add_to(&mut lines));
        check_item_count(&lines)?;
        if !items_change && !buyer.is_new_customer && reference == order.reference {
            return Ok(());
        }

        self.set_customer(order, customer)?;
        order.reference = reference;
        let moved = difference(&order.lines, &lines);
        if items_change {
            if order.details.edits == 0 {
                order.details.first_lines = chosen_lines(&order.lines);
            }
            order.details.edits += 1;
            sort_as(&mut lines, edit.items.as_deref().unwrap_or_default());
            order.lines = lines;
        }
        let mut per_unit = HOLD;
        if order.status != Status::Held {
            per_unit = SELL;
            order.update_paid_status();
        }
        self.emit_order(order, EventType::OrderEdited);
        self.move_units(order, Cause::OrderEdited, per_unit, &moved, None)
    }

    /// Splits `items` into the part of `lines` that stays, and what must be taken besides.
    fn split_items(&self, lines: &[Line], items: &[Item]) -> Decided<(Vec<Line>, Vec<Item>)> {
        // The units of each line that no item has claimed. Shipped and refunded ones are fixed.
        let mut fixed = Vec::from_iter(lines.iter().map(|line| line.quantity - line.unshipped()));
        let mut free = Vec::from_iter(lines.iter().map(Line::unshipped));
        let mut missing = Vec::from_iter(items.iter().map(|item| item.quantity.get()));
        let positions = |matches: &dyn Fn(&Line) -> bool| {
            Vec::from_iter((0..lines.len()).filter(|position| matches(&lines[*position])))
        };
        let of_choice = |sku: &Sku| positions(&|line| line.chosen_for.as_ref() == Some(sku));
        let mut claim = |positions: &[usize], units: i64, may_keep_a_part: bool| {
            let units = take_from(&mut fixed, positions, units);
            match may_keep_a_part || units <= positions.iter().map(|position| free[*position]).sum()
            {
                true => take_from(&mut free, positions, units),
                false => units,
            }
        };

        for (item, missing) in items.iter().zip(&mut missing) {
            check_prefer(self.stock_in_body(&item.sku)?, item)?;
            let plain = positions(&|line| line.sku == item.sku && line.chosen_for.is_none());
            *missing = claim(&plain, *missing, true);
        }
        for (index, item) in items.iter().enumerate() {
            let mut chosen = of_choice(&item.sku);
            // A member that another item names is left to that item, if possible.
            chosen.sort_by_cached_key(|position| {
                let sku = &lines[*position].sku;
                let is_named = items
                    .iter()
                    .zip(&missing)
                    .any(|(it, n)| it.sku == *sku && *n > 0);
                (is_named, !item.prefer.contains(sku))
            });
            // A line that grows and may not split is chosen anew as a whole.
            missing[index] = claim(&chosen, missing[index], item.may_split());
        }
        for (item, missing) in items.iter().zip(&mut missing) {
            *missing = claim(&positions(&|line| line.sku == item.sku), *missing, true);
        }

        let mut kept = Vec::with_capacity(lines.len());
        for ((line, fixed), free) in lines.iter().zip(fixed).zip(free) {
            let is_named = || items.iter().any(|item| line.is_named(&item.sku));
            if fixed > 0 && (line.still_shipped() > 0 || is_named()) {
                let (sku, units) = (&line.sku, line.quantity - line.unshipped());
                let why = format!("must include the {units} of {sku} that are shipped or refunded");
                return Err(Code::InvalidState.in_field("items", why).about(sku).into());
            }
            if line.quantity > free {
                kept.push(Line {
                    quantity: line.quantity - free,
                    ..line.clone()
                });
            }
        }
        let mut wanted = Vec::new();
        for (item, units) in items.iter().zip(missing).filter(|(_, units)| *units > 0) {
            let mut item = Item {
                quantity: Quantity::try_from(units).map_err(broken)?,
                ..item.clone()
            };
            // Prefer the members that the order already has, such as the same warehouse.
            let members = &self.stock_in_body(&item.sku)?.rules.choose_from;
            let earlier = of_choice(&item.sku)
                .into_iter()
                .map(|position| &lines[position].sku);
            item.prefer.extend(
                earlier
                    .take(EARLIER_MEMBERS_MAX)
                    .filter(|sku| members.contains(sku))
                    .cloned(),
            );
            wanted.push(item);
        }
        Ok((kept, wanted))
    }
}

/// How many of an order's earlier members an edit prefers. It bounds the work for an order of many seats.
const EARLIER_MEMBERS_MAX: usize = 16;

fn check_editable(order: &Order, edit: &OrderEdit) -> Result<(), Problem> {
    match order.status {
        Status::Held => Ok(()),
        Status::Confirmed if edit.is_by_admin => Ok(()),
        Status::Confirmed => Err(wrong_state(order, "edited with a checkout key")),
        Status::Expired => Err(Code::HoldExpired.because("the hold has expired")),
        _ => Err(wrong_state(order, "edited")),
    }
}

/// What `new` takes more than `old`.
fn difference(old: &[Line], new: &[Line]) -> Taken {
    let given_back = old.iter().map(|line| (line, -line.remaining()));
    Taken::sum(given_back.chain(new.iter().map(|line| (line, line.remaining()))))
}
