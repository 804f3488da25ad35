//! Taking stock for an order.
//!
//! When several refusals apply, the first of these wins: `unknown_sku`, a missing customer,
//! `not_on_sale`, `limit_exceeded`, `insufficient_stock`.

use uuid::Uuid;

use super::catalogue::no_stock_of_its_own;
use super::record::{HOLD, SELL, consumption, missing_counter};
use super::{Decided, Decider};
use crate::domain::order::Units;
use crate::domain::{
    Cause, Code, EventType, Label, Line, NewOrder, Order, Problem, Quantity, Shortage, Sku, Status,
    Stock, Success, Time,
};

/// A late payment is for an order that was placed inside the window.
#[derive(Clone, Copy, PartialEq)]
pub enum SaleWindow {
    Applies,
    Ignored,
}

impl Decider<'_> {
    pub(super) fn place(&mut self, id: Uuid, new: &NewOrder) -> Decided<Success> {
        let mut order = Order::placed(id, new, self.rows.now);
        let units =
            self.check_fits(&mut order.lines, new.customer.as_ref(), SaleWindow::Applies)?;
        let (event, cause, per_unit) = match order.status {
            Status::Held => (EventType::OrderHeld, Cause::Held, HOLD),
            _ => (EventType::OrderConfirmed, Cause::Confirmed, SELL),
        };
        self.emit_order(&mut order, event);
        self.move_units(&order, cause, per_unit, &units)?;
        self.rows.orders.insert(id, order.clone());
        Ok(Success::Placed(Box::new(order)))
    }

    /// Notes today's pools on `lines` and returns all that they take, if it fits.
    pub(super) fn check_fits(
        &self,
        lines: &mut [Line],
        customer: Option<&Label>,
        window: SaleWindow,
    ) -> Decided<Vec<Units>> {
        for line in lines.iter_mut() {
            let stock = self.known(&line.sku)?;
            if stock.is_choice() {
                return Err(no_stock_of_its_own(&line.sku, "items").into());
            }
            line.draws_from = stock.rules.draws_from.clone();
        }
        let units = consumption(lines, |line| line.quantity);
        let each = |check: &dyn Fn(&Stock, i64) -> Result<(), Problem>| {
            units.iter().try_for_each(|Units { sku, quantity }| {
                check(self.known(sku)?, *quantity).map_err(|problem| problem.about(sku))
            })
        };
        each(&|stock, _| check_customer_named(stock, customer))?;
        each(&|stock, _| check_on_sale(stock, self.rows.now, window))?;
        for Units { sku, quantity } in &units {
            self.check_limits(self.known(sku)?, *quantity, customer)?;
        }
        each(&check_available)?;
        Ok(units)
    }

    pub(super) fn known(&self, sku: &Sku) -> Result<&Stock, Problem> {
        let unknown = || {
            Code::UnknownSku
                .because(format!("there is no SKU {sku}"))
                .about(sku)
        };
        self.rows.stocks.get(sku).ok_or_else(unknown)
    }

    fn check_limits(&self, stock: &Stock, wanted: i64, customer: Option<&Label>) -> Decided<()> {
        let sku = &stock.sku;
        let exceeded = |limit: Quantity, rule: String| {
            let detail = format!("{sku} is limited to {} {rule}", limit.get());
            let mut problem = Code::LimitExceeded.because(detail);
            problem.facts.requested = Some(wanted);
            problem.facts.limit = Some(limit.get());
            Err(problem.about(sku).into())
        };
        if let Some(limit) = stock
            .rules
            .max_per_order
            .filter(|limit| wanted > limit.get())
        {
            return exceeded(limit, "per order".into());
        }
        if let (Some(limit), Some(customer)) = (stock.rules.max_per_customer, customer) {
            let key = (customer.clone(), sku.clone());
            let has = self.rows.customer_units.get(&key);
            let has = has.ok_or_else(|| missing_counter(sku))?;
            if has + wanted > limit.get() {
                return exceeded(limit, format!("per customer, and this one has {has}"));
            }
        }
        Ok(())
    }
}

fn check_customer_named(stock: &Stock, customer: Option<&Label>) -> Result<(), Problem> {
    if customer.is_none() && stock.rules.max_per_customer.is_some() {
        let why = format!("required, as {} has a limit per customer", stock.sku);
        return Err(Code::InvalidRequest.in_field("customer", why));
    }
    Ok(())
}

fn check_on_sale(stock: &Stock, now: Time, window: SaleWindow) -> Result<(), Problem> {
    let Stock { sku, rules, .. } = stock;
    let detail = match (rules.sale_starts_at, rules.sale_ends_at) {
        _ if rules.paused => format!("the sale of {sku} is paused"),
        _ if window == SaleWindow::Ignored => return Ok(()),
        (Some(start), _) if now < start => format!("the sale of {sku} starts at {start}"),
        (_, Some(end)) if now >= end => format!("the sale of {sku} ended at {end}"),
        _ => return Ok(()),
    };
    Err(Code::NotOnSale.because(detail))
}

fn check_available(stock: &Stock, wanted: i64) -> Result<(), Problem> {
    let available = stock.counters.available();
    if wanted <= available {
        return Ok(());
    }
    Err(Shortage(stock.sku.clone(), wanted, available, stock.counters.held).problem())
}
