//! Giving sold units back, in part or in full.

use serde_json::json;

use super::Clerk;
use super::posting::{SELL, SHIP, SUPPLY, consumption};
use super::transition::{unchanged, wrong_state};
use crate::domain::order::Units;
use crate::domain::{Cause, Code, EventType, Item, Line, Order, Problem, Refund, Status};

impl Clerk<'_> {
    pub(super) fn refund(&mut self, order: &mut Order, refund: &Refund) -> Result<String, Problem> {
        let sold = match order.status {
            Status::Confirmed => SELL,
            Status::Shipped => SELL + SHIP,
            _ => return Err(wrong_state(order, "refunded")),
        };
        let items = match &refund.items {
            Some(items) => refundable(order, items)?,
            None => order.remaining(),
        };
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
        let extra = json!({"refund": {"items": items, "restock": refund.restock}});
        self.announce_with(order, EventType::OrderRefunded, extra);
        let per_unit = if refund.restock {
            -sold
        } else {
            -sold - SUPPLY
        };
        self.post(order, Cause::Refunded, per_unit, &units);
        Ok(unchanged(order))
    }
}

/// `items` summed by SKU, if the order still has that many of each.
fn refundable(order: &Order, items: &[Item]) -> Result<Vec<Units>, Problem> {
    let bought = |item: &&Item| order.lines.iter().any(|line| line.sku == item.sku);
    if let Some(Item { sku, .. }) = items.iter().find(|item| !bought(item)) {
        return Err(Code::InvalidRequest
            .because(format!("items: the order has no {sku}"))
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
