//! The state changes of an order.

use uuid::Uuid;

use super::record::HOLD;
use super::taken::Taken;
use super::{Decided, Decider};
use crate::domain::{
    Cause, Code, Counters, EventType, HoldSeconds, Label, Line, Order, Problem, Status, Success,
    Time, Transition,
};

impl Decider<'_> {
    pub(super) fn transition(&mut self, id: Uuid, transition: &Transition) -> Decided<Success> {
        let mut order = self
            .rows
            .orders
            .remove(&id)
            .ok_or_else(Problem::no_such_order)?;
        let result = self
            .apply(&mut order, transition)
            .map(|()| match transition {
                Transition::Expire | Transition::Erase(_) => Success::Done,
                _ => Success::Order(Box::new(order.clone())),
            });
        self.rows.orders.insert(id, order);
        result
    }

    fn apply(&mut self, order: &mut Order, transition: &Transition) -> Decided<()> {
        if let Transition::Erase(customer) = transition {
            self.erase(order, customer)?;
        }
        // The clock ends a hold, whether or not the sweep has reached it yet.
        if order.status == Status::Held && order.expires_at.is_some_and(|end| end <= self.rows.now)
        {
            order.status = Status::Expired;
            self.emit_and_move(order, EventType::OrderExpired, Cause::Expired, -HOLD)?;
        }
        match transition {
            Transition::Confirm(body) => self.confirm(order, body),
            Transition::Extend(body) => self.extend(order, body.expires_at),
            Transition::Cancel => self.cancel(order),
            Transition::Ship(body) => self.ship(order, body),
            Transition::Refund(refund) => self.refund(order, refund),
            Transition::Edit(edit) => self.edit(order, edit),
            Transition::Expire | Transition::Erase(_) => Ok(()),
        }
    }

    /// Emits the order's new state and moves all its remaining units.
    pub(super) fn emit_and_move(
        &mut self,
        order: &mut Order,
        event: EventType,
        cause: Cause,
        per_unit: Counters,
    ) -> Decided<()> {
        self.emit_order(order, event);
        let taken = Taken::of(&order.lines, Line::remaining);
        self.move_units(order, cause, per_unit, &taken, None)
    }

    fn extend(&mut self, order: &mut Order, until: Time) -> Decided<()> {
        match order.status {
            Status::Held => {}
            Status::Expired => {
                return Err(Code::HoldExpired.because("the hold has expired").into());
            }
            _ => return Err(wrong_state(order, "extended").into()),
        }
        let latest = order.created_at.plus_seconds(HoldSeconds::MAX);
        if until <= self.rows.now || until > latest {
            let detail = format!("must be in the future, and no later than {latest}");
            return Err(Code::InvalidRequest.in_field("expires_at", detail).into());
        }
        // A delayed repeat of an earlier extension must not shorten a later one.
        if Some(until) <= order.expires_at {
            return Ok(());
        }
        order.expires_at = Some(until);
        self.emit_order(order, EventType::OrderExtended);
        Ok(())
    }

    fn cancel(&mut self, order: &mut Order) -> Decided<()> {
        let holds_stock = match order.status {
            Status::Held => true,
            Status::Expired => false,
            Status::Cancelled => return Ok(()),
            _ => return Err(wrong_state(order, "cancelled").into()),
        };
        order.status = Status::Cancelled;
        order.expires_at = None;
        if holds_stock {
            return self.emit_and_move(order, EventType::OrderCancelled, Cause::Cancelled, -HOLD);
        }
        self.emit_order(order, EventType::OrderCancelled);
        Ok(())
    }

    /// Emits no event, as that would publish the customer again.
    fn erase(&mut self, order: &mut Order, customer: &Label) -> Decided<()> {
        if order.customer.as_ref() == Some(customer) {
            self.set_customer(order, None)?;
            order.details.customer_erased = true;
            self.mark_changed(order);
        }
        Ok(())
    }
}

pub fn wrong_state(order: &Order, done: &str) -> Problem {
    let status = order.status.name();
    Code::InvalidState.because(format!("the order is {status}, so it cannot be {done}"))
}
