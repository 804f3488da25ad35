//! What the service told each buyer.

use super::workload::Workload;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// With a 128-bit hash of the order's id.
    Placed([u8; 16]),
    Refused,
}

impl Outcome {
    pub fn placed(order_id: &str) -> Self {
        let mut hash = [0; 16];
        hash.copy_from_slice(&blake3::hash(order_id.as_bytes()).as_bytes()[..16]);
        Self::Placed(hash)
    }
}

pub struct Ledger {
    /// Each buyer's first final answer.
    outcomes: Vec<Option<Outcome>>,
    /// Answers to a key that had been answered before.
    pub repeats: u64,
    /// Those of them that differed from the first.
    pub different_answers: u64,
    /// Why the run was cut short.
    pub failure: Option<String>,
}

/// The units of one SKU that buyers were told they had.
#[derive(Clone, Copy, Default)]
pub struct Units {
    /// In any order, including holds that were given back.
    pub taken: u64,
    /// In orders that were confirmed.
    pub sold: u64,
}

impl Ledger {
    pub fn new(buyers: u64) -> Self {
        Self {
            outcomes: vec![None; buyers as usize],
            repeats: 0,
            different_answers: 0,
            failure: None,
        }
    }

    pub fn record(&mut self, buyer: u64, outcome: Outcome) {
        match &mut self.outcomes[buyer as usize] {
            Some(first) => {
                self.repeats += 1;
                self.different_answers += u64::from(*first != outcome);
            }
            unanswered => *unanswered = Some(outcome),
        }
    }

    /// The buyers who got an order, each with the hash of its id.
    pub fn placed(&self) -> impl Iterator<Item = (u64, [u8; 16])> {
        (0..)
            .zip(&self.outcomes)
            .filter_map(|(buyer, outcome)| match outcome {
                Some(Outcome::Placed(id)) => Some((buyer, *id)),
                _ => None,
            })
    }

    pub fn refused(&self) -> impl Iterator<Item = u64> {
        let buyers = (0..).zip(&self.outcomes);
        buyers.filter_map(|(buyer, outcome)| (*outcome == Some(Outcome::Refused)).then_some(buyer))
    }

    pub fn unanswered(&self) -> usize {
        self.outcomes
            .iter()
            .filter(|outcome| outcome.is_none())
            .count()
    }

    /// Indexed by SKU number.
    pub fn units(&self, workload: &Workload) -> Vec<Units> {
        let mut units = vec![Units::default(); workload.skus as usize];
        for (buyer, _) in self.placed() {
            let cart = workload.cart(buyer);
            for line in &cart.lines {
                let units = &mut units[line.sku as usize];
                units.taken += u64::from(line.quantity);
                if cart.intent.ends_in_a_sale() {
                    units.sold += u64::from(line.quantity);
                }
            }
        }
        units
    }
}
