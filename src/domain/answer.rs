//! The one place where an outcome becomes a status and a JSON body.

use super::{Code, Outcome, Problem, StockSnapshot, Success, TransferView, to_json};

/// An HTTP status and a JSON body, whichever way the request came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub body: String,
    /// The error, unless this is a success or a replay.
    pub code: Option<Code>,
    pub replayed: bool,
    /// Without its quotes. Only a SKU has one.
    pub etag: Option<String>,
}

impl Answer {
    pub fn new(status: u16, body: String) -> Self {
        Self {
            status,
            body,
            code: None,
            replayed: false,
            etag: None,
        }
    }

    pub fn of_stock(status: u16, stock: &StockSnapshot) -> Self {
        Self {
            etag: Some(stock.etag().to_string()),
            ..Self::new(status, to_json(&stock.view()))
        }
    }

    fn of_problem(problem: &Problem) -> Self {
        Self {
            code: Some(problem.code),
            ..Self::new(problem.code.status(), to_json(problem))
        }
    }

    pub fn is_success(&self) -> bool {
        self.status < 300
    }
}

impl From<Problem> for Answer {
    fn from(problem: Problem) -> Self {
        Self::of_problem(&problem)
    }
}

impl Outcome {
    pub fn answer(&self) -> Answer {
        match self {
            Self::Succeeded(success) => match success {
                Success::Placed(order) => Answer::new(201, to_json(&order.view())),
                Success::Order(order) => Answer::new(200, to_json(&order.view())),
                Success::Created(stock) => Answer::of_stock(201, stock),
                Success::Stock(stock) => Answer::of_stock(200, stock),
                Success::Transferred(from, to) => {
                    let (from, to) = (from.view(), to.view());
                    Answer::new(200, to_json(&TransferView { from, to }))
                }
                Success::Imported(_) | Success::Done => Answer::new(204, String::new()),
            },
            Self::Refused(problem) => Answer::of_problem(problem),
            Self::Replayed(first) => Answer {
                code: None,
                replayed: true,
                ..first.clone()
            },
        }
    }
}
