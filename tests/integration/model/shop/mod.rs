//! The model. It keeps no counters: it recounts the orders whenever it needs a figure.

mod orders;
mod take;

use std::collections::BTreeMap;

use serde_json::Value;

pub use self::orders::shown;
use super::shelf::{Count, Shelf};
use super::steps::{Call, Edit, Lines, Op, SKUS, sku};

/// One thing to do to the real service, and what must come of it.
#[derive(Clone, Debug)]
pub enum Step {
    /// `outcome` is "ok" or an error code, or several between `|` if any of them is right.
    Send {
        key: usize,
        call: Call,
        outcome: &'static str,
        replayed: bool,
        /// What the answer to a count must show.
        on_hand: Option<i64>,
        /// What an answer that is an order must show.
        order: Option<Value>,
    },
    /// Moves the end of a hold into the past.
    Backdate(usize),
    Sweep(usize),
    /// Notes the time, under this step's number.
    NoteTime(usize),
}

#[derive(Clone, Default)]
struct Product {
    total: i64,
    per_order: Option<i64>,
    per_customer: Option<i64>,
    paused: bool,
    paused_by_count: bool,
    shelf: Shelf,
    ended: bool,
    archived: bool,
    draws: Lines,
    members: Vec<u8>,
    /// For the sales report.
    refunded: i64,
    expired: i64,
}

/// One unit bought, and all that it takes.
#[derive(Clone)]
struct Unit {
    sku: u8,
    chosen_for: Option<u8>,
    takes: Lines,
    is_shipped: bool,
}

#[derive(Default)]
struct Order {
    key: usize,
    status: &'static str,
    customer: Option<u8>,
    revision: i64,
    units: Vec<Unit>,
    refunded: Vec<Unit>,
    /// One unit of each line. Where several units would do, those of the first line are meant.
    lines: Vec<Unit>,
    /// Each one's reference, and the SKU of each of its units.
    shipments: Vec<(Option<u8>, Vec<u8>)>,
    payment: Option<u8>,
    refused: Vec<Option<u8>>,
    refused_as_archived: Vec<u8>,
    is_expired_for_good: bool,
}

#[derive(Default)]
pub struct Shop {
    products: BTreeMap<u8, Product>,
    orders: Vec<Order>,
    counts: Vec<Count>,
    pub steps: Vec<Step>,
    /// The types of the order events, in order.
    pub events: Vec<String>,
}

type Outcome = Result<(), &'static str>;

fn require(condition: bool, code: &'static str) -> Outcome {
    if condition { Ok(()) } else { Err(code) }
}

fn taken<'a>(units: impl IntoIterator<Item = &'a Unit>, sku: u8) -> i64 {
    units
        .into_iter()
        .flat_map(|unit| &unit.takes)
        .filter(|(s, _)| *s == sku)
        .map(|(_, n)| n)
        .sum()
}

const NOT_STORED: [&str; 3] = ["not_found", "unknown_sku", "invalid_request"];
const LIVE: &[&str] = &["held", "confirmed", "shipped"];

impl Shop {
    pub fn after(ops: &[Op]) -> Self {
        let mut shop = Self::default();
        ops.iter().for_each(|op| shop.run(op));
        // A last count of each shelf, posted after a delivery that covers all that is promised.
        for sku in 0..SKUS {
            for op in [Op::TakeCount(sku), Op::Adjust(sku, 1000), Op::PostCount(0)] {
                shop.run(&op);
            }
        }
        shop
    }

    /// The products that have stock of their own.
    fn stocked(&self) -> impl Iterator<Item = (u8, &Product)> {
        self.products.range(..SKUS).map(|(sku, p)| (*sku, p))
    }

    /// The units that are really on each shelf.
    pub fn shelves(&self) -> BTreeMap<String, i64> {
        let row = |(number, product): (u8, &Product)| (sku(number), product.shelf.units);
        self.stocked().map(row).collect()
    }

    /// `[total, available, held, sold, shipped]` by SKU.
    pub fn counters(&self) -> BTreeMap<String, [i64; 5]> {
        let row = |(number, product): (u8, &Product)| {
            let [live, held, sold] =
                [LIVE, &LIVE[..1], &LIVE[1..]].map(|of| self.count(number, of));
            let total = product.total;
            (
                sku(number),
                [total, total - live, held, sold, self.shipped(number)],
            )
        };
        self.stocked().map(row).collect()
    }

    /// `[sold, refunded, expired]` by SKU.
    pub fn sales(&self) -> BTreeMap<String, [i64; 3]> {
        let row = |(number, p): (u8, &Product)| {
            let sold = self.count(number, &LIVE[1..]) + p.refunded;
            (sku(number), [sold, p.refunded, p.expired])
        };
        self.stocked().map(row).collect()
    }

    /// Each with the key that placed it, and in the form of [`shown`].
    pub fn orders(&self) -> impl Iterator<Item = (usize, Value)> {
        self.orders.iter().map(|it| (it.key, it.expected()))
    }

    /// The keys of the orders that have a SKU as an item, a pool or a choice.
    pub fn orders_of(&self, sku: u8) -> impl Iterator<Item = usize> {
        let has = move |unit: &Unit| taken([unit], sku) > 0 || unit.chosen_for == Some(sku);
        let orders = self.orders.iter();
        orders
            .filter(move |order| order.units.iter().chain(&order.refunded).any(has))
            .map(|order| order.key)
    }

    fn count(&self, sku: u8, statuses: &[&str]) -> i64 {
        let orders = self
            .orders
            .iter()
            .filter(|it| statuses.contains(&it.status));
        taken(orders.flat_map(|order| &order.units), sku)
    }

    fn shipped(&self, sku: u8) -> i64 {
        let units = self.orders.iter().flat_map(|order| &order.units);
        taken(units.filter(|unit| unit.is_shipped), sku)
    }

    fn run(&mut self, op: &Op) {
        let back = |count: usize, back: usize| count.checked_sub(back + 1);
        let outcome = match op {
            Op::Create(sku, total) => {
                require(!self.products.contains_key(sku), "sku_exists").map(|()| {
                    self.products.insert(
                        *sku,
                        Product {
                            total: *total,
                            shelf: Shelf::with(*total),
                            ..Product::default()
                        },
                    );
                })
            }
            Op::CreateChoice(sku, members) => {
                require(!self.products.contains_key(sku), "sku_exists").map(|()| {
                    self.products.entry(*sku).or_default().members = members.clone();
                })
            }
            Op::Edit(sku, edit) => self.edit(*sku, edit),
            Op::Transfer(from, to, units) => self.transfer(*from, *to, *units),
            Op::Adjust(sku, delta) => self.edit(
                *sku,
                &Edit::Total(self.products.get(sku).map_or(0, |p| p.total) + delta),
            ),
            Op::Drift(sku, units) => {
                return self
                    .products
                    .get_mut(sku)
                    .map_or((), |p| p.shelf.drift(*units));
            }
            Op::TakeCount(sku) => return self.take_count(*sku),
            Op::PostCount(n) => {
                return back(self.counts.len(), *n).map_or((), |n| self.post_count(self.counts[n]));
            }
            Op::Place {
                items,
                customer,
                hold,
            } => {
                let outcome = self.place(items, *customer, *hold);
                return self.sent(op.call(), outcome, self.orders.len().checked_sub(1));
            }
            Op::Act(n, action) => {
                return back(self.orders.len(), *n)
                    .map_or((), |order| self.send_action(order, action));
            }
            Op::Lapse(n, action) => {
                return back(self.orders.len(), *n)
                    .map_or((), |order| self.lapse(order, action.as_ref()));
            }
            Op::Repeat(n) => {
                return back(self.steps.len(), *n).map_or((), |step| self.repeat(step));
            }
        };
        self.sent(op.call(), outcome, None);
    }

    fn sent(&mut self, call: Call, outcome: Outcome, order: Option<usize>) {
        let is_count = |sku: u8| matches!(&call, Call::Count(name, ..) if *name == self::sku(sku));
        let counted = self
            .products
            .iter()
            .find(|(sku, _)| outcome.is_ok() && is_count(**sku));
        self.steps.push(Step::Send {
            key: self.steps.len(),
            on_hand: counted.map(|(sku, p)| p.total - self.shipped(*sku)),
            order: order
                .filter(|_| outcome.is_ok())
                .map(|index| self.orders[index].expected()),
            call,
            outcome: outcome.err().unwrap_or("ok"),
            replayed: false,
        });
    }

    fn repeat(&mut self, step: usize) {
        let mut step = self.steps[step].clone();
        if let Step::Send {
            outcome, replayed, ..
        } = &mut step
            && !outcome.split('|').any(|code| NOT_STORED.contains(&code))
        {
            *replayed = true;
            self.steps.push(step);
        }
    }

    fn take_count(&mut self, sku: u8) {
        if let Some(product) = self.products.get_mut(&sku) {
            self.counts.push(product.shelf.count(sku, self.steps.len()));
            self.steps.push(Step::NoteTime(self.steps.len()));
        }
    }

    fn post_count(&mut self, count: Count) {
        let (shipped, promised) = (self.shipped(count.sku), self.count(count.sku, LIVE));
        let product = self.products.get_mut(&count.sku).unwrap();
        let outcome = product
            .shelf
            .known_from(count)
            .ok_or("stale_count")
            .and_then(|on_hand| {
                if on_hand + shipped < promised {
                    product.paused_by_count |= !product.paused;
                    product.paused = true;
                    return Err("below_committed");
                }
                product.total = on_hand + shipped;
                product.paused &= !std::mem::take(&mut product.paused_by_count);
                Ok(())
            });
        self.sent(
            Call::Count(sku(count.sku), count.units, count.step),
            outcome,
            None,
        );
    }

    fn edit(&mut self, sku: u8, edit: &Edit) -> Outcome {
        let mut product = self.products.get(&sku).ok_or("not_found")?.clone();
        match edit {
            Edit::Total(total) => {
                product.shelf.units += total - product.total;
                product.total = *total;
            }
            Edit::PerOrder(limit) => product.per_order = *limit,
            Edit::PerCustomer(limit) => product.per_customer = *limit,
            Edit::Paused(paused) => (product.paused, product.paused_by_count) = (*paused, false),
            Edit::Ended(ended) => product.ended = *ended,
            Edit::Archived(archived) => product.archived = *archived,
            Edit::Members(members) => {
                require(members.iter().all(|it| *it < SKUS), "invalid_request")?;
                require(
                    members.iter().all(|it| self.products.contains_key(it)),
                    "unknown_sku",
                )?;
                product.members = members.clone();
            }
            Edit::Draws(draws, ignore_earlier_sales) => {
                for (index, (pool, _)) in draws.iter().enumerate() {
                    require(
                        *pool != sku && draws[..index].iter().all(|(p, _)| p != pool),
                        "invalid_request",
                    )?;
                    require(
                        self.products
                            .get(pool)
                            .ok_or("unknown_sku")?
                            .draws
                            .is_empty(),
                        "invalid_request",
                    )?;
                }
                let is_pool = self
                    .products
                    .values()
                    .flat_map(|p| &p.draws)
                    .any(|(pool, _)| *pool == sku);
                require(draws.is_empty() || !is_pool, "invalid_request")?;
                let grows = |(pool, n): &(u8, i64)| {
                    !product.draws.iter().any(|(p, old)| p == pool && old >= n)
                };
                let has_sales = self.count(sku, LIVE) > 0 && draws.iter().any(grows);
                require(*ignore_earlier_sales || !has_sales, "has_sales")?;
                product.draws = draws.clone();
            }
        }
        require(product.total >= self.count(sku, LIVE), "below_committed")?;
        self.products.insert(sku, product);
        Ok(())
    }

    fn transfer(&mut self, from: u8, to: u8, units: i64) -> Outcome {
        let is_known = self.products.contains_key(&from) && self.products.contains_key(&to);
        match (is_known, from != to && from < SKUS && to < SKUS) {
            (false, false) => return Err("unknown_sku|invalid_request"),
            (false, true) => return Err("unknown_sku"),
            (true, is_valid) => require(is_valid, "invalid_request")?,
        }
        let available = self.products[&from].total - self.count(from, LIVE);
        require(units <= available, "insufficient_stock")?;
        for (sku, units) in [(from, -units), (to, units)] {
            let product = self.products.get_mut(&sku).unwrap();
            product.total += units;
            product.shelf.units += units;
        }
        Ok(())
    }
}

impl Step {
    /// The results of `POST /v1/commands` do not tell a replay.
    #[track_caller]
    pub fn assert_answered(&self, body: &Value, is_replay: Option<bool>) {
        let Self::Send {
            outcome,
            replayed,
            on_hand,
            order,
            ..
        } = self
        else {
            panic!("{self:?} has no answer");
        };
        let code = body["code"].as_str().unwrap_or("ok");
        assert!(
            outcome.split('|').any(|right| right == code)
                && is_replay.is_none_or(|is_replay| is_replay == *replayed)
                && on_hand.is_none_or(|units| body["on_hand"] == units)
                && order.as_ref().is_none_or(|order| shown(body) == *order),
            "{self:?} got {body}"
        );
    }
}
