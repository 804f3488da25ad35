//! The one place where stock moves and events are recorded.

use serde::Serialize;
use uuid::Uuid;

use super::{Decided, Decider, broken};
use crate::domain::order::Units;
use crate::domain::{
    Cause, Counters, EventType, Label, Line, Movement, Note, Order, OrderView, Rules, Sku, Stock,
    StockChange, Tracking, to_json,
};

// What one unit does to the counters of each SKU that it takes.
pub const HOLD: Counters = Counters::new(0, 1, 0, 0);
pub const SELL: Counters = Counters::new(0, 0, 1, 0);
pub const SHIP: Counters = Counters::new(0, 0, 0, 1);
pub const SUPPLY: Counters = Counters::new(1, 0, 0, 0);

/// The units of each SKU and pool that `quantity` of each line takes, sorted by SKU.
pub fn consumption(lines: &[Line], quantity: impl Fn(&Line) -> i64) -> Vec<Units> {
    let mut units = Vec::with_capacity(lines.len());
    for line in lines {
        let quantity = quantity(line);
        let taken = line.takes().filter(|_| quantity > 0);
        units.extend(taken.map(|(sku, each)| Units {
            sku: sku.clone(),
            quantity: quantity * each,
        }));
    }
    units.sort_unstable_by(|a, b| a.sku.cmp(&b.sku));
    units.dedup_by(|next, kept| {
        let same = next.sku == kept.sku;
        if same {
            kept.quantity += next.quantity;
        }
        same
    });
    units
}

impl Decider<'_> {
    /// Records a change of `order` and its event.
    pub(super) fn emit_order(&mut self, order: &mut Order, event: EventType) {
        let data = to_json(&order.view());
        self.emit_order_data(order, event, &data);
    }

    /// As [`Self::emit_order`], with the fields of `extra` beside the order's in the event.
    pub(super) fn emit_order_with(
        &mut self,
        order: &mut Order,
        event: EventType,
        extra: impl Serialize,
    ) {
        #[derive(Serialize)]
        struct Data<'a, T> {
            #[serde(flatten)]
            order: OrderView<'a>,
            #[serde(flatten)]
            extra: T,
        }
        let data = to_json(&Data {
            order: order.view(),
            extra,
        });
        self.emit_order_data(order, event, &data);
    }

    fn emit_order_data(&mut self, order: &mut Order, event: EventType, data: &str) {
        self.changes.orders.entry(order.id).or_insert(order.version);
        order.version += 1;
        order.events += 1;
        let mut buffer = Uuid::encode_buffer();
        let subject = order.id.hyphenated().encode_lower(&mut buffer);
        self.changes.emit(event, subject, order.events.into(), data);
    }

    /// Applies `per_unit` to each SKU in `units`, and to the customer's count of it.
    pub(super) fn move_units(
        &mut self,
        order: &Order,
        cause: Cause,
        per_unit: Counters,
        units: &[Units],
    ) -> Decided<()> {
        for Units { sku, quantity } in units {
            let change = per_unit.times(*quantity);
            let movement = Movement {
                cause,
                order: Some(order.id),
                change,
                reason: None,
            };
            let rules = &self.apply_movement(sku, movement)?.rules;
            let is_limited = rules.max_per_customer.is_some();
            if !is_limited && rules.tracking.limit_epoch.is_some() {
                // The limit was removed by hand, and the counters miss this movement.
                self.track(sku, |tracking| tracking.limit_epoch = None)?;
            }
            if change.shipped < 0 {
                self.track(sku, |tracking| tracking.had_returns = true)?;
            }
            if let Some(customer) = &order.customer {
                self.add_customer_units(customer, sku, change.committed(), is_limited)?;
            }
        }
        // Only now have the pools moved too.
        units
            .iter()
            .try_for_each(|units| self.emit_level(&units.sku))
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
        let is_new = stock.version == 0;
        if let Some(mut rules) = rules {
            if !is_new {
                rules.tracking.edited_version = stock.version + 1;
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
        };
        self.apply_movement(sku, movement)?;
        if is_new {
            let level = self.loaded(sku)?.level(&self.rows.stocks);
            self.track(sku, |tracking| tracking.level = level)?;
            return self.emit_stock(sku, EventType::StockCreated);
        }
        self.emit_stock(sku, EventType::StockChanged)?;
        self.emit_level(sku)
    }

    pub(super) fn track(&mut self, sku: &Sku, change: impl FnOnce(&mut Tracking)) -> Decided<()> {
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

    /// Notes how `sku` was read, before its first change.
    fn stock_change(&mut self, sku: &Sku) -> &mut StockChange {
        self.changes
            .stocks
            .entry(sku.clone())
            .or_insert_with(|| StockChange {
                before: self.rows.stocks.get(sku).cloned(),
                movements: Vec::new(),
            })
    }

    fn apply_movement(&mut self, sku: &Sku, movement: Movement) -> Decided<&Stock> {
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
        let (version, data) = (stock.version, to_json(&stock.view(&self.rows.stocks)));
        self.changes.emit(event, sku.as_str(), version, &data);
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
