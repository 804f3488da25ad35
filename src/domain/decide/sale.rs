//! Taking stock for an order.
//!
//! When several refusals apply, the first of these wins: `unknown_sku`, a missing customer,
//! `not_on_sale`, `limit_exceeded`, `insufficient_stock`.

use uuid::Uuid;

use super::choose::{Unfilled, check_prefer};
use super::record::{HOLD, SELL, missing_counter};
use super::taken::{Taken, sum_by_sku};
use super::{Decided, Decider, Error};
use crate::domain::{
    Cause, Code, EventType, Item, Label, Line, Map, NewOrder, Order, Problem, SaleState, Shortage,
    Sku, Status, Stock, Success, Units,
};

/// The customer of an order, and what changes the checks for an edit or a late payment.
#[derive(Default)]
pub struct Buyer<'a> {
    pub customer: Option<&'a Label>,
    /// A late payment is for an order that was placed inside the window.
    pub ignores_window: bool,
    /// In an edit: what the order has of each SKU already.
    pub own: Map<Sku, OwnUnits>,
    /// In an edit: the customer's counters do not include the order yet.
    pub is_new_customer: bool,
}

#[derive(Clone, Copy, Default)]
pub struct OwnUnits {
    /// What counts for the SKU's limits before the edit.
    pub before: i64,
    /// The part of that which stays.
    pub kept: i64,
    /// The units that the edit gives back, and so may take again.
    pub freed: i64,
}

impl Buyer<'_> {
    pub fn own(&self, sku: &Sku) -> OwnUnits {
        self.own.get(sku).copied().unwrap_or_default()
    }

    pub fn available(&self, stock: &Stock) -> i64 {
        stock.counters.available() + self.own(&stock.sku).freed
    }
}

/// One limit of a SKU, as it applies to a buyer.
pub struct Limit {
    value: i64,
    /// For a limit per customer: what the customer's other orders have.
    elsewhere: Option<i64>,
    /// How many units the buyer may take besides those kept.
    pub room: i64,
}

impl Decider<'_> {
    pub(super) fn place(&mut self, id: Uuid, new: &NewOrder) -> Decided<Success> {
        let buyer = Buyer {
            customer: new.customer.as_ref(),
            ..Buyer::default()
        };
        let (lines, taken) = self.fill(&new.items, &buyer)?;
        let mut order = Order::placed(id, new, lines, self.rows.now);
        let (event, cause, per_unit) = match order.status {
            Status::Held => (EventType::OrderHeld, Cause::Held, HOLD),
            _ => (EventType::OrderConfirmed, Cause::Confirmed, SELL),
        };
        self.emit_order(&mut order, event);
        self.move_units(&order, cause, per_unit, &taken, None)?;
        self.rows.orders.insert(id, order.clone());
        Ok(Success::Placed(Box::new(order)))
    }

    /// The lines that fill `items` and all that they take, if it fits. It changes nothing.
    pub(super) fn fill(&self, items: &[Item], buyer: &Buyer) -> Decided<(Vec<Line>, Taken)> {
        let (mut lines, mut on_choices) = (Vec::with_capacity(items.len()), Vec::new());
        for item in items {
            let stock = self.stock_in_body(&item.sku)?;
            check_prefer(stock, item)?;
            match stock.is_choice() {
                true => on_choices.push((stock, item)),
                false => line_of(stock, item.quantity.get()).add_to(&mut lines),
            }
        }
        let add_choices = |mut lines: Vec<Line>, on_choices: &[(&Stock, &Item)]| {
            let unfilled = self.choose(on_choices, &mut lines, buyer)?;
            if !on_choices.is_empty() {
                sort_as(&mut lines, items);
            }
            let taken = self.check_fits(&lines, unfilled, buyer)?;
            Ok((lines, taken))
        };
        if on_choices.len() < 2 {
            return add_choices(lines, &on_choices);
        }
        // An earlier line may have taken a member that only a later one needs.
        match add_choices(lines.clone(), &on_choices) {
            Err(Error::Refused(first)) => {
                on_choices.reverse();
                add_choices(lines, &on_choices).map_err(|error| match error {
                    Error::Refused(_) => Error::Refused(first),
                    broken => broken,
                })
            }
            filled => filled,
        }
    }

    /// All that `lines` take, if it fits and no line on a choice is `unfilled`.
    pub(super) fn check_fits(
        &self,
        lines: &[Line],
        unfilled: Vec<Unfilled>,
        buyer: &Buyer,
    ) -> Decided<Taken> {
        let mut taken = Taken::of(lines, |line| line.quantity);
        if !unfilled.is_empty() {
            taken
                .choices
                .extend(unfilled.iter().map(|line| line.wanted.clone()));
            sum_by_sku(&mut taken.choices);
        }
        for Units { sku, .. } in taken.all() {
            check_customer_named(self.stock_in_body(sku)?, buyer.customer)?;
        }
        for Units { sku, .. } in taken.all() {
            self.check_on_sale(self.stock_in_body(sku)?, buyer)?;
        }
        if let Some(line) = unfilled.iter().find(|line| !line.has_member_on_sale) {
            let choice = &line.wanted.sku;
            let detail = format!("no member of {choice} is on sale");
            return Err(Code::NotOnSale.because(detail).about(choice).into());
        }
        for Units { sku, quantity } in taken.all() {
            self.check_limits(self.stock_in_body(sku)?, *quantity, buyer)?;
        }

        let mut short = Vec::new();
        let mut add_short = |sku: &Sku, wanted: i64, available: i64, held: i64| {
            let kept = buyer.own(sku).kept;
            short.push((sku.clone(), kept + wanted, kept + available, held));
        };
        for Units { sku, quantity } in &taken.units {
            let stock = self.stock_in_body(sku)?;
            if *quantity > buyer.available(stock) {
                add_short(sku, *quantity, buyer.available(stock), stock.counters.held);
            }
        }
        for Unfilled {
            wanted, available, ..
        } in &unfilled
        {
            let held = self
                .stock_in_body(&wanted.sku)?
                .shown_counters(&self.rows.stocks)
                .held;
            add_short(&wanted.sku, wanted.quantity, *available, held);
        }
        match short.is_empty() {
            true => Ok(taken),
            false => Err(Shortage(short).problem().into()),
        }
    }

    /// A SKU that the request's body names: 422 `unknown_sku` if it does not exist.
    pub(super) fn stock_in_body(&self, sku: &Sku) -> Result<&Stock, Problem> {
        let unknown = || {
            Code::UnknownSku
                .because(format!("there is no SKU {sku}"))
                .about(sku)
        };
        self.rows.stocks.get(sku).ok_or_else(unknown)
    }

    /// Per order, and then per customer. An edit may keep as many units as the order had.
    pub(super) fn limits(&self, stock: &Stock, buyer: &Buyer) -> Decided<[Option<Limit>; 2]> {
        let (sku, own) = (&stock.sku, buyer.own(&stock.sku));
        let per_order = stock.rules.max_per_order.map(|limit| Limit {
            value: limit.get(),
            elsewhere: None,
            room: limit.get().max(own.before) - own.kept,
        });
        let Some((limit, customer)) = stock.rules.max_per_customer.zip(buyer.customer) else {
            return Ok([per_order, None]);
        };
        let has = self
            .rows
            .customer_units
            .get(&(customer.clone(), sku.clone()));
        let here = if buyer.is_new_customer { 0 } else { own.before };
        let elsewhere = has.ok_or_else(|| missing_counter(sku))? - here;
        let per_customer = Limit {
            value: limit.get(),
            elsewhere: Some(elsewhere),
            room: (limit.get() - elsewhere).max(here) - own.kept,
        };
        Ok([per_order, Some(per_customer)])
    }

    pub(super) fn check_limits(&self, stock: &Stock, wanted: i64, buyer: &Buyer) -> Decided<()> {
        let mut limits = self.limits(stock, buyer)?.into_iter().flatten();
        let Some(Limit {
            value, elsewhere, ..
        }) = limits.find(|limit| wanted > limit.room)
        else {
            return Ok(());
        };
        let sku = &stock.sku;
        let mut problem = Code::LimitExceeded.because(match elsewhere {
            Some(has) => {
                format!("{sku} is limited to {value} per customer, and this one has {has}")
            }
            None => format!("{sku} is limited to {value} per order"),
        });
        problem.facts.requested = Some(buyer.own(sku).kept + wanted);
        problem.facts.limit = Some(value);
        Err(problem.about(sku).into())
    }

    fn check_on_sale(&self, stock: &Stock, buyer: &Buyer) -> Result<(), Problem> {
        let Stock { sku, rules, .. } = stock;
        let detail = match (
            rules.sale_state(self.rows.now),
            rules.sale_starts_at,
            rules.sale_ends_at,
        ) {
            (SaleState::Archived, ..) => return Err(archived(sku)),
            (SaleState::Paused, ..) => format!("the sale of {sku} is paused"),
            _ if buyer.ignores_window => return Ok(()),
            (SaleState::NotStarted, Some(start), _) => {
                format!("the sale of {sku} starts at {start}")
            }
            (SaleState::Ended, _, Some(end)) => format!("the sale of {sku} ended at {end}"),
            _ => return Ok(()),
        };
        Err(Code::NotOnSale.because(detail).about(sku))
    }
}

/// New units of `stock`, with its current pools.
pub fn line_of(stock: &Stock, quantity: i64) -> Line {
    Line {
        draws_from: stock.rules.draws_from.clone(),
        ..Line::new(&stock.sku, quantity)
    }
}

/// Puts `lines` in the order of the items that name them.
pub fn sort_as(lines: &mut [Line], items: &[Item]) {
    let place = |sku: &Sku| items.iter().position(|item| item.sku == *sku);
    lines.sort_by_cached_key(|line| {
        let of_choice = line.chosen_for.as_ref().and_then(place);
        of_choice
            .or_else(|| place(&line.sku))
            .unwrap_or(items.len())
    });
}

pub fn archived(sku: &Sku) -> Problem {
    Code::NotOnSale
        .because(format!("{sku} is archived"))
        .about(sku)
}

pub fn check_customer_named(stock: &Stock, customer: Option<&Label>) -> Result<(), Problem> {
    if customer.is_none() && stock.rules.max_per_customer.is_some() {
        let why = format!("required, as {} has a limit per customer", stock.sku);
        return Err(Code::InvalidRequest
            .in_field("customer", why)
            .about(&stock.sku));
    }
    Ok(())
}
