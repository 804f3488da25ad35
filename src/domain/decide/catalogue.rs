//! Creating, editing, adjusting and counting stock.

use std::sync::Arc;

use super::Clerk;
use super::posting::SUPPLY;
use crate::domain::{
    Adjustment, Cause, Code, Counters, Draw, MAX_LINES, Map, Movement, NewStock, Note, Problem,
    Rules, Sku, Stock, StockPatch, Total,
};

impl Clerk<'_> {
    pub(super) fn create(&mut self, new: &NewStock) -> Result<String, Problem> {
        let sku = &new.sku;
        if self.books.stocks.contains_key(sku) {
            return Err(Code::SkuExists
                .because(format!("{sku} already exists"))
                .about(sku));
        }
        self.edit(blank(sku), &new.as_patch(), Cause::Created)?;
        self.current_json(sku)
    }

    pub(super) fn patch(
        &mut self,
        sku: &Sku,
        patch: &StockPatch,
        if_match: Option<&[i64]>,
    ) -> Result<String, Problem> {
        let stock = self.existing(sku)?.clone();
        if if_match.is_some_and(|versions| !versions.contains(&stock.version)) {
            let detail = format!("If-Match: {sku} is at version {}", stock.version);
            return Err(Code::VersionMismatch.because(detail).about(sku));
        }
        check_expected_total(&stock, patch)?;
        self.edit(stock, patch, Cause::Edited)?;
        self.current_json(sku)
    }

    /// Returns 201 for a new SKU, 200 for a changed one and 204 for one left as it was.
    pub(super) fn import(&mut self, sku: &Sku, patch: &StockPatch) -> Result<u16, Problem> {
        let Some(stock) = self.books.stocks.get(sku).cloned() else {
            if patch.total.is_none() {
                return Err(
                    Code::InvalidRequest.because(format!("total: required, as {sku} is new"))
                );
            }
            return self.edit(blank(sku), patch, Cause::Imported).map(|_| 201);
        };
        // A file that is imported twice already has the total it asks for, and undoes nothing.
        if patch.total.map(Total::get) != Some(stock.counters.total) {
            check_expected_total(&stock, patch)?;
        }
        let changed = self.edit(stock, patch, Cause::Imported)?;
        Ok(if changed { 200 } else { 204 })
    }

    pub(super) fn adjust(&mut self, sku: &Sku, adjustment: &Adjustment) -> Result<String, Problem> {
        let mut stock = self.existing(sku)?.clone();
        let (cause, total) = adjusted_total(stock.counters, adjustment)?;
        let reason = adjustment.reason.clone();
        if let Err(mut problem) = check_covers_committed(&stock, total) {
            // The shelf holds less than was promised, so selling more would make it worse.
            if cause == Cause::Counted {
                problem.detail.push_str("; the sale is paused");
                if !stock.rules.paused {
                    Arc::make_mut(&mut stock.rules).paused = true;
                    self.replace(stock, 0, cause, reason);
                }
            }
            return Err(problem);
        }
        let delta = total - stock.counters.total;
        self.replace(stock, delta, cause, reason);
        self.current_json(sku)
    }

    /// Applies `patch` to `stock`, and tells whether that changed anything.
    fn edit(
        &mut self,
        mut stock: Stock,
        patch: &StockPatch,
        cause: Cause,
    ) -> Result<bool, Problem> {
        let rules = patched(&stock.rules, patch);
        if let (Some(start), Some(end)) = (rules.sale_starts_at, rules.sale_ends_at)
            && end <= start
        {
            return Err(Code::InvalidRequest.because("sale_ends_at: must be after sale_starts_at"));
        }
        if rules.draws_from != stock.rules.draws_from {
            self.check_pools(&stock, &rules.draws_from)?;
        }
        let total = patch.total.map_or(stock.counters.total, Total::get);
        check_covers_committed(&stock, total)?;
        let delta = total - stock.counters.total;
        let changed = stock.version == 0 || delta != 0 || rules != *stock.rules;
        if changed {
            stock.rules = Arc::new(rules);
            self.replace(stock, delta, cause, None);
        }
        Ok(changed)
    }

    fn replace(&mut self, stock: Stock, delta: i64, cause: Cause, reason: Option<Note>) {
        let sku = stock.sku.clone();
        self.opening(&sku);
        if let Some(links) = &mut self.links {
            count_links(links, &stock, 1);
            self.books
                .stocks
                .get(&sku)
                .inspect(|old| count_links(links, old, -1));
        }
        self.books.stocks.insert(sku.clone(), stock);
        self.record(
            &sku,
            Movement {
                cause,
                order: None,
                change: SUPPLY.times(delta),
                reason,
            },
        );
    }

    fn check_pools(&mut self, stock: &Stock, draws: &[Draw]) -> Result<(), Problem> {
        let sku = &stock.sku;
        let invalid = |why: String| Err(Code::InvalidRequest.because(format!("draws_from: {why}")));
        if draws.len() > MAX_LINES {
            return invalid(format!("must have at most {MAX_LINES} entries"));
        }
        for (index, Draw { sku: pool, .. }) in draws.iter().enumerate() {
            if pool == sku {
                return invalid(format!("{sku} cannot draw from itself"));
            }
            if draws.iter().take(index).any(|earlier| earlier.sku == *pool) {
                return invalid(format!("{pool} is named twice"));
            }
            if self.known(pool)?.pools().next().is_some() {
                return invalid(format!(
                    "{pool} draws from a pool, and pools are one level deep"
                ));
            }
        }
        // Nothing can draw from a SKU that is new, or that had pools already.
        let may_be_pool = stock.version > 0 && stock.rules.draws_from.is_empty();
        if may_be_pool && self.is_pool(sku) {
            return invalid(format!(
                "other SKUs draw from {sku}, and pools are one level deep"
            ));
        }
        Ok(())
    }

    /// Whether any SKU draws from `pool`. The counts are made once, as an import asks often.
    fn is_pool(&mut self, pool: &Sku) -> bool {
        let links = self.links.get_or_insert_with(|| {
            let mut links = Map::default();
            self.books
                .stocks
                .values()
                .for_each(|stock| count_links(&mut links, stock, 1));
            links
        });
        links.get(pool).is_some_and(|count| *count > 0)
    }

    fn existing(&self, sku: &Sku) -> Result<&Stock, Problem> {
        self.books
            .stocks
            .get(sku)
            .ok_or_else(|| Problem::no_such_sku(sku))
    }

    fn current_json(&self, sku: &Sku) -> Result<String, Problem> {
        self.existing(sku).map(|stock| self.stock_json(stock))
    }
}

fn count_links(links: &mut Map<Sku, i64>, stock: &Stock, sign: i64) {
    for pool in stock.pools() {
        *links.entry(pool.clone()).or_default() += sign;
    }
}

fn blank(sku: &Sku) -> Stock {
    Stock {
        sku: sku.clone(),
        counters: Counters::default(),
        version: 0,
        rules: Arc::default(),
    }
}

fn patched(rules: &Rules, patch: &StockPatch) -> Rules {
    let name = patch.name.as_ref().unwrap_or(&rules.name);
    Rules {
        // A CSV file cannot tell an empty name from none, or outer spaces from padding.
        name: name.as_ref().and_then(Note::trimmed),
        max_per_order: patch.max_per_order.unwrap_or(rules.max_per_order),
        max_per_customer: patch.max_per_customer.unwrap_or(rules.max_per_customer),
        sale_starts_at: patch.sale_starts_at.unwrap_or(rules.sale_starts_at),
        sale_ends_at: patch.sale_ends_at.unwrap_or(rules.sale_ends_at),
        paused: patch.paused.unwrap_or(rules.paused),
        draws_from: patch
            .draws_from
            .as_ref()
            .unwrap_or(&rules.draws_from)
            .clone(),
    }
}

fn adjusted_total(counters: Counters, adjustment: &Adjustment) -> Result<(Cause, i64), Problem> {
    let invalid = |detail: &str| Err(Code::InvalidRequest.because(detail));
    let (cause, total) = match (
        adjustment.delta,
        adjustment.counted,
        adjustment.shipped_at_count,
    ) {
        (Some(delta), None, None) if delta.get() == 0 => return invalid("delta: must not be 0"),
        (Some(delta), None, None) => (Cause::Adjusted, counters.total + delta.get()),
        (None, Some(counted), Some(shipped)) => (Cause::Counted, counted.get() + shipped.get()),
        (None, Some(counted), None) if counters.shipped == 0 => (Cause::Counted, counted.get()),
        (None, Some(_), None) => {
            return invalid("shipped_at_count: required once units have shipped");
        }
        _ => return invalid("give either delta, or counted with shipped_at_count"),
    };
    if total > Total::MAX {
        return invalid(&format!("the total would be above {}", Total::MAX));
    }
    Ok((cause, total))
}

fn check_expected_total(stock: &Stock, patch: &StockPatch) -> Result<(), Problem> {
    let (sku, total) = (&stock.sku, stock.counters.total);
    match patch.expected_total.map(Total::get) {
        Some(expected) if expected != total => {
            let detail = format!("expected_total: the total of {sku} is {total}, not {expected}");
            Err(Code::TotalChanged.because(detail).about(sku))
        }
        _ => Ok(()),
    }
}

fn check_covers_committed(stock: &Stock, total: i64) -> Result<(), Problem> {
    let (sku, committed) = (&stock.sku, stock.counters.committed());
    if total >= committed {
        return Ok(());
    }
    let detail = format!("total: {total} is below the {committed} of {sku} that are held or sold");
    let mut problem = Code::BelowCommitted.because(detail).about(sku);
    problem.facts.shortfall = Some(committed - total);
    Err(problem)
}
