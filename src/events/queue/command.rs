//! The JSON of a queued command, and of its result.

use serde::Deserialize;
use uuid::Uuid;

use crate::domain::{
    self, Answer, Code, Command, Confirmation, Label, NewOrder, Problem, Transition, to_json,
};

const MOST_BYTES: usize = 256 << 10;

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
    if body.len() > MOST_BYTES {
        let detail = format!("a command may have at most {MOST_BYTES} bytes");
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

/// The key of a malformed command, if it can be read, so that its sender hears of the fault.
pub fn salvage_key(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Keyed {
        idempotency_key: Label,
    }
    let keyed: Keyed = serde_json::from_slice(body).ok()?;
    Some(keyed.idempotency_key.to_string())
}

pub fn result(key: Option<&str>, answer: &Answer) -> String {
    let (key, status, replayed, body) =
        (to_json(&key), answer.status, answer.replayed, &answer.body);
    format!(r#"{{"idempotency_key":{key},"status":{status},"replayed":{replayed},"body":{body}}}"#)
}
