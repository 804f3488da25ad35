//! The model. It keeps no counters: it recounts the orders whenever it needs a figure.

use std::collections::BTreeMap;

use super::steps::{Action, Call, Edit, Lines, Op, sku};

/// One thing to do to the real service, and what must come of it.
#[derive(Clone, Debug)]
pub enum Step {
    /// `outcome` is "ok" or an error code.
    Send {
        key: usize,
        call: Call,
        outcome: &'static str,
        replayed: bool,
    },
    /// Moves the end of a hold into the past.
    Backdate(usize),
    Sweep(usize),
}

#[derive(Clone, Default)]
struct Product {
    total: i64,
    per_order: Option<i64>,
    per_customer: Option<i64>,
    paused: bool,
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
        shop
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
            Op::Count(sku, counted) => {
                self.edit(*sku, &Edit::Total(counted + 1)).inspect_err(|_| {
                    let _ = self.edit(*sku, &Edit::Paused(true));
                })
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
        self.steps.push(Step::Send {
            key: self.steps.len(),
            call,
            outcome: outcome.err().unwrap_or("ok"),
            replayed: false,
        });
    }

    fn repeat(&mut self, step: usize) {
        if let Step::Send {
            key, call, outcome, ..
        } = self.steps[step].clone()
            && !["not_found", "unknown_sku", "invalid_request"].contains(&outcome)
        {
            self.steps.push(Step::Send {
                key,
                call,
                outcome,
                replayed: true,
            });
        }
    }

    fn edit(&mut self, sku: u8, edit: &Edit) -> Outcome {
        let mut product = self.products.get(&sku).ok_or("not_found")?.clone();
        match edit {
            Edit::Total(total) => product.total = *total,
            Edit::PerOrder(limit) => product.per_order = *limit,
            Edit::PerCustomer(limit) => product.per_customer = *limit,
            Edit::Paused(paused) => product.paused = *paused,
            Edit::Ended(ended) => product.ended = *ended,
            Edit::Draws(draws) => {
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
        for (sku, product) in self.products.iter_mut().filter(|_| !restock) {
            product.total -= taken(&returned, *sku);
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
    }
}
