//! Creating and editing stock.

use super::links::check_no_earlier_sales;
use super::{Decided, Decider};
use crate::domain::{
    Cause, Code, ETag, LimitEpoch, NewStock, Note, Problem, Rules, Sku, Stock, StockPatch,
    StockSnapshot, Success, Total,
};

/// A change to one SKU that has passed every check.
pub struct Edit {
    /// `None` if they stay as they are.
    pub rules: Option<Rules>,
    delta: i64,
    reason: Option<Note>,
}

impl Decider<'_> {
    pub(super) fn create(&mut self, new: &NewStock) -> Decided<Success> {
        let sku = &new.sku;
        if new.total.is_none() && new.choose_from.is_empty() {
            let why = "required, unless choose_from makes the SKU a choice";
            return Err(Code::InvalidRequest.in_field("total", why).into());
        }
        if self.rows.stocks.contains_key(sku) {
            let detail = format!("{sku} already exists");
            return Err(Code::SkuExists.because(detail).about(sku).into());
        }
        let edit = self.check_edit(&Stock::blank(sku), &new.as_patch(), Cause::Created)?;
        self.apply_edit(sku, edit, Cause::Created)?;
        self.snapshot(sku).map(Success::Created)
    }

    pub(super) fn patch(
        &mut self,
        sku: &Sku,
        patch: &StockPatch,
        if_match: Option<&[ETag]>,
    ) -> Decided<Success> {
        let stock = self.stock_in_path(sku)?.clone();
        if let Some(allowed) = if_match {
            let current = self.snapshot(sku)?.etag();
            if !allowed.iter().any(|tag| tag.matches(current)) {
                let why = format!("{sku} is at version {current}");
                return Err(Code::VersionMismatch
                    .in_field("If-Match", why)
                    .about(sku)
                    .into());
            }
        }
        self.check_expected_total(&stock, patch)?;
        let edit = self.check_edit(&stock, patch, Cause::Edited)?;
        self.apply_edit(sku, edit, Cause::Edited)?;
        self.snapshot(sku).map(Success::Stock)
    }

    pub(super) fn check_edit(
        &mut self,
        stock: &Stock,
        patch: &StockPatch,
        cause: Cause,
    ) -> Result<Edit, Problem> {
        let rules = patched(stock, patch, cause);
        if let (Some(start), Some(end)) = (rules.sale_starts_at, rules.sale_ends_at)
            && end <= start
        {
            return Err(
                Code::InvalidRequest.in_field("sale_ends_at", "must be after sale_starts_at")
            );
        }
        let total = patch.total.map_or(stock.counters.total, Total::get);
        if !rules.choose_from.is_empty() {
            check_has_no_stock(stock, total, &rules)?;
        }
        if rules.choose_from != stock.rules.choose_from {
            self.check_members(stock, &rules.choose_from)?;
        }
        if rules.draws_from != stock.rules.draws_from {
            self.check_pools(stock, &rules.draws_from)?;
            if !patch.ignore_earlier_sales {
                check_no_earlier_sales(stock, &rules.draws_from)?;
            }
        }
        check_covers_committed(stock, total)?;
        Ok(Edit {
            rules: (rules != *stock.rules).then_some(rules),
            delta: total - stock.counters.total,
            reason: patch.reason.clone(),
        })
    }

    /// Returns whether anything changed.
    pub(super) fn apply_edit(&mut self, sku: &Sku, edit: Edit, cause: Cause) -> Decided<bool> {
        let changes =
            edit.rules.is_some() || edit.delta != 0 || !self.rows.stocks.contains_key(sku);
        if changes {
            self.change_stock(sku, edit.rules, edit.delta, cause, edit.reason)?;
        }
        Ok(changes)
    }

    pub(super) fn check_expected_total(
        &self,
        stock: &Stock,
        patch: &StockPatch,
    ) -> Result<(), Problem> {
        let (sku, total) = (&stock.sku, stock.shown_counters(&self.rows.stocks).total);
        match patch.expected_total.map(Total::get) {
            Some(expected) if expected != total => {
                let why = format!("the total of {sku} is {total}, not {expected}");
                Err(Code::TotalChanged
                    .in_field("expected_total", why)
                    .about(sku))
            }
            _ => Ok(()),
        }
    }

    /// A SKU that the request's path names: 404 if it does not exist.
    pub(super) fn stock_in_path(&self, sku: &Sku) -> Result<&Stock, Problem> {
        self.rows
            .stocks
            .get(sku)
            .ok_or_else(|| Problem::no_such_sku(sku))
    }

    pub(super) fn snapshot(&self, sku: &Sku) -> Decided<Box<StockSnapshot>> {
        Ok(Box::new(
            self.loaded(sku)?.snapshot(&self.rows.stocks, self.rows.now),
        ))
    }
}

fn patched(stock: &Stock, patch: &StockPatch, cause: Cause) -> Rules {
    let old = &*stock.rules;
    let name = patch.name.as_ref().unwrap_or(&old.name);
    let mut rules = Rules {
        // A CSV file cannot tell an empty name from none, or outer spaces from padding.
        name: name.as_ref().and_then(Note::trimmed),
        max_per_order: patch.max_per_order.unwrap_or(old.max_per_order),
        max_per_customer: patch.max_per_customer.unwrap_or(old.max_per_customer),
        sale_starts_at: patch.sale_starts_at.unwrap_or(old.sale_starts_at),
        sale_ends_at: patch.sale_ends_at.unwrap_or(old.sale_ends_at),
        paused: patch.paused.unwrap_or(old.paused),
        draws_from: patch.draws_from.as_ref().unwrap_or(&old.draws_from).clone(),
        choose_from: patch
            .choose_from
            .as_ref()
            .unwrap_or(&old.choose_from)
            .clone(),
        low_stock_at: patch.low_stock_at.unwrap_or(old.low_stock_at),
        archived: patch.archived.unwrap_or(old.archived),
        tracking: old.tracking,
    };
    rules.tracking.was_choice |= stock.is_choice() && rules.choose_from.is_empty();
    // A count must not end a pause that an operator set. An unchanged `paused` in an imported file
    // is not such a pause, as it may come from an export.
    if rules.paused != old.paused || (patch.paused.is_some() && cause == Cause::Edited) {
        rules.tracking.paused_by_count = false;
    }
    if rules.max_per_customer.is_some() != old.max_per_customer.is_some() {
        rules.tracking.limit_epoch = rules.max_per_customer.map(|_| LimitEpoch {
            version: stock.version + 1,
            had_sales: stock.may_have_sales(),
        });
    }
    rules
}

/// For a SKU that is a choice, or is to become one.
pub fn check_has_no_stock(stock: &Stock, total: i64, rules: &Rules) -> Result<(), Problem> {
    let sku = &stock.sku;
    let problem = if total != 0 && stock.is_choice() {
        no_stock_of_its_own(sku, "total")
    } else if total != 0 {
        let why = format!("{sku} has stock of its own, so it cannot be a choice");
        Code::InvalidRequest.in_field("choose_from", why)
    } else if !rules.draws_from.is_empty() {
        let why =
            format!("{sku} cannot both be a choice and draw from pools; its members can draw");
        Code::InvalidRequest.in_field("draws_from", why)
    } else {
        return Ok(());
    };
    Err(problem.about(sku))
}

pub fn no_stock_of_its_own(choice: &Sku, field: &'static str) -> Problem {
    let why =
        format!("{choice} is a choice, which has no stock of its own; name one of its members");
    Code::InvalidRequest.in_field(field, why).about(choice)
}

pub fn check_covers_committed(stock: &Stock, total: i64) -> Result<(), Problem> {
    let (sku, committed) = (&stock.sku, stock.counters.committed());
    if total >= committed {
        return Ok(());
    }
    let why = format!("{total} is below the {committed} of {sku} that are held or sold");
    let mut problem = Code::BelowCommitted.in_field("total", why).about(sku);
    problem.facts.shortfall = Some(committed - total);
    Err(problem)
}
