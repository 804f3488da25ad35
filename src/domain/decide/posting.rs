//! The one place where stock moves and events are recorded.

use serde::Serialize;
use uuid::Uuid;

use super::Clerk;
use crate::domain::order::Units;
use crate::domain::{
    Cause, Counters, EventType, Line, Movement, Order, OrderView, Sku, Stock, StockChange, to_json,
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

impl Clerk<'_> {
    /// Records a change of `order` and its event. Returns the order as JSON.
    pub(super) fn announce(&mut self, order: &mut Order, event: EventType) -> String {
        let json = to_json(&order.view());
        self.announce_data(order, event, &json);
        json
    }

    /// As [`Self::announce`], with the fields of `extra` beside the order's in the event.
    pub(super) fn announce_with(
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
        self.announce_data(order, event, &data);
    }

    fn announce_data(&mut self, order: &mut Order, event: EventType, data: &str) {
        self.touch(order);
        order.events += 1;
        let mut buffer = Uuid::encode_buffer();
        let subject = order.id.hyphenated().encode_lower(&mut buffer);
        self.changes.emit(event, subject, order.events.into(), data);
    }

    pub(super) fn touch(&mut self, order: &mut Order) {
        self.changes.orders.entry(order.id).or_insert(order.version);
        order.version += 1;
    }

    /// Applies `per_unit` to each SKU in `units`, and to the customer's count of it.
    pub(super) fn post(
        &mut self,
        order: &Order,
        cause: Cause,
        per_unit: Counters,
        units: &[Units],
    ) {
        for Units { sku, quantity } in units {
            let change = per_unit.times(*quantity);
            if let Some(customer) = order.customer.as_ref().filter(|_| change.committed() != 0) {
                let key = (customer.clone(), sku.clone());
                *self.changes.customer_units.entry(key).or_default() += change.committed();
            }
            self.record(
                sku,
                Movement {
                    cause,
                    order: Some(order.id),
                    change,
                    reason: None,
                },
            );
        }
    }

    /// Notes how `sku` was read, before its first change.
    pub(super) fn opening(&mut self, sku: &Sku) -> &mut StockChange {
        self.changes
            .stocks
            .entry(sku.clone())
            .or_insert_with(|| StockChange {
                before: self.books.stocks.get(sku).cloned(),
                movements: Vec::new(),
            })
    }

    /// Applies one movement, and emits the events of the SKU itself.
    pub(super) fn record(&mut self, sku: &Sku, movement: Movement) {
        let (change, by_order) = (movement.change, movement.order.is_some());
        self.opening(sku).movements.push(movement);
        let Some(stock) = self.books.stocks.get_mut(sku) else {
            return;
        };
        let (is_new, had_some) = (stock.version == 0, stock.counters.available() > 0);
        stock.counters = stock.counters + change;
        stock.version += 1;
        let has_some = stock.counters.available() > 0;
        if is_new {
            return self.emit_stock(sku, EventType::StockCreated);
        }
        if !by_order {
            self.emit_stock(sku, EventType::StockChanged);
        }
        match (had_some, has_some) {
            (true, false) => self.emit_stock(sku, EventType::StockSoldOut),
            (false, true) => self.emit_stock(sku, EventType::StockBackInStock),
            _ => {}
        }
    }

    fn emit_stock(&mut self, sku: &Sku, event: EventType) {
        if let Some(stock) = self.books.stocks.get(sku) {
            let data = self.stock_json(stock);
            self.changes.emit(event, sku.as_str(), stock.version, &data);
        }
    }

    pub(super) fn stock_json(&self, stock: &Stock) -> String {
        to_json(&stock.view(&self.books.stocks))
    }
}
