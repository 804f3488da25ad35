//! Taking stock for an order.
//!
//! When several refusals apply, the first of these wins: `unknown_sku`, a missing customer,
//! `not_on_sale`, `limit_exceeded`, `insufficient_stock`.

use uuid::Uuid;

use super::Clerk;
use super::posting::{HOLD, SELL, consumption};
use crate::domain::order::Units;
use crate::domain::{
    Cause, Code, EventType, Label, Line, NewOrder, Order, Problem, Quantity, Sku, Status, Stock,
    Time,
};

/// A late payment is for an order that was placed inside the window.
#[derive(Clone, Copy, PartialEq)]
pub enum SaleWindow {
    Applies,
    Ignored,
}

impl Clerk<'_> {
    pub(super) fn place(&mut self, id: Uuid, new: &NewOrder) -> Result<String, Problem> {
        let mut order = Order::placed(id, new, self.books.now);
        let units = self.fit(&mut order.lines, new.customer.as_ref(), SaleWindow::Applies)?;
        let (event, cause, per_unit) = match order.status {
            Status::Held => (EventType::OrderHeld, Cause::Held, HOLD),
            _ => (EventType::OrderConfirmed, Cause::Confirmed, SELL),
        };
        let json = self.announce(&mut order, event);
        self.post(&order, cause, per_unit, &units);
        self.books.orders.insert(id, order);
        Ok(json)
    }

    /// Notes today's pools on `lines` and returns all that they take, if it fits.
    pub(super) fn fit(
        &self,
        lines: &mut [Line],
        customer: Option<&Label>,
        window: SaleWindow,
    ) -> Result<Vec<Units>, Problem> {
        for line in lines.iter_mut() {
            line.draws_from = self.known(&line.sku)?.rules.draws_from.clone();
        }
        let units = consumption(lines, |line| line.quantity);
        let each = |check: &dyn Fn(&Stock, i64) -> Result<(), Problem>| {
            units.iter().try_for_each(|Units { sku, quantity }| {
                check(self.known(sku)?, *quantity).map_err(|problem| problem.about(sku))
            })
        };
        each(&|stock, _| check_customer_named(stock, customer))?;
        each(&|stock, _| check_on_sale(stock, self.books.now, window))?;
        each(&|stock, wanted| self.check_limits(stock, wanted, customer))?;
        each(&check_available)?;
        Ok(units)
    }

    pub(super) fn known(&self, sku: &Sku) -> Result<&Stock, Problem> {
        let unknown = || {
            Code::UnknownSku
                .because(format!("there is no SKU {sku}"))
                .about(sku)
        };
        self.books.stocks.get(sku).ok_or_else(unknown)
    }

    fn check_limits(
        &self,
        stock: &Stock,
        wanted: i64,
        customer: Option<&Label>,
    ) -> Result<(), Problem> {
        let sku = &stock.sku;
        let exceeded = |limit: Quantity, rule: String| {
            let detail = format!("{sku} is limited to {} {rule}", limit.get());
            let mut problem = Code::LimitExceeded.because(detail);
            problem.facts.requested = Some(wanted);
            problem.facts.limit = Some(limit.get());
            Err(problem)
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
            let counts = [&self.books.customer_units, &self.changes.customer_units];
            let has: i64 = counts.iter().filter_map(|units| units.get(&key)).sum();
            if has + wanted > limit.get() {
                return exceeded(limit, format!("per customer, and this one has {has}"));
            }
        }
        Ok(())
    }
}

fn check_customer_named(stock: &Stock, customer: Option<&Label>) -> Result<(), Problem> {
    if customer.is_none() && stock.rules.max_per_customer.is_some() {
        let detail = format!(
            "customer: required, as {} has a limit per customer",
            stock.sku
        );
        return Err(Code::InvalidRequest.because(detail));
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
    let detail = format!(
        "{} has {available} available and the order needs {wanted}",
        stock.sku
    );
    let mut problem = Code::InsufficientStock.because(detail);
    problem.facts.requested = Some(wanted);
    problem.facts.available = Some(available);
    problem.facts.held = Some(stock.counters.held);
    Err(problem)
}
