//! The model. It keeps no counters: it recounts the orders whenever it needs a figure.

use std::collections::BTreeMap;

use super::shelf::{Count, Shelf};
use super::steps::{Action, Call, Edit, Lines, Op, SKUS, sku};

/// One thing to do to the real service, and what must come of it.
#[derive(Clone, Debug)]
pub enum Step {
    /// `outcome` is "ok" or an error code.
    Send {
        key: usize,
        call: Call,
        outcome: &'static str,
        replayed: bool,
        /// What the answer to a count must show.
        on_hand: Option<i64>,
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
    draws: Lines,
}

/// One unit bought, and all that it takes.
struct Unit {
    sku: u8,
    takes: Lines,
}

struct Order {
    key: usize,
    status: &'static str,
    customer: Option<u8>,
    units: Vec<Unit>,
    skus: Vec<u8>,
    shipped: bool,
    payment: Option<u8>,
    refused: Vec<Option<u8>>,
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

    /// The units that are really on each shelf.
    pub fn shelves(&self) -> BTreeMap<String, i64> {
        let row = |(number, product): (&u8, &Product)| (sku(*number), product.shelf.units);
        self.products.iter().map(row).collect()
    }

    /// `[total, available, held, sold, shipped]` by SKU.
    pub fn counters(&self) -> BTreeMap<String, [i64; 5]> {
        let row = |(number, product): (&u8, &Product)| {
            let count = |statuses| self.count(*number, statuses, None);
            (
                sku(*number),
                [
                    product.total,
                    product.total - count(LIVE),
                    count(&["held"]),
                    count(&LIVE[1..]),
                    count(&["shipped"]),
                ],
            )
        };
        self.products.iter().map(row).collect()
    }

    /// By the key that placed the order.
    pub fn statuses(&self) -> Vec<(usize, &'static str)> {
        self.orders
            .iter()
            .map(|order| (order.key, order.status))
            .collect()
    }

    fn count(&self, sku: u8, statuses: &[&str], customer: Option<u8>) -> i64 {
        let counts = |order: &&Order| {
            statuses.contains(&order.status) && (customer.is_none() || customer == order.customer)
        };
        taken(
            self.orders
                .iter()
                .filter(counts)
                .flat_map(|order| &order.units),
            sku,
        )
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
            Op::Edit(sku, edit) => self.edit(*sku, edit),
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
                lines,
                customer,
                hold,
            } => self.place(lines, *customer, *hold),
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
        self.sent(op.call(), outcome);
    }

    fn sent(&mut self, call: Call, outcome: Outcome) {
        let is_count = |sku: u8| matches!(&call, Call::Count(name, ..) if *name == self::sku(sku));
        let counted = self
            .products
            .iter()
            .find(|(sku, _)| outcome.is_ok() && is_count(**sku));
        self.steps.push(Step::Send {
            key: self.steps.len(),
            on_hand: counted.map(|(sku, p)| p.total - self.count(*sku, &["shipped"], None)),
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
            && !["not_found", "unknown_sku", "invalid_request"].contains(outcome)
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
        let [shipped, promised] = [&["shipped"], LIVE].map(|of| self.count(count.sku, of, None));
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
                let has_sales = self.count(sku, LIVE, None) > 0 && draws.iter().any(grows);
                require(*ignore_earlier_sales || !has_sales, "has_sales")?;
                product.draws = draws.clone();
            }
        }
        require(
            product.total >= self.count(sku, LIVE, None),
            "below_committed",
        )?;
        self.products.insert(sku, product);
        Ok(())
    }

    fn take(
        &self,
        skus: impl Iterator<Item = u8>,
        customer: Option<u8>,
        is_late: bool,
    ) -> Result<Vec<Unit>, &'static str> {
        let unit = |sku| {
            Some(Unit {
                sku,
                takes: [vec![(sku, 1)], self.products.get(&sku)?.draws.clone()].concat(),
            })
        };
        let units: Vec<Unit> = skus.map(unit).collect::<Option<_>>().ok_or("unknown_sku")?;
        let wanted = || {
            self.products
                .iter()
                .map(|(sku, p)| (*sku, p, taken(&units, *sku)))
                .filter(|(.., n)| *n > 0)
        };
        require(
            wanted().all(|(_, p, _)| customer.is_some() || p.per_customer.is_none()),
            "invalid_request",
        )?;
        require(
            wanted().all(|(_, p, _)| !p.paused && (is_late || !p.ended)),
            "not_on_sale",
        )?;
        let within = |limit: Option<i64>, n| limit.is_none_or(|limit| n <= limit);
        require(
            wanted().all(|(sku, p, n)| {
                within(p.per_order, n)
                    && within(p.per_customer, n + self.count(sku, LIVE, customer))
            }),
            "limit_exceeded",
        )?;
        require(
            wanted().all(|(sku, p, n)| self.count(sku, LIVE, None) + n <= p.total),
            "insufficient_stock",
        )?;
        Ok(units)
    }

    fn place(&mut self, lines: &Lines, customer: Option<u8>, hold: bool) -> Outcome {
        let skus: Vec<u8> = lines
            .iter()
            .flat_map(|(sku, n)| vec![*sku; *n as usize])
            .collect();
        let units = self.take(skus.iter().copied(), customer, false)?;
        let key = self.steps.len();
        self.orders.push(Order {
            key,
            status: "",
            customer,
            units,
            skus,
            shipped: false,
            payment: None,
            refused: vec![],
        });
        self.becomes(
            self.orders.len() - 1,
            if hold { "held" } else { "confirmed" },
        )
    }

    fn becomes(&mut self, order: usize, status: &'static str) -> Outcome {
        self.orders[order].status = status;
        self.events.push(format!("order.{status}"));
        Ok(())
    }

    fn lapse(&mut self, order: usize, action: Option<&Action>) {
        let Order {
            key,
            status: "held",
            ..
        } = self.orders[order]
        else {
            return;
        };
        let _ = self.becomes(order, "expired");
        self.steps.push(Step::Backdate(key));
        match action {
            Some(action) => self.send_action(order, action),
            None => self.steps.push(Step::Sweep(key)),
        }
    }

    fn send_action(&mut self, index: usize, action: &Action) {
        let order = &mut self.orders[index];
        let call = action.call(order.key);
        let outcome = match (action, order.status) {
            (Action::Confirm(payment), _) => self.confirm(index, *payment).inspect_err(|_| {
                if !self.orders[index].refused.contains(payment) {
                    self.orders[index].refused.push(*payment);
                    self.events.push("order.confirm_refused".into());
                }
            }),
            (Action::Cancel, "held" | "expired") => self.becomes(index, "cancelled"),
            (Action::Cancel, "cancelled") => Ok(()),
            (Action::Ship, _) if order.shipped => Ok(()),
            (Action::Ship, "confirmed") => {
                order.shipped = true;
                for (sku, product) in &mut self.products {
                    product.shelf.units -= taken(&order.units, *sku);
                }
                self.becomes(index, "shipped")
            }
            (Action::Refund(lines, restock), "confirmed" | "shipped") => {
                self.refund(index, lines.as_ref(), *restock)
            }
            _ => Err("invalid_state"),
        };
        self.sent(call, outcome);
    }

    fn confirm(&mut self, index: usize, payment: Option<u8>) -> Outcome {
        let order = &self.orders[index];
        match order.status {
            "cancelled" => return Err("invalid_state"),
            "held" => {}
            "expired" => {
                require(order.refused.is_empty(), "hold_expired")?;
                let units = self.take(order.skus.iter().copied(), order.customer, true);
                self.orders[index].units = units.or(Err("hold_expired"))?;
            }
            _ => {
                if order.payment.is_none() && payment.is_some() {
                    self.events.push("order.payment_recorded".into());
                }
                self.orders[index].payment = order.payment.or(payment);
                return require(
                    payment.is_none() || payment == self.orders[index].payment,
                    "invalid_state",
                );
            }
        }
        self.orders[index].payment = payment;
        self.becomes(index, "confirmed")
    }

    fn refund(&mut self, index: usize, lines: Option<&Lines>, restock: bool) -> Outcome {
        let order = &mut self.orders[index];
        let returned: Vec<Unit> = match lines.map(|lines| lines[0]) {
            None => std::mem::take(&mut order.units),
            Some((sku, quantity)) => {
                require(order.skus.contains(&sku), "invalid_request")?;
                require(
                    order.units.iter().filter(|unit| unit.sku == sku).count() as i64 >= quantity,
                    "invalid_state",
                )?;
                order
                    .units
                    .extract_if(.., |unit| unit.sku == sku)
                    .take(quantity as usize)
                    .collect()
            }
        };
        for (sku, product) in &mut self.products {
            let units = taken(&returned, *sku);
            product.total -= if restock { 0 } else { units };
            product.shelf.units += match (order.shipped, restock) {
                // They came back, or they were thrown away before they left.
                (true, true) => units,
                (false, false) => -units,
                _ => 0,
            };
        }
        if order.units.is_empty() {
            order.status = "refunded";
        }
        self.events.push("order.refunded".into());
        Ok(())
    }
}

impl Step {
    #[track_caller]
    pub fn assert_answered(&self, body: &serde_json::Value, is_replay: bool) {
        let got = (body["code"].as_str().unwrap_or("ok"), is_replay);
        assert!(
            matches!(self, Self::Send { outcome, replayed, .. } if (*outcome, *replayed) == got),
            "{self:?} got {body}"
        );
        if let Self::Send {
            on_hand: Some(units),
            ..
        } = self
        {
            assert_eq!(body["on_hand"], *units, "{self:?}");
        }
    }
}
