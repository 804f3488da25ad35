//! Runs the feed's events one by one, recomputing every counter from the orders in them.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::workload::{CUSTOMER_LIMIT, units_of_hall};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

#[derive(Default)]
pub struct Stock {
    pub total: i64,
    pub held: i64,
    pub sold: i64,
    paused: bool,
    /// After each change: the event's place in the feed, when it was decided, and what was left.
    pub past: Vec<(usize, DateTime<Utc>, i64)>,
}

#[derive(Default)]
pub struct Replay<'a> {
    pub stocks: HashMap<&'a str, Stock>,
    /// Each order's events, with their places in the feed.
    pub orders: HashMap<&'a str, Vec<(usize, &'a Value)>>,
    rare_units: HashMap<&'a str, i64>,
    pub violations: Vec<String>,
}

/// The units of each SKU and pool in `items`, less what is refunded.
fn units(items: &Value) -> impl Iterator<Item = (&str, i64)> {
    items
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|item| {
            let (sku, left) = (
                text(&item["sku"]),
                number(&item["quantity"]) - item["refunded"].as_i64().unwrap_or(0),
            );
            [(sku, left), ("hall", left * units_of_hall(sku))]
        })
        .filter(|(_, units)| *units != 0)
}

impl<'a> Replay<'a> {
    pub fn of(events: &'a [Value]) -> Self {
        let mut replay = Self::default();
        for (place, event) in events.iter().enumerate() {
            match text(&event["type"]).split_once('.').unwrap() {
                ("stock", kind) => replay.stock_event(kind, event),
                (_, kind) => replay.order_event(kind, place, event),
            }
            let time = text(&event["time"]).parse().unwrap();
            for (sku, stock) in &mut replay.stocks {
                let available = stock.total - stock.held - stock.sold;
                if stock
                    .past
                    .last()
                    .is_none_or(|(.., before)| *before != available)
                {
                    stock.past.push((place, time, available));
                    if available < 0 {
                        replay
                            .violations
                            .push(format!("1 {sku} is oversold by {} at {event}", -available));
                    }
                }
            }
        }
        replay
    }

    fn stock_event(&mut self, kind: &str, event: &'a Value) {
        let (stock, data) = (
            self.stocks.entry(text(&event["subject"])).or_default(),
            &event["data"],
        );
        if matches!(kind, "created" | "changed") {
            (stock.total, stock.paused) = (number(&data["total"]), data["paused"] == true);
        }
        if [stock.total, stock.held, stock.sold]
            != ["total", "held", "sold"].map(|name| number(&data[name]))
        {
            self.violations
                .push(format!("5 the events before it do not add up to {event}"));
        }
    }

    fn order_event(&mut self, kind: &str, place: usize, event: &'a Value) {
        let (after, past) = (
            &event["data"],
            self.orders.entry(text(&event["subject"])).or_default(),
        );
        let before = past
            .last()
            .map_or(&Value::Null, |(_, event)| &event["data"]);
        past.push((place, event));
        let allowed: &[&str] = match kind {
            "held" => &[""],
            "confirmed" => &["", "held", "expired"],
            "extended" | "expired" => &["held"],
            "cancelled" => &["held", "expired"],
            "shipped" => &["confirmed"],
            "refunded" => &["confirmed", "shipped"],
            "payment_recorded" => &["confirmed", "shipped", "refunded"],
            _ => &["expired", "cancelled", "confirmed", "shipped", "refunded"],
        };
        let takes_stock = matches!(kind, "held" | "confirmed") && before["status"] != "held";
        let is_paused =
            takes_stock && units(&after["items"]).any(|(sku, _)| self.stocks[sku].paused);
        let is_early = kind == "expired"
            && text(&event["time"]).parse::<DateTime<Utc>>().ok()
                < text(&before["expires_at"]).parse().ok();
        if !allowed.contains(&text(&before["status"])) || is_paused || is_early {
            self.violations
                .push(format!("6 {event} cannot follow {before}"));
        }
        self.count(before, -1);
        self.count(after, 1);
        if after["refund"]["restock"] == false {
            for (sku, units) in units(&after["refund"]["items"]) {
                self.stocks.get_mut(sku).unwrap().total -= units;
            }
        }
        if self.rare_units.get(text(&after["customer"])) > Some(&CUSTOMER_LIMIT) {
            self.violations
                .push(format!("6 the customer's limit is broken by {event}"));
        }
    }

    fn count(&mut self, order: &'a Value, sign: i64) {
        for (sku, units) in units(&order["items"]) {
            let stock = self.stocks.get_mut(sku).unwrap();
            match text(&order["status"]) {
                "held" => stock.held += sign * units,
                "confirmed" | "shipped" => stock.sold += sign * units,
                _ => continue,
            }
            if sku == "rare" {
                *self.rare_units.entry(text(&order["customer"])).or_default() += sign * units;
            }
        }
    }
}
