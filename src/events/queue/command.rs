//! The JSON of a queued command, and of its result.

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use uuid::Uuid;

use crate::domain::{
    self, Answer, Code, Command, Confirmation, Label, NewOrder, Problem, Transition, to_json,
};

const BYTES_MAX: usize = 256 << 10;
/// Where a broker's message is cut: just long enough to be seen as too long.
pub const READ_BYTES_MAX: usize = BYTES_MAX + 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    idempotency_key: String,
    place: Option<NewOrder>,
    confirm: Option<Confirm>,
    cancel: Option<Cancel>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirm {
    order_id: Uuid,
    payment_reference: Option<Label>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cancel {
    order_id: Uuid,
}

/// The idempotency key and the command.
pub fn parse(body: &[u8]) -> Result<(String, Command), Problem> {
    if body.len() > BYTES_MAX {
        let detail = format!("a command may have at most {BYTES_MAX} bytes");
        return Err(Code::TooLarge.because(detail));
    }
    let envelope: Envelope = domain::parse(body)?;
    let command = match (envelope.place, envelope.confirm, envelope.cancel) {
        (Some(order), None, None) => Command::Place(order),
        (None, Some(confirm), None) => {
            let payment_reference = confirm.payment_reference;
            let confirmation = Confirmation { payment_reference };
            Command::Order(confirm.order_id, Transition::Confirm(confirmation))
        }
        (None, None, Some(cancel)) => Command::Order(cancel.order_id, Transition::Cancel),
        _ => return Err(Code::InvalidRequest.because("give one of place, confirm and cancel")),
    };
    Ok((envelope.idempotency_key, command))
}

/// The key of a malformed or cut command, if it comes before the fault, for the command's result.
pub fn find_key(body: &[u8]) -> Option<String> {
    struct Finder<'a>(&'a mut Option<Label>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
            to.write_str("a command")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(name) = fields.next_key::<String>()? {
                if name == "idempotency_key" {
                    *self.0 = Some(fields.next_value()?);
                    break;
                }
                fields.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut key = None;
    let _ = serde_json::Deserializer::from_slice(body).deserialize_map(Finder(&mut key));
    key.map(|key| key.to_string())
}

pub fn result(key: Option<&str>, answer: &Answer) -> String {
    let (key, status, replayed, body) =
        (to_json(&key), answer.status, answer.replayed, &answer.body);
    format!(r#"{{"idempotency_key":{key},"status":{status},"replayed":{replayed},"body":{body}}}"#)
}
