//! An order's way from hold to shipment.

use serde_json::json;
use uuid::Uuid;

use super::record::{HOLD, SELL, SHIP, consumption};
use super::sale::SaleWindow;
use super::{Decided, Decider, Error};
use crate::domain::{
    Cause, Code, Counters, EventType, HoldSeconds, Label, Line, Order, Problem, Shipment, Status,
    Success, Time, Transition,
};

/// Past this many, a refused payment still gets an event, but so does each repeat of it.
const REMEMBERED_REFUSALS: usize = 100;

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
                Transition::Expire => Success::Done,
                _ => Success::Order(Box::new(order.clone())),
            });
        self.rows.orders.insert(id, order);
        result
    }

    fn apply(&mut self, order: &mut Order, transition: &Transition) -> Decided<()> {
        // The clock ends a hold, whether or not the sweep has reached it yet.
        if order.status == Status::Held && order.expires_at.is_some_and(|end| end <= self.rows.now)
        {
            order.status = Status::Expired;
            self.step(order, EventType::OrderExpired, Cause::Expired, -HOLD)?;
        }
        match transition {
            Transition::Confirm(body) => self.confirm(order, body.payment_reference.as_ref()),
            Transition::Extend(body) => self.extend(order, body.expires_at),
            Transition::Cancel => self.cancel(order),
            Transition::Ship(body) => self.ship(order, body.shipment_reference.as_ref()),
            Transition::Refund(refund) => self.refund(order, refund),
            Transition::Expire => Ok(()),
        }
    }

    /// Emits the order's new state and moves all its remaining units.
    fn step(
        &mut self,
        order: &mut Order,
        event: EventType,
        cause: Cause,
        per_unit: Counters,
    ) -> Decided<()> {
        self.emit_order(order, event);
        let units = consumption(&order.lines, Line::remaining);
        self.move_units(order, cause, per_unit, &units)
    }

    fn confirm(&mut self, order: &mut Order, payment: Option<&Label>) -> Decided<()> {
        let per_unit = match order.status {
            Status::Held => Ok(SELL - HOLD),
            Status::Expired => self.take_again(order).map(|()| SELL),
            Status::Cancelled => Err(wrong_state(order, "confirmed").into()),
            Status::Confirmed | Status::Shipped | Status::Refunded => {
                match (&order.details.payment_reference, payment) {
                    (Some(first), Some(second)) if first != second => Err(Code::InvalidState
                        .because("the order is paid by another payment")
                        .into()),
                    (None, Some(first)) => {
                        // Kept so that a second payment can be told from this one.
                        order.details.payment_reference = Some(first.clone());
                        self.emit_order(order, EventType::OrderPaymentRecorded);
                        return Ok(());
                    }
                    _ => return Ok(()),
                }
            }
        };
        if let Err(Error::Refused(why)) = &per_unit {
            self.refuse_payment(order, payment, why.code);
        }
        let per_unit = per_unit?;
        order.status = Status::Confirmed;
        order.expires_at = None;
        order.details.payment_reference = payment.cloned();
        self.step(order, EventType::OrderConfirmed, Cause::Confirmed, per_unit)
    }

    fn take_again(&self, order: &mut Order) -> Decided<()> {
        // The refused payment may be refunded by now, so the refusal stands.
        if !order.details.refused_payments.is_empty() {
            let detail = "the hold expired and its payment was refused";
            return Err(Code::HoldExpired.because(detail).into());
        }
        let mut lines = order.lines.clone();
        match self.check_fits(&mut lines, order.customer.as_ref(), SaleWindow::Ignored) {
            Ok(_) => order.lines = lines,
            Err(Error::Refused(why)) => {
                let detail = format!("the hold expired, and {why}");
                return Err(Code::HoldExpired.because(detail).into());
            }
            Err(broken) => return Err(broken),
        }
        Ok(())
    }

    fn refuse_payment(&mut self, order: &mut Order, payment: Option<&Label>, code: Code) {
        let refused = &mut order.details.refused_payments;
        if refused.iter().any(|earlier| earlier.as_ref() == payment) {
            return;
        }
        if refused.len() < REMEMBERED_REFUSALS {
            refused.push(payment.cloned());
        }
        let refusal = json!({"refusal": {"payment_reference": payment, "code": code}});
        self.emit_order_with(order, EventType::OrderConfirmRefused, refusal);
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
            return self.step(order, EventType::OrderCancelled, Cause::Cancelled, -HOLD);
        }
        self.emit_order(order, EventType::OrderCancelled);
        Ok(())
    }

    fn ship(&mut self, order: &mut Order, reference: Option<&Label>) -> Decided<()> {
        if let Some(shipment) = &order.details.shipment {
            if reference.is_some() && reference != shipment.shipment_reference.as_ref() {
                return Err(Code::InvalidState
                    .because("the order left in another shipment")
                    .into());
            }
            return Ok(());
        }
        if order.status != Status::Confirmed {
            return Err(wrong_state(order, "shipped").into());
        }
        order.status = Status::Shipped;
        order.details.shipment = Some(Shipment {
            shipment_reference: reference.cloned(),
            shipped_at: self.rows.now,
            items: order.remaining(),
        });
        self.step(order, EventType::OrderShipped, Cause::Shipped, SHIP)
    }
}

pub fn wrong_state(order: &Order, done: &str) -> Problem {
    let status = order.status.name();
    Code::InvalidState.because(format!("the order is {status}, so it cannot be {done}"))
}
