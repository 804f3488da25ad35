//! Answers, and the receipts that let a repeated request get the same one.

use uuid::{Builder, Uuid};

use super::{Code, Command, Problem, Time, to_json};

const MAX_KEY_CHARS: usize = 255;

/// An HTTP status and a JSON body, whichever way the request came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub status: u16,
    pub body: String,
    /// The error, unless this is a success or a replay.
    pub code: Option<Code>,
    pub replayed: bool,
}

impl Answer {
    pub fn new(status: u16, body: String) -> Self {
        Self {
            status,
            body,
            code: None,
            replayed: false,
        }
    }

    pub fn is_success(&self) -> bool {
        self.status < 300
    }

    /// Whether this answer uses up its idempotency key.
    pub fn is_final(&self) -> bool {
        self.is_success() || self.status == 409
    }
}

impl From<Problem> for Answer {
    fn from(problem: Problem) -> Self {
        Self {
            code: Some(problem.code),
            ..Self::new(problem.code.status(), to_json(&problem))
        }
    }
}

/// An idempotency key, hashed with its client, and the request it was sent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    /// Also the id of the order that the request places, so one index serves both.
    pub id: Uuid,
    pub fingerprint: i64,
}

impl Key {
    /// `secret` belongs to the database; it keeps order ids from being guessed from keys.
    pub fn derive(
        secret: &[u8; 32],
        client: &str,
        key: &str,
        request: &impl serde::Serialize,
    ) -> Result<Self, Problem> {
        if !(1..=MAX_KEY_CHARS).contains(&key.chars().count()) {
            let detail =
                format!("the idempotency key must be 1 to {MAX_KEY_CHARS} characters long");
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

/// What became of the first request under a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub fingerprint: i64,
    pub recorded: Recorded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recorded {
    OrderPlacedAt(Time),
    Answer { status: u16, body: String },
}

impl Receipt {
    /// The answer to a later request under the same key. `command` is that request, if it is one.
    pub fn replay(&self, key: Key, command: Option<&Command>) -> Answer {
        let same = self.fingerprint == key.fingerprint;
        let first = match (&self.recorded, command) {
            (Recorded::Answer { status, body }, _) if same => Answer::new(*status, body.clone()),
            (Recorded::OrderPlacedAt(at), Some(Command::Place(new))) if same => {
                Answer::new(201, to_json(&super::Order::placed(key.id, new, *at).view()))
            }
            _ => {
                let detail = "this idempotency key was first used with another request";
                return Code::IdempotencyKeyReused.because(detail).into();
            }
        };
        Answer {
            replayed: true,
            ..first
        }
    }
}
