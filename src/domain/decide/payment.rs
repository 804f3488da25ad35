//! Confirming an order, and refusing a payment.

use super::record::{HOLD, SELL};
use super::sale::{Buyer, archived};
use super::taken::Taken;
use super::transition::wrong_state;
use super::{Decided, Decider, Error};
use crate::domain::{
    Cause, Code, Confirmation, Counters, EventType, Label, Line, Order, Problem, Refusal, Status,
    Units,
};

/// An order remembers this many. A further refused payment emits an event on every repeat.
const REFUSED_PAYMENTS_MAX: usize = 100;

impl Decider<'_> {
    pub(super) fn confirm(
        &mut self,
        order: &mut Order,
        confirmation: &Confirmation,
    ) -> Decided<()> {
        let payment = confirmation.payment_reference.as_ref();
        let is_paid = matches!(
            order.status,
            Status::Confirmed | Status::Shipped | Status::Refunded
        );
        if is_paid && (payment.is_none() || payment == order.details.payment_reference.as_ref()) {
            return Ok(());
        }
        let per_unit = self.check_payment(order, confirmation);
        if let Err(Error::Refused(why)) = &per_unit {
            self.refuse_payment(order, payment, why.code);
        }
        let per_unit = per_unit?;

        order.details.payment_reference = payment.cloned();
        // It may have come with the wrong revision before.
        order
            .details
            .refused_payments
            .retain(|refused| payment.is_none() || refused.as_ref() != payment);
        if is_paid {
            // Kept so that a second payment can be told from this one.
            self.emit_order(order, EventType::OrderPaymentRecorded);
            return Ok(());
        }
        order.status = Status::Confirmed;
        order.expires_at = None;
        self.emit_and_move(order, EventType::OrderConfirmed, Cause::Confirmed, per_unit)
    }

    /// What a new payment does to each unit, if the order can take it.
    fn check_payment(
        &mut self,
        order: &mut Order,
        confirmation: &Confirmation,
    ) -> Decided<Counters> {
        let (details, payment) = (&order.details, confirmation.payment_reference.as_ref());
        // The shop may have refunded a refused payment, so it must stay refused.
        let refusal = if order.status == Status::Cancelled {
            wrong_state(order, "confirmed")
        } else if details.payment_reference.is_some() {
            Code::InvalidState.because("the order is paid by another payment")
        } else if details.expiry_is_final {
            Code::HoldExpired.because("the hold expired and its payment was refused")
        } else if payment.is_some_and(|payment| details.refused_as_archived.contains(payment)) {
            Code::NotOnSale.because("this payment was refused while a SKU was archived")
        } else if confirmation.revision.unwrap_or(1) != order.revision() {
            order_changed(order)
        } else {
            return match order.status {
                Status::Held => self.check_not_archived(order).map(|()| SELL - HOLD),
                Status::Expired => self.retake_expired_stock(order).map(|()| SELL),
                _ => Ok(Counters::default()),
            };
        };
        Err(refusal.into())
    }

    fn check_not_archived(&self, order: &Order) -> Decided<()> {
        for (sku, _) in order.lines.iter().flat_map(Line::counts_for) {
            if self.loaded(sku)?.rules.archived {
                return Err(archived(sku).into());
            }
        }
        Ok(())
    }

    /// Takes the same SKUs again, with their current pools. Members of a choice are not chosen again.
    fn retake_expired_stock(&mut self, order: &mut Order) -> Decided<()> {
        let mut lines = order.lines.clone();
        for line in &mut lines {
            line.draws_from = self.loaded(&line.sku)?.rules.draws_from.clone();
        }
        let buyer = Buyer {
            customer: order.customer.as_ref(),
            ignores_window: true,
            ..Buyer::default()
        };
        match self.check_fits(&lines, Vec::new(), &buyer) {
            Ok(taken) => {
                let old = std::mem::replace(&mut order.lines, lines);
                let had = Taken::of(&old, Line::remaining).units;
                for Units { sku, .. } in &taken.units {
                    if had.binary_search_by_key(&sku, |units| &units.sku).is_err() {
                        self.name_in_ledger(sku, order, Cause::OrderEdited)?;
                    }
                }
            }
            Err(Error::Refused(why)) => {
                let detail = format!("the hold expired, and {why}");
                return Err(Code::HoldExpired.because(detail).into());
            }
            Err(broken) => return Err(broken),
        }
        Ok(())
    }

    fn refuse_payment(&mut self, order: &mut Order, payment: Option<&Label>, code: Code) {
        let details = &mut order.details;
        let is_first = details
            .refused_payments
            .iter()
            .all(|earlier| earlier.as_ref() != payment);
        if is_first && details.refused_payments.len() < REFUSED_PAYMENTS_MAX {
            details.refused_payments.push(payment.cloned());
        }
        let as_archived = &mut details.refused_as_archived;
        let is_now_final = match (code, payment) {
            (Code::HoldExpired, _) => !std::mem::replace(&mut details.expiry_is_final, true),
            (Code::NotOnSale, Some(payment))
                if !as_archived.contains(payment) && as_archived.len() < REFUSED_PAYMENTS_MAX =>
            {
                as_archived.push(payment.clone());
                true
            }
            _ => false,
        };
        if is_first {
            let refusal = Refusal {
                code,
                payment_reference: payment,
            };
            self.emit_order_with(order, EventType::OrderConfirmRefused, None, Some(refusal));
        } else if is_now_final {
            self.mark_changed(order);
        }
    }
}

fn order_changed(order: &Order) -> Problem {
    let revision = order.revision();
    let why = format!("the order is at revision {revision}; send the one that was paid for");
    let mut problem = Code::OrderChanged.in_field("revision", why);
    problem.facts.revision = Some(revision);
    problem
}
