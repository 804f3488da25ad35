//! What can happen to an order.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::take::Cart;
use super::{Order, Outcome, Shop, Step, Unit, require, taken};
use crate::model::steps::{Action, Item, Part, SKUS, customer, sku};

impl Unit {
    fn is_like(&self, other: &Self) -> bool {
        (self.sku, self.chosen_for, &self.takes) == (other.sku, other.chosen_for, &other.takes)
    }

    fn is_named(&self, sku: u8) -> bool {
        self.sku == sku || self.chosen_for == Some(sku)
    }

    /// The SKU of the line that asked for it.
    fn asked_as(&self) -> u8 {
        self.chosen_for.unwrap_or(self.sku)
    }
}

impl Order {
    /// What an answer must show of it, in the form of [`shown`].
    pub(super) fn expected(&self) -> Value {
        let mut items = BTreeMap::<String, [i64; 3]>::new();
        for (units, is_refunded) in [(&self.units, 0), (&self.refunded, 1)] {
            for unit in units {
                let name = format!(
                    "{} {}",
                    json!(sku(unit.sku)),
                    json!(unit.chosen_for.map(sku))
                );
                let [quantity, refunded, shipped] = items.entry(name).or_default();
                *quantity += 1;
                *refunded += is_refunded;
                *shipped += i64::from(unit.is_shipped);
            }
        }
        let shipments = self
            .shipments
            .iter()
            .map(|(n, _)| n.map(|n| format!("parcel-{n}")));
        let shipments = Vec::from_iter(shipments);
        json!([
            self.status,
            self.revision,
            customer(self.customer),
            items,
            shipments
        ])
    }

    fn line_of(&self, unit: &Unit) -> Option<usize> {
        self.lines.iter().position(|line| line.is_like(unit))
    }

    /// Gives it `units`. The first `kept` of them stay in their lines; lines follow `items`.
    fn set_units(&mut self, mut units: Vec<Unit>, kept: usize, items: &[Item]) {
        let old = || units[..kept].iter().chain(&self.refunded);
        self.lines
            .retain(|line| old().any(|unit| unit.is_like(line)));
        for unit in &units {
            if self.line_of(unit).is_none() {
                self.lines.push(unit.clone());
            }
        }
        let place = |sku| items.iter().position(|item| item.sku == sku);
        self.lines.sort_by_key(|line| {
            place(line.asked_as())
                .or(place(line.sku))
                .unwrap_or(items.len())
        });
        units.sort_by_key(|unit| self.line_of(unit));
        self.units = units;
    }

    /// The units that stay if `items` is the new list, and what must be taken besides.
    fn keep(&self, items: &[Item]) -> Result<(Vec<Unit>, Vec<Item>), &'static str> {
        // Each unit that no item has claimed, and whether it has shipped or is refunded.
        let live = self.units.iter().map(|unit| (unit, unit.is_shipped, false));
        let mut left = Vec::from_iter(live.chain(self.refunded.iter().map(|it| (it, true, true))));
        let (mut kept, mut wanted) = (Vec::new(), items.to_vec());
        // Plain lines, then lines on choices, then members that are now named themselves.
        for (pass, n) in (0..3).flat_map(|pass| (0..items.len()).map(move |n| (pass, n))) {
            let item = wanted[n];
            let fits = |unit: &Unit| match pass {
                0 => unit.sku == item.sku && unit.chosen_for.is_none(),
                1 => unit.chosen_for == Some(item.sku),
                _ => unit.sku == item.sku,
            };
            left.sort_by_key(|(unit, is_fixed, _)| {
                let is_wanted = wanted
                    .iter()
                    .any(|it| it.sku == unit.sku && it.quantity > 0);
                let rank = (pass == 1).then_some((is_wanted, item.prefer != Some(unit.sku)));
                (!is_fixed, rank, self.line_of(unit))
            });
            let grows = item.quantity as usize > left.iter().filter(|(it, ..)| fits(it)).count();
            let starts_anew = pass == 1 && !item.split && grows;
            let claimed = left.extract_if(.., |(it, is_fixed, _)| {
                fits(it) && (*is_fixed || !starts_anew)
            });
            for (unit, _, is_refunded) in claimed.take(item.quantity as usize) {
                wanted[n].quantity -= 1;
                kept.extend((!is_refunded).then(|| unit.clone()));
            }
        }
        let may_go = |(unit, is_fixed, is_refunded): &(&Unit, bool, bool)| {
            !is_fixed || (*is_refunded && !items.iter().any(|item| unit.is_named(item.sku)))
        };
        require(left.iter().all(may_go), "invalid_state")?;
        wanted.retain(|item| item.quantity > 0);
        Ok((kept, wanted))
    }

    fn settle_status(&mut self) {
        if self.units.is_empty() {
            self.status = "refunded";
        } else if self.units.iter().all(|unit| unit.is_shipped) {
            self.status = "shipped";
        }
    }

    fn has_had(&self, sku: u8) -> bool {
        self.units
            .iter()
            .chain(&self.refunded)
            .any(|unit| unit.sku == sku)
    }

    /// Turns the relative figures of a random action into this order's.
    fn resolve(&self, mut action: Action) -> Action {
        let mut skus = Vec::from_iter(self.units.iter().chain(&self.refunded).map(|it| it.sku));
        skus.dedup();
        match &mut action {
            Action::Confirm(_, Some(revision)) => *revision = (self.revision - *revision).max(1),
            Action::Ship(Some(part), _)
            | Action::Refund {
                part: Some(part), ..
            } => {
                // Now and then, one that the order may not have.
                let n = usize::from(part.sku);
                part.sku = skus
                    .get(n)
                    .copied()
                    .unwrap_or(if n == 1 { skus[0] } else { 1 });
            }
            Action::Edit {
                items,
                first_item_gains: Some(gain),
                ..
            } if !self.units.is_empty() => {
                let sku = self.units[0].asked_as();
                let all = self.units.iter().chain(&self.refunded);
                let had = all.filter(|unit| unit.asked_as() == sku).count();
                let quantity = (had as i64 + *gain).max(1);
                let items = items.get_or_insert_default();
                items.retain(|item| item.sku != sku);
                items.push(Item {
                    sku,
                    quantity,
                    prefer: None,
                    split: true,
                });
            }
            _ => {}
        }
        action
    }
}

/// The parts of an order's JSON that the model knows.
pub fn shown(order: &Value) -> Value {
    let list = |field: &str| order[field].as_array().into_iter().flatten();
    let mut items = BTreeMap::<String, [i64; 3]>::new();
    for item in list("items") {
        let sums = items.entry(format!("{} {}", item["sku"], item["chosen_for"]));
        for (sum, field) in sums
            .or_default()
            .iter_mut()
            .zip(["quantity", "refunded", "shipped"])
        {
            *sum += item[field].as_i64().unwrap();
        }
    }
    let shipments = Vec::from_iter(list("shipments").map(|it| &it["shipment_reference"]));
    json!([
        order["status"],
        order["revision"],
        order["customer"],
        items,
        shipments
    ])
}

impl Shop {
    pub(super) fn place(&mut self, items: &[Item], customer: Option<u8>, hold: bool) -> Outcome {
        let mut cart = Cart {
            units: Vec::new(),
            customer,
            replaces: None,
            is_late: false,
        };
        self.check_names(items)?;
        self.fill(&mut cart, items)?;
        let mut order = Order {
            key: self.steps.len(),
            customer,
            revision: 1,
            ..Order::default()
        };
        order.set_units(cart.units, 0, items);
        self.orders.push(order);
        self.becomes(
            self.orders.len() - 1,
            if hold { "held" } else { "confirmed" },
        )
    }

    fn becomes(&mut self, order: usize, status: &'static str) -> Outcome {
        self.orders[order].status = status;
        self.emit(status)
    }

    fn emit(&mut self, event: &str) -> Outcome {
        self.events.push(format!("order.{event}"));
        Ok(())
    }

    pub(super) fn lapse(&mut self, order: usize, action: Option<&Action>) {
        let Order {
            key,
            status: "held",
            ..
        } = self.orders[order]
        else {
            return;
        };
        let _ = self.becomes(order, "expired");
        for (sku, product) in &mut self.products {
            product.expired += taken(&self.orders[order].units, *sku);
        }
        self.steps.push(Step::Backdate(key));
        if let Some(action) = action {
            self.send_action(order, action);
        }
        // A request that is invalid may leave the hold to the sweep.
        self.steps.push(Step::Sweep(key));
    }

    pub(super) fn send_action(&mut self, index: usize, action: &Action) {
        let order = &self.orders[index];
        let action = order.resolve(action.clone());
        let call = action.call(order.key);
        let outcome = match (&action, order.status) {
            (Action::Confirm(payment, revision), _) => {
                self.confirm(index, *payment, *revision).inspect_err(|_| {
                    if !self.orders[index].refused.contains(payment) {
                        self.orders[index].refused.push(*payment);
                        let _ = self.emit("confirm_refused");
                    }
                })
            }
            (Action::Cancel, "held" | "expired") => self.becomes(index, "cancelled"),
            (Action::Cancel, "cancelled") => Ok(()),
            (Action::Cancel, _) => Err("invalid_state"),
            (Action::Ship(part, reference), _) => self.ship(index, *part, *reference),
            (Action::Refund { part, restock, to }, _) => self.refund(index, *part, *restock, *to),
            (
                Action::Edit {
                    items,
                    customer,
                    is_by_admin,
                    ..
                },
                _,
            ) => self.edit_order(index, items.as_deref(), *customer, *is_by_admin),
        };
        self.sent(call, outcome, Some(index));
    }

    fn confirm(&mut self, index: usize, payment: Option<u8>, revision: Option<i64>) -> Outcome {
        let order = &self.orders[index];
        let is_paid = matches!(order.status, "confirmed" | "shipped" | "refunded");
        if is_paid && (payment.is_none() || payment == order.payment) {
            return Ok(());
        }
        require(
            order.status != "cancelled" && order.payment.is_none(),
            "invalid_state",
        )?;
        require(!order.is_expired_for_good, "hold_expired")?;
        require(
            payment.is_none_or(|it| !order.refused_as_archived.contains(&it)),
            "not_on_sale",
        )?;
        require(revision.unwrap_or(1) == order.revision, "order_changed")?;
        let is_archived = order.units.iter().any(|unit| {
            let skus = unit.takes.iter().map(|(sku, _)| sku);
            skus.chain(&unit.chosen_for)
                .any(|sku| self.products[sku].archived)
        });
        if order.status == "held" && is_archived {
            self.orders[index].refused_as_archived.extend(payment);
            return Err("not_on_sale");
        }
        if order.status == "expired" {
            let units = Vec::from_iter(
                order
                    .units
                    .iter()
                    .map(|it| self.unit(it.sku, it.chosen_for)),
            );
            let cart = Cart {
                units: Vec::new(),
                customer: order.customer,
                replaces: None,
                is_late: true,
            };
            if self.admits(&cart, &units).is_err() {
                self.orders[index].is_expired_for_good = true;
                return Err("hold_expired");
            }
            self.orders[index].set_units(units, 0, &[]);
        }
        let order = &mut self.orders[index];
        order.payment = payment;
        order
            .refused
            .retain(|it| payment.is_none() || *it != payment);
        match is_paid {
            true => self.emit("payment_recorded"),
            false => self.becomes(index, "confirmed"),
        }
    }

    fn edit_order(
        &mut self,
        index: usize,
        items: Option<&[Item]>,
        customer: Option<u8>,
        is_by_admin: bool,
    ) -> Outcome {
        let order = &self.orders[index];
        match order.status {
            "held" => {}
            "confirmed" if is_by_admin => {}

            "expired" => return Err("hold_expired"),
            _ => return Err("invalid_state"),
        }
        let mut cart = Cart {
            units: order.units.clone(),
            customer: customer.or(order.customer),
            replaces: Some(index),
            is_late: false,
        };
        let mut wanted = Vec::new();
        if let Some(items) = items {
            self.check_names(items)?;
            (cart.units, wanted) = order.keep(items)?;
        }
        if cart.customer != order.customer {
            self.admits_customer(&cart)?;
        }
        let kept = cart.units.len();
        self.fill(&mut cart, &wanted)?;
        let order = &mut self.orders[index];
        let before = order.expected();
        order.customer = cart.customer;
        if !wanted.is_empty() || kept < order.units.len() {
            order.set_units(cart.units, kept, items.unwrap_or_default());
        }
        order.settle_status();
        let after = order.expected();
        order.revision += i64::from(before[3] != after[3]);
        if before == after {
            Ok(())
        } else {
            self.emit("edited")
        }
    }

    fn ship(&mut self, index: usize, part: Option<Part>, reference: Option<u8>) -> Outcome {
        let order = &mut self.orders[index];
        require(part.is_none() || reference.is_some(), "invalid_request")?;
        let asked = part.map(|part| (part.sku, part.quantity));
        let is_same =
            |(earlier, _): &&(Option<u8>, _)| reference.is_some() && *earlier == reference;
        if let Some((_, parcel)) = order.shipments.iter().find(is_same) {
            let is_repeat = asked.is_none_or(|(sku, n)| *parcel == vec![sku; n as usize]);
            return require(is_repeat, "invalid_state");
        }
        if order.status != "confirmed" {
            return require(
                reference.is_none() && !order.shipments.is_empty(),
                "invalid_state",
            );
        }
        require(
            asked.is_none_or(|(sku, _)| order.has_had(sku)),
            "invalid_request",
        )?;
        let fits =
            |unit: &&mut Unit| !unit.is_shipped && asked.is_none_or(|(sku, _)| unit.sku == sku);
        let count = asked.map_or(usize::MAX, |(_, n)| n as usize);
        let mut leaving = Vec::from_iter(order.units.iter_mut().filter(fits));
        leaving.sort_by_key(|unit| unit.chosen_for.is_some());
        leaving.truncate(count);
        require(asked.is_none() || leaving.len() == count, "invalid_state")?;
        order
            .shipments
            .push((reference, leaving.iter().map(|unit| unit.sku).collect()));
        for unit in leaving {
            unit.is_shipped = true;
            for (sku, units) in &unit.takes {
                self.products.get_mut(sku).unwrap().shelf.units -= units;
            }
        }
        order.settle_status();
        self.emit("shipped")
    }

    fn refund(
        &mut self,
        index: usize,
        part: Option<Part>,
        restock: Option<bool>,
        to: Option<u8>,
    ) -> Outcome {
        let order = &self.orders[index];
        require(
            matches!(order.status, "confirmed" | "shipped"),
            "invalid_state",
        )?;
        let mut kept = order.units.clone();
        let returned: Vec<Unit> = match part {
            None => std::mem::take(&mut kept),
            Some(Part {
                sku,
                quantity,
                shipped,
            }) => {
                require(order.has_had(sku), "invalid_request")?;
                let unshipped = kept
                    .iter()
                    .filter(|it| it.sku == sku && !it.is_shipped)
                    .count();
                let shipped = shipped.unwrap_or((quantity - unshipped as i64).max(0));
                let mut returned = Vec::new();
                for (is_shipped, count) in [(false, quantity - shipped), (true, shipped)] {
                    let end = returned.len() + count as usize;
                    for is_chosen in [false, true] {
                        let fits = |unit: &mut Unit| {
                            (unit.sku, unit.is_shipped, unit.chosen_for.is_some())
                                == (sku, is_shipped, is_chosen)
                        };
                        returned.extend(kept.extract_if(.., fits).take(end - returned.len()));
                    }
                }
                require(returned.len() as i64 == quantity, "invalid_state")?;
                returned
            }
        };
        let is_decided = restock.is_some() || to.is_some();
        require(
            is_decided || returned.iter().all(|unit| !unit.is_shipped),
            "invalid_request",
        )?;
        let restock = restock.unwrap_or(true);
        if let Some(to) = to {
            require(restock && to < SKUS, "invalid_request")?;
            let is_one_product = returned
                .windows(2)
                .all(|it| it[0].asked_as() == it[1].asked_as());
            require(part.is_some() || is_one_product, "invalid_request")?;
            let target = self.products.get_mut(&to).ok_or("unknown_sku")?;
            let arriving = returned.iter().filter(|unit| unit.sku != to).count() as i64;
            target.total += arriving;
            target.shelf.units += arriving;
        }
        for unit in &returned {
            for (sku, units) in &unit.takes {
                let product = self.products.get_mut(sku).unwrap();
                let is_back = restock && to.is_none_or(|to| to == unit.sku);
                product.refunded += units;
                product.total -= if is_back { 0 } else { *units };
                product.shelf.units += match (unit.is_shipped, is_back) {
                    // They came back, or they were taken away before they left.
                    (true, true) => *units,
                    (false, false) => -units,
                    _ => 0,
                };
            }
        }
        let order = &mut self.orders[index];
        order.units = kept;
        order.refunded.extend(returned);
        order.settle_status();
        self.emit("refunded")
    }
}
