//! The result of one request.

use super::{Answer, Imported, Order, Problem, StockSnapshot};

#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded(Success),
    Refused(Problem),
    /// The idempotency key had been answered before, with this.
    Replayed(Answer),
}

/// Has a copy of the order or SKU, so later requests of the group do not change the answer.
#[derive(Clone, Debug)]
pub enum Success {
    Placed(Box<Order>),
    Order(Box<Order>),
    Created(Box<StockSnapshot>),
    Stock(Box<StockSnapshot>),
    /// The source and the destination.
    Transferred(Box<StockSnapshot>, Box<StockSnapshot>),
    Imported(Imported),
    /// Background work, which has nothing to show.
    Done,
}

impl Outcome {
    /// Whether it is stored, so that a repeat with the same idempotency key gets it again.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Succeeded(_) | Self::Replayed(_) => true,
            Self::Refused(problem) => problem.code.is_conflict(),
        }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self, Self::Replayed(_))
    }
}
