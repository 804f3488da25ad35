//! Runs the feed's events one by one, recomputing every counter from the orders in them.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::catalogue::{CHOICE, CUSTOMER_LIMIT, LIMITED, MEMBERS, units_of_hall};
use super::history::Operation;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

pub fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// For the choice, `held` and `sold` count the units that were ordered through it.
#[derive(Default)]
pub struct Stock {
    total: i64,
    held: i64,
    pub sold: i64,
    paused: bool,
    archived: bool,
    /// After each change: the event's place in the feed, when it was decided, and what was left.
    pub past: Vec<(usize, DateTime<Utc>, i64)>,
}

impl Stock {
    fn available(&self) -> i64 {
        self.total - self.held - self.sold
    }

    fn is_on_sale(&self) -> bool {
        !self.paused && !self.archived
    }
}

#[derive(Default)]
pub struct Replay<'a> {
    pub stocks: HashMap<&'a str, Stock>,
    /// Each order's events, with their places in the feed.
    pub orders: HashMap<&'a str, Vec<(usize, &'a Value)>>,
    /// By limited SKU and customer.
    customer_units: HashMap<(&'a str, &'a str), i64>,
    pub violations: Vec<String>,
}

/// The units of each SKU, pool and choice in `items`, less what is refunded.
pub fn units(items: &Value) -> impl Iterator<Item = (&str, i64)> {
    list(items).iter().flat_map(|item| {
        let sku = text(&item["sku"]);
        let left = number(&item["quantity"]) - item["refunded"].as_i64().unwrap_or(0);
        let pool = (units_of_hall(sku) > 0).then(|| ("hall", left * units_of_hall(sku)));
        let choice = item["chosen_for"].as_str().map(|choice| (choice, left));
        [Some((sku, left)), pool, choice].into_iter().flatten()
    })
}

/// The units that an order keeps from other buyers.
fn committed(order: &Value) -> impl Iterator<Item = (&str, i64)> {
    let is_live = matches!(text(&order["status"]), "held" | "confirmed" | "shipped");
    units(&order["items"]).filter(move |_| is_live)
}

impl<'a> Replay<'a> {
    pub fn of(events: &'a [Value]) -> Self {
        let mut replay = Self::default();
        for (place, event) in events.iter().enumerate() {
            let changed = match text(&event["type"]).split_once('.').unwrap() {
                ("stock", kind) => replay.stock_event(kind, event),
                (_, kind) => replay.order_event(kind, place, event),
            };
            let decided = time(&event["time"]);
            for sku in changed.into_iter().chain([CHOICE]) {
                let Some(level) = replay.level(sku) else {
                    continue;
                };
                let past = &mut replay.stocks.get_mut(sku).unwrap().past;
                if past.last().is_none_or(|(.., before)| *before != level) {
                    past.push((place, decided, level));
                    if level < 0 {
                        let violation = format!("1 {sku} is oversold by {} at {event}", -level);
                        replay.violations.push(violation);
                    }
                }
            }
        }
        replay
    }

    pub fn past(&self, order: &str) -> impl Iterator<Item = &'a Value> + use<'_, 'a> {
        let past = self.orders.get(order).into_iter().flatten();
        past.map(|(_, event)| *event)
    }

    pub fn place_in_feed(&self, placement: &Operation) -> Option<usize> {
        Some(self.orders.get(text(&placement.answer["id"]))?.first()?.0)
    }

    /// `[total, held, sold]`, as the API shows them.
    pub fn counters(&self, sku: &str) -> [i64; 3] {
        if sku == CHOICE {
            let members = MEMBERS.map(|member| self.counters(member));
            return [0, 1, 2].map(|n| members.iter().map(|counters| counters[n]).sum());
        }
        let stock = &self.stocks[sku];
        [stock.total, stock.held, stock.sold]
    }

    /// What is available, or for the choice what its members can sell.
    fn level(&self, sku: &str) -> Option<i64> {
        let stock = self.stocks.get(sku)?;
        if sku != CHOICE {
            return Some(stock.available());
        }
        let on_sale = |sku: &str| {
            let stock = &self.stocks[sku];
            stock.available() * i64::from(stock.is_on_sale())
        };
        let orderable = |sku| match units_of_hall(sku) {
            0 => on_sale(sku),
            each => on_sale(sku).min(on_sale("hall") / each),
        };
        Some(MEMBERS.map(orderable).iter().sum())
    }

    /// Returns the SKUs that it may have changed.
    fn stock_event(&mut self, kind: &str, event: &'a Value) -> Vec<&'a str> {
        let (sku, data) = (text(&event["subject"]), &event["data"]);
        let stock = self.stocks.entry(sku).or_default();
        if matches!(kind, "created" | "changed") {
            stock.total = number(&data["total"]);
            (stock.paused, stock.archived) = (data["paused"] == true, data["archived"] == true);
        }
        if self.counters(sku) != ["total", "held", "sold"].map(|name| number(&data[name])) {
            self.violations
                .push(format!("5 the events before it do not add up to {event}"));
        }
        vec![sku]
    }

    fn order_event(&mut self, kind: &str, place: usize, event: &'a Value) -> Vec<&'a str> {
        let past = self.orders.entry(text(&event["subject"])).or_default();
        let before = past.last().map_or(&Value::Null, |(_, it)| &it["data"]);
        past.push((place, event));
        let after = &event["data"];
        let mut gained = HashMap::<&str, i64>::new();
        for (order, sign) in [(before, -1), (after, 1)] {
            for (sku, units) in committed(order) {
                *gained.entry(sku).or_default() += sign * units;
                self.count(order, sku, sign * units);
            }
        }
        let breaks_a_rule = gained.iter().any(|(sku, units)| {
            let stock = &self.stocks[sku];
            (*units > 0 && !stock.is_on_sale()) || (kind == "confirmed" && stock.archived)
        });
        if breaks_a_rule || !can_follow(kind, event, before) {
            self.violations
                .push(format!("6 {event} cannot follow {before}"));
        }
        let has = |sku| self.customer_units.get(&(sku, text(&after["customer"])));
        if LIMITED.iter().any(|sku| has(sku) > Some(&CUSTOMER_LIMIT)) {
            self.violations
                .push(format!("6 the customer's limit is broken by {event}"));
        }
        let refund = &after["refund"];
        let other_sku = refund["restock_to"].as_str();
        if refund["restock"] == false || other_sku.is_some() {
            for (sku, units) in units(&refund["items"]) {
                self.stocks.get_mut(sku).unwrap().total -= units;
                if let Some(other) = other_sku {
                    self.stocks.get_mut(other).unwrap().total += units;
                }
            }
        }
        gained.into_keys().chain(other_sku).collect()
    }

    fn count(&mut self, order: &'a Value, sku: &'a str, units: i64) {
        let stock = self.stocks.get_mut(sku).unwrap();
        match text(&order["status"]) {
            "held" => stock.held += units,
            _ => stock.sold += units,
        }
        if LIMITED.contains(&sku) {
            let key = (sku, text(&order["customer"]));
            *self.customer_units.entry(key).or_default() += units;
        }
    }
}

fn can_follow(kind: &str, event: &Value, before: &Value) -> bool {
    let after = &event["data"];
    let bought = |order: &'_ Value| {
        let item = |item: &Value| ["sku", "chosen_for", "quantity"].map(|it| item[it].to_string());
        let mut items = Vec::from_iter(list(&order["items"]).iter().map(item));
        items.sort();
        items
    };
    let changes_items = bought(before) != bought(after);
    let refuses_a_live_hold = matches!(
        text(&after["refusal"]["code"]),
        "order_changed" | "not_on_sale"
    );
    let allowed: &[&str] = match kind {
        "held" => &[""],
        "confirmed" => &["", "held", "expired"],
        "extended" | "expired" => &["held"],
        "cancelled" => &["held", "expired"],
        "shipped" => &["confirmed"],
        "refunded" => &["confirmed", "shipped"],
        "edited" if changes_items => &["held", "confirmed"],
        "edited" => &["held", "confirmed", "shipped"],
        "payment_recorded" => &["confirmed", "shipped", "refunded"],
        _ if refuses_a_live_hold => &["held", "expired", "confirmed", "shipped", "refunded"],
        _ => &["expired", "cancelled", "confirmed", "shipped", "refunded"],
    };
    let is_early =
        kind == "expired" && Some(time(&event["time"])) < text(&before["expires_at"]).parse().ok();
    let revision = before["revision"].as_i64().unwrap_or(0) + i64::from(changes_items);
    let sum = |items: &Value, field: &str| -> i64 {
        list(items).iter().map(|item| number(&item[field])).sum()
    };
    let parcels = list(&after["shipments"]).iter();
    let in_parcels: i64 = parcels.map(|it| sum(&it["items"], "quantity")).sum();
    let is_overshipped = |item: &Value| number(&item["shipped"]) > number(&item["quantity"]);
    allowed.contains(&text(&before["status"]))
        && !is_early
        && (!changes_items || before.is_null() || kind == "edited")
        && after["revision"] == revision
        && in_parcels == sum(&after["items"], "shipped")
        && !list(&after["items"]).iter().any(is_overshipped)
}
