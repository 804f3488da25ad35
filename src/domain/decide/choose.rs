//! Which members fill a line on a choice: the first that has enough, or else several in order.

use super::sale::{Buyer, line_of};
use super::taken::Taken;
use super::{Decided, Decider};
use crate::domain::{Code, Item, Line, Map, Problem, SaleState, Sku, Stock, Units};

/// Each member that an order takes is an item of it.
const ITEMS_MAX: usize = 1_000;

/// A line that the members of its choice cannot fill.
pub struct Unfilled {
    pub wanted: Units,
    /// The most that they could give it.
    pub available: i64,
    pub has_member_on_sale: bool,
}

/// The members that a line gets, and how many units of each.
type Picks<'a> = Vec<(&'a Stock, i64)>;

fn units_of(picks: &Picks) -> i64 {
    picks.iter().map(|(_, units)| units).sum()
}

/// Picks the members for one line.
struct Picker<'a> {
    decider: &'a Decider<'a>,
    buyer: &'a Buyer<'a>,
    /// What the order takes of each SKU and pool so far.
    taken: Map<Sku, i64>,
    applies_limits: bool,
}

impl Decider<'_> {
    /// Adds the members that fill `items` to `lines`, and returns the items that they cannot fill.
    pub(super) fn choose(
        &self,
        items: &[(&Stock, &Item)],
        lines: &mut Vec<Line>,
        buyer: &Buyer,
    ) -> Decided<Vec<Unfilled>> {
        let mut unfilled = Vec::new();
        for (choice, item) in items {
            let wanted = item.quantity.get();
            let members = self.members_with_stock(choice, item, buyer);
            let pick = |applies_limits| {
                let taken = Taken::of(lines, |line| line.quantity).units.into_iter();
                let taken = taken.map(|units| (units.sku, units.quantity)).collect();
                Picker {
                    decider: self,
                    buyer,
                    taken,
                    applies_limits,
                }
                .pick(&members, item)
            };
            let mut picks = pick(true)?;
            if units_of(&picks) < wanted {
                // If only a limit prevented it, `check_fits` then reports that limit.
                picks = pick(false)?;
            }
            if units_of(&picks) < wanted {
                let mut all = choice.members(&self.rows.stocks);
                unfilled.push(Unfilled {
                    wanted: Units {
                        sku: choice.sku.clone(),
                        quantity: wanted,
                    },
                    available: units_of(&picks),
                    has_member_on_sale: all.any(|member| self.is_on_sale(member)),
                });
                continue;
            }
            for (member, units) in picks {
                Line {
                    chosen_for: Some(choice.sku.clone()),
                    ..line_of(member, units)
                }
                .add_to(lines);
            }
            check_item_count(lines)?;
        }
        Ok(unfilled)
    }

    /// The preferred ones first.
    fn members_with_stock<'a>(
        &'a self,
        choice: &'a Stock,
        item: &Item,
        buyer: &Buyer,
    ) -> Vec<&'a Stock> {
        let mut members = Vec::with_capacity(choice.rules.choose_from.len());
        members.extend(
            choice
                .members(&self.rows.stocks)
                .filter(|it| buyer.available(it) > 0),
        );
        if !item.prefer.is_empty() {
            let rank = |member: &&Stock| item.prefer.iter().position(|sku| *sku == member.sku);
            members.sort_by_cached_key(|member| rank(member).unwrap_or(usize::MAX));
        }
        members
    }

    fn is_on_sale(&self, member: &Stock) -> bool {
        let is_open = |stock: &Stock| stock.rules.sale_state(self.rows.now) == SaleState::Open;
        is_open(member)
            && member
                .pools()
                .all(|pool| self.rows.stocks.get(pool).is_some_and(is_open))
    }
}

impl Picker<'_> {
    /// If the line cannot be filled, the most that it could get.
    fn pick<'m>(mut self, members: &[&'m Stock], item: &Item) -> Decided<Picks<'m>> {
        let mut wanted = item.quantity.get();
        let mut alone = Picks::new();
        for member in members {
            if self.buyer.available(member) > units_of(&alone) {
                let units = self.room(member)?.min(wanted);
                if units > units_of(&alone) {
                    alone = vec![(member, units)];
                }
                if units == wanted {
                    return Ok(alone);
                }
            }
        }
        let mut together = Picks::new();
        for member in members.iter().filter(|_| item.may_split()) {
            let units = self.room(member)?.min(wanted);
            if units > 0 {
                together.push((member, units));
                for (sku, each) in line_of(member, units).takes() {
                    *self.taken.entry(sku.clone()).or_default() += units * each;
                }
                wanted -= units;
            }
            if wanted == 0 {
                break;
            }
        }
        Ok(std::cmp::max_by_key(alone, together, units_of))
    }

    /// How many more units of `member` the order can take.
    fn room(&self, member: &Stock) -> Decided<i64> {
        if !self.decider.is_on_sale(member) {
            return Ok(0);
        }
        let mut room = self.room_in(member)?;
        for draw in &member.rules.draws_from {
            room = room.min(self.room_in(self.decider.loaded(&draw.sku)?)? / draw.quantity.get());
        }
        Ok(room)
    }

    fn room_in(&self, stock: &Stock) -> Decided<i64> {
        let mut room = self.buyer.available(stock);
        if self.applies_limits {
            let limits = self
                .decider
                .limits(stock, self.buyer)?
                .into_iter()
                .flatten();
            room = limits.fold(room, |room, limit| room.min(limit.room));
        }
        Ok(room - self.taken.get(&stock.sku).unwrap_or(&0))
    }
}

pub fn check_prefer(stock: &Stock, item: &Item) -> Result<(), Problem> {
    let (sku, members) = (&stock.sku, &stock.rules.choose_from);
    let why = match item.prefer.iter().find(|it| !members.contains(it)) {
        None => return Ok(()),
        Some(_) if members.is_empty() => format!("{sku} is not a choice"),
        Some(other) => format!("{other} is not a member of {sku}"),
    };
    Err(Code::InvalidRequest.in_field("prefer", why).about(sku))
}

pub fn check_item_count(lines: &[Line]) -> Result<(), Problem> {
    if lines.len() > ITEMS_MAX {
        let why = format!("an order can take at most {ITEMS_MAX} different SKUs");
        return Err(Code::InvalidRequest.in_field("items", why));
    }
    Ok(())
}
