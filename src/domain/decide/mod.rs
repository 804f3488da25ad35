//! The decision function: runs a group's requests one by one against rows in memory.
//!
//! Each rule checks all it needs before it changes anything, so a refusal leaves nothing behind
//! unless the rule says so, as for a short count or a refused payment.

mod catalogue;
mod choose;
mod count;
mod edit;
mod import;
mod level;
mod links;
mod payment;
mod record;
mod refund;
mod sale;
mod ship;
mod taken;
mod transfer;
mod transition;

pub use import::{ImportRow, Imported};

use super::{
    BrokenInvariant, Changes, Code, Command, Origin, Outcome, Problem, Receipt, Recorded, Request,
    Success, WorkingSet,
};

pub struct Decision {
    /// One per request, in order.
    pub outcomes: Vec<Outcome>,
    pub changes: Changes,
}

/// Decides `requests` in order and leaves `rows` as they are afterwards. After an error, `rows`
/// are of no further use.
pub fn decide<'a>(
    rows: &mut WorkingSet,
    requests: impl Iterator<Item = &'a Request>,
) -> Result<Decision, BrokenInvariant> {
    let (count, _) = requests.size_hint();
    rows.orders.reserve(count);
    rows.receipts.reserve(count);
    let no_origin = Origin::default();
    let mut decider = Decider {
        rows,
        origin: &no_origin,
        changes: Changes::default(),
        links: None,
        counts_recorded: 0,
    };
    decider.changes.orders.reserve(count);
    let mut outcomes = Vec::with_capacity(count);
    for request in requests {
        decider.origin = &request.origin;
        outcomes.push(decider.replay_or_decide(request)?);
    }
    Ok(Decision {
        outcomes,
        changes: decider.changes,
    })
}

struct Decider<'a> {
    rows: &'a mut WorkingSet,
    /// The origin of the request that is being decided.
    origin: &'a Origin,
    changes: Changes,
    /// Built when a catalogue edit first needs it.
    links: Option<links::Links>,
    counts_recorded: usize,
}

/// Why a rule did not succeed.
enum Error {
    Refused(Problem),
    Broken(BrokenInvariant),
}

type Decided<T> = Result<T, Error>;

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

fn broken(what: String) -> Error {
    Error::Broken(BrokenInvariant(what))
}

impl Decider<'_> {
    fn replay_or_decide(&mut self, request: &Request) -> Result<Outcome, BrokenInvariant> {
        if let Some(key) = request.key
            && let Some(receipt) = self.rows.receipts.get(&key.id)
        {
            return Ok(receipt.outcome(key, Some(&request.command)));
        }
        let effects_before = self.effects();
        let outcome = match self.run(request) {
            Ok(success) => Outcome::Succeeded(success),
            Err(Error::Refused(problem)) => Outcome::Refused(problem),
            Err(Error::Broken(error)) => return Err(error),
        };
        if let Some(key) = request.key.filter(|_| outcome.is_final()) {
            let receipt = Receipt {
                fingerprint: key.fingerprint,
                recorded: Recorded::of(&outcome),
                expires: matches!(outcome, Outcome::Refused(_)) && self.effects() == effects_before,
            };
            self.rows.receipts.insert(key.id, receipt);
            self.changes.receipts.push(key.id);
        }
        Ok(outcome)
    }

    /// Every effect is an event or a count.
    fn effects(&self) -> (i32, usize) {
        (self.changes.event_count, self.counts_recorded)
    }

    fn run(&mut self, request: &Request) -> Decided<Success> {
        match &request.command {
            Command::Place(new) => {
                let no_key = || Code::IdempotencyKeyRequired.because("an order needs a key");
                self.place(request.key.ok_or_else(no_key)?.id, new)
            }
            Command::Order(id, transition) => self.transition(*id, transition),
            Command::Create(new) => self.create(new),
            Command::Patch {
                sku,
                patch,
                if_match,
            } => self.patch(sku, patch, if_match.as_deref()),
            Command::Adjust(sku, adjustment) => self.adjust(sku, adjustment),
            Command::Import(sku, row) => self.import(sku, row).map(Success::Imported),
            Command::CheckLevel(sku) => self.check_level(sku),
            Command::Transfer(transfer) => self.transfer(transfer),
        }
    }
}
