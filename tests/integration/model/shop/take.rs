//! Which units an order gets, or why it gets none.

use super::{LIVE, Outcome, Shop, Unit, require, taken};
use crate::model::steps::{Item, SKUS};

/// An order that wants more units.
#[derive(Clone)]
pub struct Cart {
    pub units: Vec<Unit>,
    pub customer: Option<u8>,
    /// The order that it replaces, whose units count as free.
    pub replaces: Option<usize>,
    /// A late payment is for an order that was placed while the sale was on.
    pub is_late: bool,
}

/// The contract does not say which of its refusals an order gets if a choice cannot be filled.
const NOT_FILLED: &str = "insufficient_stock|not_on_sale|limit_exceeded";
const NOT_FILLED_WITHOUT_CUSTOMER: &str =
    "insufficient_stock|not_on_sale|limit_exceeded|invalid_request";

/// The units that the rules of `sku` apply to.
fn counted<'a>(units: impl IntoIterator<Item = &'a Unit>, sku: u8) -> i64 {
    let each = |unit: &Unit| taken([unit], sku) + i64::from(unit.chosen_for == Some(sku));
    units.into_iter().map(each).sum()
}

impl Shop {
    pub(super) fn unit(&self, sku: u8, chosen_for: Option<u8>) -> Unit {
        Unit {
            sku,
            chosen_for,
            takes: [vec![(sku, 1)], self.products[&sku].draws.clone()].concat(),
            is_shipped: false,
        }
    }

    /// The units of `sku` that other orders have: all, or those of the cart's customer.
    fn of_others(&self, cart: &Cart, sku: u8, only_customers: bool) -> i64 {
        let others = self.orders.iter().enumerate().filter(|(index, order)| {
            Some(*index) != cart.replaces
                && LIVE.contains(&order.status)
                && (!only_customers || order.customer == cart.customer)
        });
        counted(others.flat_map(|(_, order)| &order.units), sku)
    }

    /// Whether the cart may have `new` too. Only the SKUs of those units can refuse.
    pub(super) fn admits(&self, cart: &Cart, new: &[Unit]) -> Outcome {
        let mut of_new = self
            .products
            .iter()
            .filter(|(sku, _)| counted(new, **sku) > 0);
        require(
            cart.customer.is_some() || of_new.all(|(_, p)| p.per_customer.is_none()),
            "invalid_request",
        )?;
        self.has_room(cart, new)
    }

    fn has_room(&self, cart: &Cart, new: &[Unit]) -> Outcome {
        let wanted = || {
            let of_new = self
                .products
                .iter()
                .filter(|(sku, _)| counted(new, **sku) > 0);
            of_new.map(|(sku, p)| (*sku, p, counted(cart.units.iter().chain(new), *sku)))
        };
        require(
            wanted().all(|(_, p, _)| !p.paused && !p.archived && (cart.is_late || !p.ended)),
            "not_on_sale",
        )?;
        let within = |limit: Option<i64>, n| limit.is_none_or(|limit| n <= limit);
        let old = cart.replaces.map(|index| &self.orders[index]);
        require(
            wanted().all(|(sku, p, n)| {
                // An exchange may keep as many as the order had.
                let had_as_many = old.filter(|old| n <= counted(&old.units, sku));
                let with_others = n + self.of_others(cart, sku, true);
                (had_as_many.is_some() || within(p.per_order, n))
                    && (had_as_many.is_some_and(|old| old.customer == cart.customer)
                        || cart.customer.is_none()
                        || within(p.per_customer, with_others))
            }),
            "limit_exceeded",
        )?;
        require(
            wanted()
                .all(|(sku, p, n)| sku >= SKUS || self.of_others(cart, sku, false) + n <= p.total),
            "insufficient_stock",
        )
    }

    /// Whether the cart's customer may have all its units, which were somebody else's.
    pub(super) fn admits_customer(&self, cart: &Cart) -> Outcome {
        let fits = self.products.iter().all(|(sku, product)| {
            let units = counted(&cart.units, *sku);
            let limit = product.per_customer.filter(|_| units > 0);
            limit.is_none_or(|limit| units + self.of_others(cart, *sku, true) <= limit)
        });
        require(fits, "limit_exceeded")
    }

    pub(super) fn check_names(&self, items: &[Item]) -> Outcome {
        let is_known = |item: &Item| self.products.contains_key(&item.sku);
        let prefers_a_member = |item: &Item| {
            let prefer = item.prefer.filter(|_| item.sku >= SKUS);
            prefer.is_none_or(|member| self.products[&item.sku].members.contains(&member))
        };
        match (
            items.iter().all(is_known),
            items.iter().all(prefers_a_member),
        ) {
            (false, false) => Err("unknown_sku|invalid_request"),
            (false, true) => Err("unknown_sku"),
            (true, all_do) => require(all_do, "invalid_request"),
        }
    }

    /// Adds `items` to the cart: plain lines first, then the choices, forwards or else backwards.
    pub(super) fn fill(&self, cart: &mut Cart, items: &[Item]) -> Outcome {
        let (mut choices, plain): (Vec<&Item>, Vec<&Item>) =
            items.iter().partition(|it| it.sku >= SKUS);
        let units = |item: &&Item| vec![self.unit(item.sku, None); item.quantity as usize];
        let before = cart.clone();
        cart.units.extend(plain.iter().flat_map(units));
        let plain_only = cart.clone();
        let mut add = |choices: &[&Item]| {
            *cart = plain_only.clone();
            for item in choices {
                self.choose(cart, item)?;
            }
            self.admits(&before, &cart.units[before.units.len()..])
        };
        let forwards = add(&choices);
        choices.reverse();
        forwards.or_else(|refusal| add(&choices).or(Err(refusal)))
    }

    fn choose(&self, cart: &mut Cart, item: &Item) -> Outcome {
        let mut members = self.products[&item.sku].members.clone();
        // More of the same comes from the members that the order has, if it can.
        let old = cart
            .replaces
            .iter()
            .flat_map(|index| &self.orders[*index].lines);
        let had = old.filter(|unit| unit.chosen_for == Some(item.sku));
        let first = Vec::from_iter(item.prefer.into_iter().chain(had.map(|unit| unit.sku)));
        members.sort_by_key(|member| {
            first
                .iter()
                .position(|it| it == member)
                .unwrap_or(usize::MAX)
        });
        let units = |member, count: i64| vec![self.unit(member, Some(item.sku)); count as usize];
        let mut alone = members.iter().map(|member| units(*member, item.quantity));
        if let Some(all) = alone.find(|all| self.has_room(cart, all).is_ok()) {
            cart.units.extend(all);
            return Ok(());
        }
        let mut missing = item.quantity;
        for member in members.into_iter().filter(|_| item.split) {
            while missing > 0 && self.has_room(cart, &units(member, 1)).is_ok() {
                cart.units.extend(units(member, 1));
                missing -= 1;
            }
        }
        require(
            missing == 0,
            if cart.customer.is_some() {
                NOT_FILLED
            } else {
                NOT_FILLED_WITHOUT_CUSTOMER
            },
        )
    }
}
