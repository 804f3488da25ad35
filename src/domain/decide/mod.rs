//! The decision function: runs a group's requests one by one against rows in memory.
//!
//! Each rule checks all it needs before it changes anything, so a refusal leaves nothing behind.

mod catalogue;
mod posting;
mod refund;
mod sale;
mod transition;

use super::{Answer, Books, Changes, Code, Command, Map, Problem, Receipt, Recorded, Request, Sku};

pub struct Decision {
    /// One per request, in order.
    pub answers: Vec<Answer>,
    pub changes: Changes,
}

/// Decides `requests` in order and leaves `books` as they are afterwards.
pub fn decide<'a>(books: &mut Books, requests: impl Iterator<Item = &'a Request>) -> Decision {
    let (count, _) = requests.size_hint();
    books.orders.reserve(count);
    books.receipts.reserve(count);
    let mut clerk = Clerk {
        books,
        changes: Changes::default(),
        links: None,
    };
    clerk.changes.orders.reserve(count);
    let answers = requests.map(|request| clerk.answer(request)).collect();
    Decision {
        answers,
        changes: clerk.changes,
    }
}

struct Clerk<'a> {
    books: &'a mut Books,
    changes: Changes,
    /// How many SKUs draw from each pool, once a catalogue edit has asked.
    links: Option<Map<Sku, i64>>,
}

impl Clerk<'_> {
    fn answer(&mut self, request: &Request) -> Answer {
        let Some(key) = request.key else {
            return self.run(request).unwrap_or_else(Answer::from);
        };
        if let Some(receipt) = self.books.receipts.get(&key.id) {
            return receipt.replay(key, Some(&request.command));
        }
        let answer = self.run(request).unwrap_or_else(Answer::from);
        if answer.is_final() {
            let recorded = match request.command {
                Command::Place(_) if answer.is_success() => Recorded::OrderPlacedAt(self.books.now),
                _ => Recorded::Answer {
                    status: answer.status,
                    body: answer.body.clone(),
                },
            };
            let receipt = Receipt {
                fingerprint: key.fingerprint,
                recorded,
            };
            self.books.receipts.insert(key.id, receipt);
            self.changes.receipts.push(key.id);
        }
        answer
    }

    fn run(&mut self, request: &Request) -> Result<Answer, Problem> {
        let (status, body) = match &request.command {
            Command::Place(new) => {
                let no_key = || Code::IdempotencyKeyRequired.because("an order needs a key");
                (201, self.place(request.key.ok_or_else(no_key)?.id, new)?)
            }
            Command::Order(id, transition) => (200, self.transition(*id, transition)?),
            Command::Create(new) => (201, self.create(new)?),
            Command::Patch {
                sku,
                patch,
                if_match,
            } => (200, self.patch(sku, patch, if_match.as_deref())?),
            Command::Adjust(sku, adjustment) => (200, self.adjust(sku, adjustment)?),
            Command::Import(sku, patch) => (self.import(sku, patch)?, String::new()),
        };
        Ok(Answer::new(status, body))
    }
}
