//! Shipping an order, at once or in parts.

use super::record::SHIP;
use super::taken::{Taken, take_from};
use super::transition::wrong_state;
use super::{Decided, Decider};
use crate::domain::{
    Cause, Code, EventType, Line, Map, Order, Problem, ShipItem, Shipment, Shipping, Sku, Status,
    Units,
};

/// An order keeps all its shipments, so that it recognises a repeat of any of them.
const SHIPMENTS_MAX: usize = 1_000;

impl Decider<'_> {
    pub(super) fn ship(&mut self, order: &mut Order, shipping: &Shipping) -> Decided<()> {
        if is_repeat(order, shipping)? {
            return Ok(());
        }
        if order.status != Status::Confirmed {
            return Err(wrong_state(order, "shipped").into());
        }
        let mut parts = Vec::from_iter(order.lines.iter().map(Line::unshipped));
        if let Some(items) = &shipping.items {
            let left = left_after(order, items, parts.clone())?;
            if order.details.shipments.len() + 1 >= SHIPMENTS_MAX && left.iter().any(|n| *n > 0) {
                let why = format!(
                    "an order has at most {SHIPMENTS_MAX} shipments; ship all that is left"
                );
                return Err(Code::InvalidRequest.in_field("items", why).into());
            }
            parts
                .iter_mut()
                .zip(left)
                .for_each(|(part, left)| *part -= left);
        }

        let mut items: Vec<Units> = Vec::new();
        for (line, part) in order
            .lines
            .iter_mut()
            .zip(&parts)
            .filter(|(_, part)| **part > 0)
        {
            line.shipped += part;
            match items.iter_mut().find(|item| item.sku == line.sku) {
                Some(item) => item.quantity += part,
                None => items.push(Units {
                    sku: line.sku.clone(),
                    quantity: *part,
                }),
            }
        }
        order.details.shipments.push(Shipment {
            shipment_reference: shipping.shipment_reference.clone(),
            shipped_at: self.rows.now,
            items,
        });
        order.update_paid_status();
        self.emit_order(order, EventType::OrderShipped);
        let taken = Taken::sum(order.lines.iter().zip(parts));
        self.move_units(order, Cause::Shipped, SHIP, &taken, None)
    }
}

fn is_repeat(order: &Order, shipping: &Shipping) -> Result<bool, Problem> {
    let (shipments, reference) = (&order.details.shipments, &shipping.shipment_reference);
    let has_left = !shipments.is_empty() && order.status != Status::Confirmed;
    if reference.is_none() {
        if shipping.items.is_some() {
            let why = "required with items, so that a repeat can be told from a second parcel";
            return Err(Code::InvalidRequest.in_field("shipment_reference", why));
        }
        return Ok(has_left);
    }
    let earlier = shipments
        .iter()
        .find(|it| it.shipment_reference == *reference);
    let detail = match (earlier, &shipping.items) {
        (Some(earlier), Some(items)) if !has_items(order, earlier, items) => {
            "the shipment with this reference had other items"
        }
        (Some(_), _) => return Ok(true),
        (None, _) if has_left => "the order left in another shipment",
        (None, _) => return Ok(false),
    };
    Err(Code::InvalidState.because(detail))
}

/// Whether `items` could have made `shipment`.
fn has_items(order: &Order, shipment: &Shipment, items: &[ShipItem]) -> bool {
    let positions = Map::from_iter(
        shipment
            .items
            .iter()
            .enumerate()
            .map(|(position, it)| (&it.sku, position)),
    );
    let mut left = Vec::from_iter(shipment.items.iter().map(|item| item.quantity));
    let is_covered = members_first(order, items, |item| &item.sku)
        .into_iter()
        .all(|item| {
            let named = order.lines.iter().filter(|line| line.is_named(&item.sku));
            let named = Vec::from_iter(named.filter_map(|line| positions.get(&line.sku).copied()));
            take_from(&mut left, &named, item.quantity.get()) == 0
        });
    is_covered && left.iter().all(|units| *units == 0)
}

/// The unshipped units of each line once `items` have shipped.
fn left_after(order: &Order, items: &[ShipItem], mut left: Vec<i64>) -> Result<Vec<i64>, Problem> {
    for ShipItem { sku, quantity } in members_first(order, items, |item| &item.sku) {
        let wanted = quantity.get();
        let missing = take_from(&mut left, &lines_named(order, sku)?, wanted);
        if missing > 0 {
            let detail = format!(
                "{} of {sku} can still be shipped, not {wanted}",
                wanted - missing
            );
            return Err(Code::InvalidState.because(detail).about(sku));
        }
    }
    Ok(left)
}

/// An item that names a choice can use any of its lines, so it comes last.
pub fn members_first<'a, T>(order: &Order, items: &'a [T], sku: impl Fn(&T) -> &Sku) -> Vec<&'a T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|item| order.lines.iter().all(|line| line.sku != *sku(item)));
    items
}

/// The positions of the lines that `sku` names, as a SKU or as their choice.
pub fn lines_named(order: &Order, sku: &Sku) -> Result<Vec<usize>, Problem> {
    let mut positions = Vec::from_iter(
        (0..order.lines.len()).filter(|position| order.lines[*position].is_named(sku)),
    );
    // A line that was chosen is left for an item that names its choice.
    positions.sort_by_key(|position| order.lines[*position].chosen_for.is_some());
    if positions.is_empty() {
        return Err(Code::InvalidRequest
            .in_field("items", format!("the order has no {sku}"))
            .about(sku));
    }
    Ok(positions)
}
