//! Moving available units from one SKU to another.

use super::catalogue::no_stock_of_its_own;
use super::count::check_total_fits;
use super::record::SUPPLY;
use super::{Decided, Decider};
use crate::domain::{
    Cause, Code, EventType, Movement, MovementDetails, Problem, Shortage, Sku, Success, Transfer,
};

impl Decider<'_> {
    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Decided<Success> {
        let (from, to, units) = (&transfer.from, &transfer.to, transfer.quantity.get());
        if from == to {
            let why = format!("{from} cannot be transferred to itself");
            return Err(Code::InvalidRequest.in_field("to", why).about(to).into());
        }
        self.check_can_add_units(from, 0, "from")?;
        self.check_can_add_units(to, units, "to")?;
        let counters = self.loaded(from)?.counters;
        let available = counters.available();
        if available < units {
            let mut problem =
                Shortage(vec![(from.clone(), units, available, counters.held)]).problem();
            problem.detail =
                format!("{from} has {available} available and the transfer needs {units}");
            return Err(problem.into());
        }

        for (sku, other, delta) in [(from, to, -units), (to, from, units)] {
            let details = MovementDetails {
                other_sku: Some(other.clone()),
                ..MovementDetails::default()
            };
            let movement = Movement {
                cause: Cause::Transferred,
                order: None,
                change: SUPPLY.times(delta),
                reason: transfer.reason.clone(),
                details: self.details(details),
            };
            self.apply_movement(sku, movement)?;
        }
        // One may be the other's pool, so both move first.
        for sku in [from, to] {
            self.emit_stock(sku, EventType::StockChanged)?;
            self.emit_level(sku)?;
        }
        Ok(Success::Transferred(
            self.snapshot(from)?,
            self.snapshot(to)?,
        ))
    }

    /// Checks that `field` names a SKU with stock of its own, and with room for `units` more.
    pub(super) fn check_can_add_units(
        &self,
        sku: &Sku,
        units: i64,
        field: &'static str,
    ) -> Result<(), Problem> {
        let stock = self.stock_in_body(sku)?;
        if stock.is_choice() {
            return Err(no_stock_of_its_own(sku, field));
        }
        check_total_fits(stock.counters.total + units, field)
    }
}
