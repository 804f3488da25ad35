//! What some units of an order's lines take, summed by SKU.

use crate::domain::{Line, Sku, Units};

/// Both lists are sorted by SKU. A negative quantity is given back.
#[derive(Default)]
pub struct Taken {
    /// Of each SKU and pool.
    pub units: Vec<Units>,
    /// Through each choice.
    pub choices: Vec<Units>,
}

impl Taken {
    pub fn of(lines: &[Line], quantity: impl Fn(&Line) -> i64) -> Self {
        Self::sum(lines.iter().map(|line| (line, quantity(line))))
    }

    pub fn sum<'a>(parts: impl Iterator<Item = (&'a Line, i64)>) -> Self {
        let mut taken = Self::default();
        let units = |sku: &Sku, quantity| Units {
            sku: sku.clone(),
            quantity,
        };
        for (line, quantity) in parts {
            taken
                .units
                .extend(line.takes().map(|(sku, each)| units(sku, quantity * each)));
            taken
                .choices
                .extend(line.chosen_for.iter().map(|choice| units(choice, quantity)));
        }
        sum_by_sku(&mut taken.units);
        sum_by_sku(&mut taken.choices);
        taken
    }

    /// Each SKU whose rules apply.
    pub fn all(&self) -> impl Iterator<Item = &Units> {
        self.choices.iter().chain(&self.units)
    }
}

pub fn sum_by_sku(units: &mut Vec<Units>) {
    units.sort_unstable_by(|a, b| a.sku.cmp(&b.sku));
    units.dedup_by(|next, kept| {
        let same = next.sku == kept.sku;
        if same {
            kept.quantity += next.quantity;
        }
        same
    });
    units.retain(|units| units.quantity != 0);
}

/// Takes up to `wanted` from the entries of `left` at `positions`, in turn. Returns what is missing.
pub fn take_from(left: &mut [i64], positions: &[usize], mut wanted: i64) -> i64 {
    for position in positions {
        let units = wanted.min(left[*position]);
        left[*position] -= units;
        wanted -= units;
    }
    wanted
}
