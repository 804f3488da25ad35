//! An order's way from hold to shipment.

use serde_json::json;
use uuid::Uuid;

use super::Clerk;
use super::posting::{HOLD, SELL, SHIP, consumption};
use super::sale::SaleWindow;
use crate::domain::{
    Cause, Code, Counters, EventType, HoldSeconds, Label, Line, Order, Problem, Shipment, Status,
    Time, Transition, to_json,
};

/// Past this many, a refused payment is still announced but a repeat of it is announced again.
const REMEMBERED_REFUSALS: usize = 100;

impl Clerk<'_> {
    pub(super) fn transition(
        &mut self,
        id: Uuid,
        transition: &Transition,
    ) -> Result<String, Problem> {
        let mut order = self
            .books
            .orders
            .remove(&id)
            .ok_or_else(Problem::no_such_order)?;
        let result = self.apply(&mut order, transition);
        self.books.orders.insert(id, order);
        result
    }

    fn apply(&mut self, order: &mut Order, transition: &Transition) -> Result<String, Problem> {
        // The clock ends a hold, whether or not the sweep has reached it yet.
        if order.status == Status::Held && order.expires_at.is_some_and(|end| end <= self.books.now)
        {
            order.status = Status::Expired;
            self.step(order, EventType::OrderExpired, Cause::Expired, -HOLD);
        }
        match transition {
            Transition::Confirm(body) => self.confirm(order, body.payment_reference.as_ref()),
            Transition::Extend(body) => self.extend(order, body.expires_at),
            Transition::Cancel => self.cancel(order),
            Transition::Ship(body) => self.ship(order, body.shipment_reference.as_ref()),
            Transition::Refund(refund) => self.refund(order, refund),
            Transition::Expire => Ok(String::new()),
        }
    }

    /// Announces the order's new state and moves all its remaining units.
    fn step(
        &mut self,
        order: &mut Order,
        event: EventType,
        cause: Cause,
        per_unit: Counters,
    ) -> String {
        let json = self.announce(order, event);
        self.post(
            order,
            cause,
            per_unit,
            &consumption(&order.lines, Line::remaining),
        );
        json
    }

    fn confirm(&mut self, order: &mut Order, payment: Option<&Label>) -> Result<String, Problem> {
        let per_unit = match order.status {
            Status::Held => Ok(SELL - HOLD),
            Status::Expired => self.take_again(order).map(|()| SELL),
            Status::Cancelled => Err(wrong_state(order, "confirmed")),
            Status::Confirmed | Status::Shipped | Status::Refunded => {
                match (&order.details.payment_reference, payment) {
                    (Some(first), Some(second)) if first != second => {
                        Err(Code::InvalidState.because("the order is paid by another payment"))
                    }
                    (None, Some(first)) => {
                        // Kept so that a second payment can be told from this one.
                        order.details.payment_reference = Some(first.clone());
                        self.touch(order);
                        return Ok(unchanged(order));
                    }
                    _ => return Ok(unchanged(order)),
                }
            }
        };
        let per_unit = per_unit.inspect_err(|why| self.refuse_payment(order, payment, why.code))?;
        order.status = Status::Confirmed;
        order.expires_at = None;
        order.details.payment_reference = payment.cloned();
        Ok(self.step(order, EventType::OrderConfirmed, Cause::Confirmed, per_unit))
    }

    fn take_again(&self, order: &mut Order) -> Result<(), Problem> {
        // The refused payment may be refunded by now, so the refusal stands.
        if !order.details.refused_payments.is_empty() {
            return Err(Code::HoldExpired.because("the hold expired and its payment was refused"));
        }
        let mut lines = order.lines.clone();
        self.fit(&mut lines, order.customer.as_ref(), SaleWindow::Ignored)
            .map_err(|why| Code::HoldExpired.because(format!("the hold expired, and {why}")))?;
        order.lines = lines;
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
        self.announce_with(order, EventType::OrderConfirmRefused, refusal);
    }

    fn extend(&mut self, order: &mut Order, until: Time) -> Result<String, Problem> {
        match order.status {
            Status::Held => {}
            Status::Expired => return Err(Code::HoldExpired.because("the hold has expired")),
            _ => return Err(wrong_state(order, "extended")),
        }
        let latest = order.created_at.plus_seconds(HoldSeconds::MAX);
        if until <= self.books.now || until > latest {
            let detail = format!("expires_at: must be in the future, and no later than {latest}");
            return Err(Code::InvalidRequest.because(detail));
        }
        // A delayed repeat of an earlier extension must not shorten a later one.
        if Some(until) <= order.expires_at {
            return Ok(unchanged(order));
        }
        order.expires_at = Some(until);
        Ok(self.announce(order, EventType::OrderExtended))
    }

    fn cancel(&mut self, order: &mut Order) -> Result<String, Problem> {
        let holds_stock = match order.status {
            Status::Held => true,
            Status::Expired => false,
            Status::Cancelled => return Ok(unchanged(order)),
            _ => return Err(wrong_state(order, "cancelled")),
        };
        order.status = Status::Cancelled;
        order.expires_at = None;
        Ok(if holds_stock {
            self.step(order, EventType::OrderCancelled, Cause::Cancelled, -HOLD)
        } else {
            self.announce(order, EventType::OrderCancelled)
        })
    }

    fn ship(&mut self, order: &mut Order, reference: Option<&Label>) -> Result<String, Problem> {
        if let Some(shipment) = &order.details.shipment {
            if reference.is_some() && reference != shipment.shipment_reference.as_ref() {
                return Err(Code::InvalidState.because("the order left in another shipment"));
            }
            return Ok(unchanged(order));
        }
        if order.status != Status::Confirmed {
            return Err(wrong_state(order, "shipped"));
        }
        order.status = Status::Shipped;
        order.details.shipment = Some(Shipment {
            shipment_reference: reference.cloned(),
            shipped_at: self.books.now,
            items: order.remaining(),
        });
        Ok(self.step(order, EventType::OrderShipped, Cause::Shipped, SHIP))
    }
}

pub fn unchanged(order: &Order) -> String {
    to_json(&order.view())
}

pub fn wrong_state(order: &Order, done: &str) -> Problem {
    let status = order.status.name();
    Code::InvalidState.because(format!("the order is {status}, so it cannot be {done}"))
}
