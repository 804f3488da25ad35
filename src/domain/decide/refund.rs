//! Giving sold units back, in part or in full.

use serde_json::json;

use super::record::{SELL, SHIP, SUPPLY, consumption};
use super::transition::wrong_state;
use super::{Decided, Decider};
use crate::domain::order::Units;
use crate::domain::{Cause, Code, EventType, Item, Line, Order, Problem, Refund, Status};

impl Decider<'_> {
    pub(super) fn refund(&mut self, order: &mut Order, refund: &Refund) -> Decided<()> {
        let sold = match order.status {
            Status::Confirmed => SELL,
            Status::Shipped => SELL + SHIP,
            _ => return Err(wrong_state(order, "refunded").into()),
        };
        let items = match &refund.items {
            Some(items) => refundable(order, items)?,
            None => order.remaining(),
        };
        if order.status == Status::Shipped && refund.restock.is_none() {
            let why =
                "required, as the units have shipped; send true only if they are back on the shelf";
            return Err(Code::InvalidRequest.in_field("restock", why).into());
        }
        let restock = refund.restock.unwrap_or(true);
        let returned = |line: &Line| {
            let item = items.iter().find(|item| item.sku == line.sku);
            item.map_or(0, |item| item.quantity)
        };
        let units = consumption(&order.lines, returned);
        for line in &mut order.lines {
            line.refunded += returned(line);
        }
        if order.lines.iter().all(|line| line.remaining() == 0) {
            order.status = Status::Refunded;
        }
        let extra = json!({"refund": {"items": items, "restock": restock}});
        self.emit_order_with(order, EventType::OrderRefunded, extra);
        let per_unit = if restock { -sold } else { -sold - SUPPLY };
        self.move_units(order, Cause::Refunded, per_unit, &units)
    }
}

/// `items` summed by SKU, if the order still has that many of each.
fn refundable(order: &Order, items: &[Item]) -> Result<Vec<Units>, Problem> {
    let bought = |item: &&Item| order.lines.iter().any(|line| line.sku == item.sku);
    if let Some(Item { sku, .. }) = items.iter().find(|item| !bought(item)) {
        return Err(Code::InvalidRequest
            .in_field("items", format!("the order has no {sku}"))
            .about(sku));
    }
    let mut summed = Vec::new();
    for line in &order.lines {
        let (sku, left) = (&line.sku, line.remaining());
        let of_line = items.iter().filter(|item| item.sku == *sku);
        let quantity: i64 = of_line.map(|item| item.quantity.get()).sum();
        if quantity > left {
            let detail = format!("{left} of {sku} can still be refunded, not {quantity}");
            return Err(Code::InvalidState.because(detail).about(sku));
        }
        if quantity > 0 {
            summed.push(Units {
                sku: sku.clone(),
                quantity,
            });
        }
    }
    Ok(summed)
}
