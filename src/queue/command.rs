//! The JSON of a queued command, and of its result.

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use crate::domain::{self, Answer, Code, Command, KeyedCommand, Label, Problem, to_json};

const BYTES_MAX: usize = 256 << 10;
/// Where a broker's message is cut: just long enough to be seen as too long.
pub const READ_BYTES_MAX: usize = BYTES_MAX + 1;

/// The idempotency key and the command. A queue may do what a checkout key may.
pub fn parse(body: &[u8]) -> Result<(String, Command), Problem> {
    if body.len() > BYTES_MAX {
        let detail = format!("a command may have at most {BYTES_MAX} bytes");
        return Err(Code::TooLarge.because(detail));
    }
    domain::parse::<KeyedCommand>(body)?.split(false)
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
