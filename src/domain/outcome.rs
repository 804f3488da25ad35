//! What came of one request.

use super::{Answer, Imported, Order, Problem, StockSnapshot};

#[derive(Clone, Debug)]
pub enum Outcome {
    Succeeded(Success),
    Refused(Problem),
    /// The idempotency key had been answered before, with this.
    Replayed(Answer),
}

/// An order or a SKU is as the request left it, whatever later requests of the group do to it.
#[derive(Clone, Debug)]
pub enum Success {
    Placed(Box<Order>),
    Order(Box<Order>),
    Created(Box<StockSnapshot>),
    Stock(Box<StockSnapshot>),
    /// The SKU that gave, and the one that got.
    Transferred(Box<StockSnapshot>, Box<StockSnapshot>),
    Imported(Imported),
    /// Background work, which has nothing to show.
    Done,
}

impl Outcome {
    /// Whether it uses up its idempotency key.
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
