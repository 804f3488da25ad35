//! One row of an imported file: a create or a patch, a count, and a place in a choice.

use serde::Serialize;

use super::catalogue::{check_has_no_stock, no_stock_of_its_own};
use super::count::Counted;
use super::{Decided, Decider};
use crate::domain::{Cause, Code, Count, Problem, Rules, Sku, Stock, StockPatch, Total};

#[derive(Clone, Debug, Default, Serialize)]
pub struct ImportRow {
    pub patch: StockPatch,
    pub count: Option<Count>,
    /// The choice that a later row adds this SKU to. If that cannot work, this row is refused.
    pub member_of: Option<Sku>,
    /// The SKU's version in the export that the row comes from. The row cannot change rules that
    /// were edited later.
    pub exported_version: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imported {
    Created,
    Updated,
    /// No stock row changed. The time of a count may still be in `Changes::counts`.
    Unchanged,
    /// The count is below the held and sold units, so the SKU is paused. The rest of the row is applied.
    Short {
        shortfall: i64,
    },
}

impl Decider<'_> {
    /// All of the row, or nothing.
    pub(super) fn import(&mut self, sku: &Sku, row: &ImportRow) -> Decided<Imported> {
        let stock = self.rows.stocks.get(sku).cloned();
        let is_new = stock.is_none();
        let stock = stock.unwrap_or_else(|| Stock::blank(sku));
        let patch = self.patch_of(&stock, row)?;
        let mut edit = self.check_edit(&stock, &patch, Cause::Imported)?;
        if edit.rules.is_some() {
            check_not_edited_since(&stock, row.exported_version)?;
        }
        let rules = edit.rules.as_ref().unwrap_or(&stock.rules);
        let is_choice = !rules.choose_from.is_empty();
        if is_choice && (row.count.is_some() || row.member_of.is_some()) {
            return Err(no_stock_of_its_own(sku, "sku").into());
        }
        let count = row
            .count
            .map(|count| self.check_count(&stock, count, "on_hand"));
        let count = count.transpose()?;
        let joins = match &row.member_of {
            Some(choice) if rules.draws_from.iter().any(|draw| draw.sku == *choice) => {
                let why = format!("{sku} cannot draw from its own choice");
                return Err(Code::InvalidRequest.in_field("draws_from", why).into());
            }
            Some(choice) => self.check_joins(sku, choice)?,
            None => false,
        };
        // The row asks for the pause, so no count may end it, unless the row only repeats an export.
        let is_deliberate = count.is_some() || row.exported_version.is_none();
        if is_deliberate && patch.paused == Some(true) && rules.tracking.paused_by_count {
            let rules = edit.rules.get_or_insert_with(|| Rules::clone(&stock.rules));
            rules.tracking.paused_by_count = false;
        }

        let edited = self.apply_edit(sku, edit, Cause::Imported)? || joins;
        let counted = count.map(|count| self.apply_count(sku, count, patch.reason.clone()));
        let counted = counted.transpose()?;
        Ok(match counted {
            Some(Counted::Short(problem)) => Imported::Short {
                shortfall: problem.facts.shortfall.unwrap_or_default(),
            },
            _ if is_new => Imported::Created,
            Some(Counted::Changed) => Imported::Updated,
            _ if edited => Imported::Updated,
            _ => Imported::Unchanged,
        })
    }

    /// The row's patch, with the total that the SKU's own row is to have.
    fn patch_of(&self, stock: &Stock, row: &ImportRow) -> Result<StockPatch, Problem> {
        let (sku, mut patch) = (&stock.sku, row.patch.clone());
        if patch.total.is_some() && row.count.is_some() {
            return Err(Code::InvalidRequest.in_field("on_hand", "give either total or on_hand"));
        }
        let shown = stock.shown_counters(&self.rows.stocks).total;
        let has_that_total = patch.total.map(Total::get) == Some(shown);
        let members = patch
            .choose_from
            .as_ref()
            .unwrap_or(&stock.rules.choose_from);
        let has_no_stock = !members.is_empty() && stock.counters.total == 0;
        if has_no_stock && (has_that_total || patch.total == patch.expected_total) {
            // An export shows the sum of the members, which their own rows set.
            patch.total = None;
        } else if stock.version == 0 {
            patch.total = patch.total.or(row.count.map(|count| count.units));
            if patch.total.is_none() && members.is_empty() {
                return Err(
                    Code::InvalidRequest.in_field("total", format!("required, as {sku} is new"))
                );
            }
        } else if !has_that_total {
            // A file that is imported twice already has the total it asks for, and undoes nothing.
            self.check_expected_total(stock, &patch)?;
        }
        Ok(patch)
    }

    /// Returns whether `member` is still to be added to `choice`.
    fn check_joins(&mut self, member: &Sku, choice: &Sku) -> Result<bool, Problem> {
        let Some(stock) = self.rows.stocks.get(choice).cloned() else {
            return Ok(true);
        };
        if stock.rules.choose_from.contains(member) {
            return Ok(false);
        }
        check_has_no_stock(&stock, stock.counters.total, &stock.rules)?;
        self.check_can_be_choice(&stock).map(|()| true)
    }
}

fn check_not_edited_since(stock: &Stock, exported_version: Option<i64>) -> Result<(), Problem> {
    let (sku, edited) = (&stock.sku, stock.rules.tracking.edited_version);
    if exported_version.is_some_and(|exported| exported < edited) {
        let why = format!("{sku} was edited after this file was exported; export it again");
        return Err(Code::StaleExport.in_field("version", why).about(sku));
    }
    Ok(())
}
