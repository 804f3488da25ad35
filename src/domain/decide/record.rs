//! The one place where stock moves and events are recorded.

use uuid::Uuid;

use super::taken::Taken;
use super::{Decided, Decider, broken};
use crate::domain::{
    Cause, Counters, EventType, Label, Line, Movement, MovementDetails, Note, Order, OrderEvent,
    RefundRecord, Refusal, Rules, Sku, Status, Stock, StockChange, Tracking, Units, to_json,
};

// What one unit does to the counters of each SKU that it takes.
pub const HOLD: Counters = Counters::new(0, 1, 0, 0);
pub const SELL: Counters = Counters::new(0, 0, 1, 0);
pub const SHIP: Counters = Counters::new(0, 0, 0, 1);
pub const SUPPLY: Counters = Counters::new(1, 0, 0, 0);

impl Decider<'_> {
    /// Records a change of `order` and its event.
    pub(super) fn emit_order(&mut self, order: &mut Order, event: EventType) {
        let data = to_json(&order.view());
        self.emit_order_data(order, event, &data);
    }

    /// As [`Self::emit_order`], with a refund or a refusal beside the order in the event.
    pub(super) fn emit_order_with(
        &mut self,
        order: &mut Order,
        event: EventType,
        refund: Option<&RefundRecord>,
        refusal: Option<Refusal>,
    ) {
        let data = to_json(&OrderEvent {
            order: order.view(),
            refund,
            refusal,
        });
        self.emit_order_data(order, event, &data);
    }

    fn emit_order_data(&mut self, order: &mut Order, event: EventType, data: &str) {
        self.mark_changed(order);
        order.events += 1;
        let mut buffer = Uuid::encode_buffer();
        let subject = order.id.hyphenated().encode_lower(&mut buffer);
        let traceparent = self.origin.traceparent.as_deref();
        self.changes
            .emit(event, subject, order.events.into(), data, traceparent);
    }

    /// Marks `order` to be written, with or without an event.
    pub(super) fn mark_changed(&mut self, order: &mut Order) {
        self.changes.orders.entry(order.id).or_insert(order.version);
        order.version += 1;
    }

    /// Applies `per_unit` to each SKU that is taken, and to the customer's count of it.
    pub(super) fn move_units(
        &mut self,
        order: &Order,
        cause: Cause,
        per_unit: Counters,
        taken: &Taken,
        reason: Option<&Note>,
    ) -> Decided<()> {
        let is_by_operator = match cause {
            Cause::Shipped | Cause::Refunded | Cause::Restocked => true,
            Cause::OrderEdited => order.status != Status::Held,
            _ => false,
        };
        for Units { sku, quantity } in &taken.units {
            let change = per_unit.times(*quantity);
            let movement = Movement {
                cause,
                order: Some(order.id),
                change,
                reason: reason.cloned(),
                details: is_by_operator
                    .then(|| self.details(MovementDetails::default()))
                    .flatten(),
            };
            let rules = &self.apply_movement(sku, movement)?.rules;
            let is_limited = rules.max_per_customer.is_some();
            if !is_limited && rules.tracking.limit_epoch.is_some() {
                // The limit was removed by hand, and the counters miss this movement.
                self.update_tracking(sku, |tracking| tracking.limit_epoch = None)?;
            }
            if change.shipped < 0 {
                self.update_tracking(sku, |tracking| tracking.had_returns = true)?;
            }
            if let Some(customer) = &order.customer {
                self.add_customer_units(customer, sku, change.committed(), is_limited)?;
            }
        }
        if let Some(customer) = &order.customer {
            for Units { sku, quantity } in &taken.choices {
                self.count_without_movement(customer, sku, per_unit.committed() * quantity)?;
            }
        }
        for Units { sku, quantity } in &taken.choices {
            if per_unit.committed() * quantity > 0 {
                self.name_in_ledger(sku, order, cause)?;
            }
        }
        // Levels come last, as they depend on the pools.
        taken
            .units
            .iter()
            .try_for_each(|units| self.emit_level(&units.sku))
    }

    /// A movement of no units, by which a list of the orders of `sku` finds `order`.
    pub(super) fn name_in_ledger(&mut self, sku: &Sku, order: &Order, cause: Cause) -> Decided<()> {
        let movement = Movement {
            cause,
            order: Some(order.id),
            change: Counters::default(),
            reason: None,
            details: None,
        };
        self.apply_movement(sku, movement).map(drop)
    }

    /// Gives `order` another customer, and moves its units to that one's counters.
    pub(super) fn set_customer(
        &mut self,
        order: &mut Order,
        customer: Option<Label>,
    ) -> Decided<()> {
        if customer != order.customer
            && !matches!(order.status, Status::Cancelled | Status::Expired)
        {
            for Units { sku, quantity } in Taken::of(&order.lines, Line::remaining).all() {
                for (customer, units) in [(&order.customer, -quantity), (&customer, *quantity)] {
                    if let Some(customer) = customer {
                        self.count_without_movement(customer, sku, units)?;
                    }
                }
            }
        }
        order.customer = customer;
        Ok(())
    }

    fn count_without_movement(&mut self, customer: &Label, sku: &Sku, units: i64) -> Decided<()> {
        let is_limited = self.loaded(sku)?.rules.max_per_customer.is_some();
        self.add_customer_units(customer, sku, units, is_limited)?;
        self.update_tracking(sku, |tracking| match is_limited {
            true => tracking.counter_changes += i64::from(units != 0),
            // In case the limit was removed by hand.
            false => tracking.limit_epoch = None,
        })
    }

    fn add_customer_units(
        &mut self,
        customer: &Label,
        sku: &Sku,
        units: i64,
        is_limited: bool,
    ) -> Decided<()> {
        // Without a limit, a counter is loaded only if this group may set one.
        if units == 0 || (!is_limited && self.rows.customer_units.is_empty()) {
            return Ok(());
        }
        let key = (customer.clone(), sku.clone());
        match self.rows.customer_units.get_mut(&key) {
            Some(counter) => {
                *counter += units;
                self.changes.customer_units.insert(key);
            }
            None if is_limited => return Err(missing_counter(sku)),
            None => {}
        }
        Ok(())
    }

    /// `details` with the client, unless there is nothing to store.
    pub(super) fn details(&self, mut details: MovementDetails) -> Option<Box<MovementDetails>> {
        details.client = self.origin.client.clone();
        (details != MovementDetails::default()).then(|| details.into())
    }

    /// Records what an operator did to `sku`, which may be new: `delta` more units, and new rules.
    pub(super) fn change_stock(
        &mut self,
        sku: &Sku,
        rules: Option<Rules>,
        delta: i64,
        cause: Cause,
        reason: Option<Note>,
    ) -> Decided<()> {
        self.stock_change(sku);
        let stocks = &mut self.rows.stocks;
        let stock = stocks
            .entry(sku.clone())
            .or_insert_with(|| Stock::blank(sku));
        let (is_new, mut details) = (stock.version == 0, MovementDetails::default());
        if let Some(mut rules) = rules {
            if !is_new {
                rules.tracking.edited_version = stock.version + 1;
                details.changed = rules.changed_from(&stock.rules);
            }
            if let Some(links) = &mut self.links {
                links.replace(&stock.rules, &rules);
            }
            stock.set_rules(rules);
        }
        // New links must be watched, and an import reads its pools without locking them.
        if stock.has_sources() || stock.rules.tracking.watched_below > 0 {
            self.changes.level_checks.insert(sku.clone());
        }
        let movement = Movement {
            cause,
            order: None,
            change: SUPPLY.times(delta),
            reason,
            details: self.details(details),
        };
        self.apply_movement(sku, movement)?;
        if is_new {
            let level = self.loaded(sku)?.level(&self.rows.stocks);
            self.update_tracking(sku, |tracking| tracking.level = level)?;
            return self.emit_stock(sku, EventType::StockCreated);
        }
        self.emit_stock(sku, EventType::StockChanged)?;
        self.emit_level(sku)
    }

    pub(super) fn update_tracking(
        &mut self,
        sku: &Sku,
        change: impl FnOnce(&mut Tracking),
    ) -> Decided<()> {
        let old = &self.loaded(sku)?.rules;
        let mut tracking = old.tracking;
        change(&mut tracking);
        if tracking != old.tracking {
            let rules = Rules {
                tracking,
                ..Rules::clone(old)
            };
            self.stock_change(sku);
            let stock = self.rows.stocks.get_mut(sku);
            stock.ok_or_else(|| missing_row(sku))?.set_rules(rules);
        }
        Ok(())
    }

    /// The change of `sku`. The first call saves the row as it was read.
    fn stock_change(&mut self, sku: &Sku) -> &mut StockChange {
        self.changes
            .stocks
            .entry(sku.clone())
            .or_insert_with(|| StockChange {
                before: self.rows.stocks.get(sku).cloned(),
                movements: Vec::new(),
            })
    }

    pub(super) fn apply_movement(&mut self, sku: &Sku, movement: Movement) -> Decided<&Stock> {
        let change = movement.change;
        self.stock_change(sku).movements.push(movement);
        let stock = self
            .rows
            .stocks
            .get_mut(sku)
            .ok_or_else(|| missing_row(sku))?;
        let before = stock.counters.available();
        stock.counters = stock.counters + change;
        stock.version += 1;
        let least = before.min(stock.counters.available());
        if change.available() != 0 && least < stock.rules.tracking.watched_below {
            self.changes.level_checks.insert(sku.clone());
        }
        Ok(stock)
    }

    pub(super) fn emit_stock(&mut self, sku: &Sku, event: EventType) -> Decided<()> {
        let stock = self.loaded(sku)?;
        let data = to_json(&stock.view(&self.rows.stocks, self.rows.now));
        let (version, traceparent) = (stock.version, self.origin.traceparent.as_deref());
        self.changes
            .emit(event, sku.as_str(), version, &data, traceparent);
        Ok(())
    }

    /// A SKU that must exist, as an order took from it or a rule has checked it.
    pub(super) fn loaded(&self, sku: &Sku) -> Decided<&Stock> {
        self.rows.stocks.get(sku).ok_or_else(|| missing_row(sku))
    }
}

fn missing_row(sku: &Sku) -> super::Error {
    broken(format!("the stock row of {sku} is missing"))
}

pub fn missing_counter(sku: &Sku) -> super::Error {
    broken(format!("a customer counter of {sku} was not loaded"))
}
