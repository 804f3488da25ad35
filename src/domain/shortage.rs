//! The compact form in which an `insufficient_stock` refusal is stored.

use serde::{Deserialize, Serialize};

use super::{Code, Problem, ShortItem, Sku};

/// The facts of an `insufficient_stock`: each short SKU, and its requested, available and held units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shortage(pub Vec<(Sku, i64, i64, i64)>);

impl Shortage {
    /// Stored refusals are replayed through this, so what it gives must never change.
    pub fn problem(&self) -> Problem {
        let mut problem = Code::InsufficientStock.because("");
        if let Some((sku, requested, available, held)) = self.0.first() {
            problem = problem.about(sku);
            problem.detail =
                format!("{sku} has {available} available and the order needs {requested}");
            problem.facts.requested = Some(*requested);
            problem.facts.available = Some(*available);
            problem.facts.held = Some(*held);
        }
        let items = self.0.iter().cloned();
        problem.facts.items = items
            .map(|(sku, requested, available, held)| ShortItem {
                sku,
                requested,
                available,
                held,
            })
            .collect();
        problem
    }

    /// The shortage that gives exactly `problem`, if there is one.
    pub fn of(problem: &Problem) -> Option<Self> {
        let items = problem.facts.items.iter();
        let shortage = Self(
            items
                .map(|it| (it.sku.clone(), it.requested, it.available, it.held))
                .collect(),
        );
        (!shortage.0.is_empty() && shortage.problem() == *problem).then_some(shortage)
    }
}
