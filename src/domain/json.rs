//! Reading and writing JSON, more strictly than serde does by itself.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Code, Problem};

/// JSON text of one of this crate's own types.
///
/// # Panics
/// If the type is one that JSON cannot hold, such as a map with tuples for keys. No input does that.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the type can be written as JSON")
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Parses a JSON object. Broken JSON is `malformed_request`; a wrong field is `invalid_request`.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    if let Ok(Object(value)) = serde_json::from_slice(json) {
        return Ok(value);
    }
    // Tracking the path is slow, so only a bad body is parsed again to name its fault.
    if let Err(error) = serde_json::from_slice::<de::IgnoredAny>(json) {
        return Err(Code::MalformedRequest.because(format!("the body is not JSON: {error}")));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map(|Object(value)| value)
        .map_err(|error| Code::InvalidRequest.because(error.to_string()))
}

/// A struct that must be written as an object: serde would also take its fields as an array.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

/// A list of `MIN` to `MAX` entries. Reading stops at the first one too many.
pub fn list<'de, const MIN: usize, const MAX: usize, T, D>(from: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de>,
    D: Deserializer<'de>,
{
    from.deserialize_seq(Entries::<MIN, MAX, T>(PhantomData))
}

/// As [`list`], of objects.
pub fn objects<'de, const MIN: usize, const MAX: usize, T, D>(from: D) -> Result<Vec<T>, D::Error>
where
    T: Deserialize<'de>,
    D: Deserializer<'de>,
{
    let objects = list::<MIN, MAX, Object<T>, D>(from)?;
    Ok(objects.into_iter().map(|Object(value)| value).collect())
}

struct Entries<const MIN: usize, const MAX: usize, T>(PhantomData<T>);

impl<'de, const MIN: usize, const MAX: usize, T: Deserialize<'de>> Visitor<'de>
    for Entries<MIN, MAX, T>
{
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Vec<T>, A::Error> {
        let mut entries = Vec::with_capacity(MIN);
        while entries.len() <= MAX
            && let Some(entry) = seq.next_element()?
        {
            entries.push(entry);
        }
        if !(MIN..=MAX).contains(&entries.len()) {
            return Err(de::Error::custom(format!(
                "must have {MIN} to {MAX} entries"
            )));
        }
        Ok(entries)
    }
}
