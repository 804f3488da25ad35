//! Idempotency keys, and the receipts that let a repeated request get the same answer.

use uuid::{Builder, Uuid};

use super::order::chosen_lines;
use super::{
    Answer, Code, Command, Line, NewOrder, Order, OrderDetails, Outcome, Problem, Shortage,
    Success, Time, to_json,
};

const KEY_CHARS_MAX: usize = 255;

/// An idempotency key, hashed with its client, and the request it was sent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdempotencyKey {
    /// Also the id of the order that the request places, so one index serves both.
    pub id: Uuid,
    pub fingerprint: i64,
}

impl IdempotencyKey {
    /// `secret` belongs to the database; it keeps order ids from being guessed from keys.
    pub fn derive(
        secret: &[u8; 32],
        client: &str,
        key: &str,
        request: &impl serde::Serialize,
    ) -> Result<Self, Problem> {
        if !(1..=KEY_CHARS_MAX).contains(&key.chars().count()) {
            let detail =
                format!("the idempotency key must be 1 to {KEY_CHARS_MAX} characters long");
            return Err(Code::MalformedRequest.because(detail));
        }
        let mut id = [0; 16];
        blake3::Hasher::new_keyed(secret)
            .update(client.as_bytes())
            .update(&[0xff])
            .update(key.as_bytes())
            .finalize_xof()
            .fill(&mut id);
        let [a, b, c, d, e, f, g, h, ..] = *blake3::hash(to_json(request).as_bytes()).as_bytes();
        Ok(Self {
            id: Builder::from_custom_bytes(id).into_uuid(),
            fingerprint: i64::from_le_bytes([a, b, c, d, e, f, g, h]),
        })
    }
}

/// The stored result of the first request with an idempotency key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub fingerprint: i64,
    pub recorded: Recorded,
    /// Only a refusal that had no effect may be forgotten, as a repeat then does no harm.
    pub expires: bool,
}

/// An order and a shortage are the most common answers, so only the facts to rebuild them are stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recorded {
    Order(Placed),
    Shortage(Shortage),
    Answer(Answer),
}

/// What is needed, besides the request, to rebuild an order's first answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed {
    at: Time,
    /// Empty unless it had members of a choice.
    lines: Vec<Line>,
    customer_erased: bool,
    is_from_0_1_0: bool,
}

impl Placed {
    /// From the order as it is now.
    pub fn new(at: Time, lines: &[Line], details: &OrderDetails, is_from_0_1_0: bool) -> Self {
        Self {
            at,
            lines: chosen_lines(if details.edits == 0 {
                lines
            } else {
                &details.first_lines
            }),
            customer_erased: details.customer_erased,
            is_from_0_1_0,
        }
    }

    fn answer(&self, id: Uuid, request: &NewOrder) -> Answer {
        let lines = match self.lines.is_empty() {
            true => Line::summed(&request.items),
            false => self.lines.clone(),
        };
        let mut order = Order::placed(id, request, lines, self.at);
        order.customer.take_if(|_| self.customer_erased);
        let view = match self.is_from_0_1_0 {
            true => order.view().without_later_fields(),
            false => order.view(),
        };
        Answer::new(201, to_json(&view))
    }
}

impl Recorded {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let short_form = match outcome {
            Outcome::Succeeded(Success::Placed(order)) => Some(Self::Order(Placed::new(
                order.created_at,
                &order.lines,
                &order.details,
                false,
            ))),
            Outcome::Refused(problem) => Shortage::of(problem).map(Self::Shortage),
            _ => None,
        };
        short_form.unwrap_or_else(|| Self::Answer(outcome.answer()))
    }
}

impl Receipt {
    /// The answer to a later request with the same idempotency key. An order needs its `command`.
    pub fn replay(&self, key: IdempotencyKey, command: Option<&Command>) -> Answer {
        self.outcome(key, command).answer()
    }

    pub(super) fn outcome(&self, key: IdempotencyKey, command: Option<&Command>) -> Outcome {
        let same = self.fingerprint == key.fingerprint;
        Outcome::Replayed(match (&self.recorded, command) {
            (Recorded::Answer(answer), _) if same => answer.clone(),
            (Recorded::Shortage(shortage), _) if same => shortage.problem().into(),
            (Recorded::Order(placed), Some(Command::Place(new))) if same => {
                placed.answer(key.id, new)
            }
            _ => {
                let detail = "this idempotency key was first used with another request";
                return Outcome::Refused(Code::IdempotencyKeyReused.because(detail));
            }
        })
    }
}
