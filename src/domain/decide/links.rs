//! Which SKUs may draw or choose from which.
//!
//! Links go at most choice → member → pool, so loading a SKU's sources takes two steps.

use foldhash::HashSet;

use super::Decider;
use crate::domain::{Code, Draw, LINES_MAX, MEMBERS_MAX, Map, Problem, Rules, Sku, Stock};

/// How many SKUs draw from each pool, and choose from each member. Kept, as an import
/// needs it for many rows.
#[derive(Default)]
pub struct Links {
    pools: Map<Sku, i64>,
    members: Map<Sku, i64>,
}

impl Links {
    pub fn replace(&mut self, old: &Rules, new: &Rules) {
        self.add(old, -1);
        self.add(new, 1);
    }

    fn add(&mut self, rules: &Rules, sign: i64) {
        for draw in &rules.draws_from {
            *self.pools.entry(draw.sku.clone()).or_default() += sign;
        }
        for member in &rules.choose_from {
            *self.members.entry(member.clone()).or_default() += sign;
        }
    }

    fn is_pool(&self, sku: &Sku) -> bool {
        self.pools.get(sku).is_some_and(|count| *count > 0)
    }

    fn is_member(&self, sku: &Sku) -> bool {
        self.members.get(sku).is_some_and(|count| *count > 0)
    }
}

impl Decider<'_> {
    pub(super) fn check_pools(&mut self, stock: &Stock, draws: &[Draw]) -> Result<(), Problem> {
        const FIELD: &str = "draws_from";
        let sku = &stock.sku;
        let invalid = |why: String| Err(Code::InvalidRequest.in_field(FIELD, why));
        let pools = draws.iter().map(|draw| &draw.sku);
        for pool in self.check_sources(FIELD, sku, pools, LINES_MAX)? {
            if pool.has_sources() {
                let pool = &pool.sku;
                return invalid(format!(
                    "{pool} draws from a pool, and pools are one level deep"
                ));
            }
        }
        // Nothing can draw from a SKU that is new, or that had sources already.
        if stock.version > 0 && !stock.has_sources() && self.links().is_pool(sku) {
            return invalid(format!(
                "other SKUs draw from {sku}, and pools are one level deep"
            ));
        }
        Ok(())
    }

    pub(super) fn check_members(&mut self, stock: &Stock, members: &[Sku]) -> Result<(), Problem> {
        self.check_sources("choose_from", &stock.sku, members.iter(), MEMBERS_MAX)?;
        if members.is_empty() {
            return Ok(());
        }
        self.check_can_be_choice(stock)
    }

    pub(super) fn check_can_be_choice(&mut self, stock: &Stock) -> Result<(), Problem> {
        let sku = &stock.sku;
        let why = if stock.version == 0 || stock.is_choice() {
            return Ok(());
        } else if self.links().is_pool(sku) {
            format!("other SKUs draw from {sku}, so it cannot be a choice")
        } else if self.links().is_member(sku) {
            format!("{sku} is a member of a choice, so it cannot be a choice")
        } else {
            return Ok(());
        };
        Err(Code::InvalidRequest.in_field("choose_from", why))
    }

    /// What pools and members have in common. Returns their rows.
    fn check_sources<'a>(
        &self,
        field: &'static str,
        sku: &Sku,
        sources: impl ExactSizeIterator<Item = &'a Sku>,
        max: usize,
    ) -> Result<Vec<&Stock>, Problem> {
        let invalid = |why: String| Err(Code::InvalidRequest.in_field(field, why));
        if sources.len() > max {
            return invalid(format!("must have at most {max} entries"));
        }
        let (mut seen, mut rows) = (HashSet::default(), Vec::new());
        for source in sources {
            if source == sku {
                return invalid(format!("{sku} cannot name itself"));
            }
            if !seen.insert(source) {
                return invalid(format!("{source} is named twice"));
            }
            let row = self
                .stock_in_body(source)
                .map_err(|problem| problem.caused_by(field))?;
            if row.is_choice() {
                return invalid(format!(
                    "{source} is a choice, which has no stock of its own"
                ));
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn links(&mut self) -> &Links {
        self.links.get_or_insert_with(|| {
            let mut links = Links::default();
            for stock in self.rows.stocks.values().chain(&self.rows.dependents) {
                links.add(&stock.rules, 1);
            }
            links
        })
    }
}

/// Units that are held or sold took nothing from a new pool, so it would sell their places again.
pub fn check_no_earlier_sales(stock: &Stock, draws: &[Draw]) -> Result<(), Problem> {
    let (sku, committed) = (&stock.sku, stock.counters.committed());
    let takes_more = |new: &&Draw| {
        let covers = |old: &Draw| old.sku == new.sku && old.quantity.get() >= new.quantity.get();
        !stock.rules.draws_from.iter().any(covers)
    };
    match draws.iter().find(takes_more) {
        Some(Draw { sku: pool, .. }) if committed > 0 => {
            let why = format!(
                "{committed} of {sku} are held or sold, and {pool} would not count them; \
                 take them off its total, then send ignore_earlier_sales: true"
            );
            Err(Code::HasSales.in_field("draws_from", why).about(sku))
        }
        _ => Ok(()),
    }
}
