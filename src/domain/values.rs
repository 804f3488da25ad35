//! Values that are checked as they are parsed, so that Postgres never has to refuse one.

use std::fmt;

use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta, Utc};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};

macro_rules! text {
    ($name:ident, $doc:literal, $min:literal..=$max:literal, $check:expr) => {
        #[doc = $doc]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "CompactString")]
        pub struct $name(CompactString);

        impl $name {
            pub fn new(text: &str) -> Result<Self, String> {
                CompactString::from(text).try_into()
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<CompactString> for $name {
            type Error = String;

            fn try_from(text: CompactString) -> Result<Self, String> {
                if !($min..=$max).contains(&text.chars().count()) {
                    return Err(format!("must be {} to {} characters long", $min, $max));
                }
                $check(&text)?;
                Ok(Self(text))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                described(Type::String, $doc)
                    .min_length(Some($min))
                    .max_length(Some($max))
                    .into()
            }
        }
    };
}

macro_rules! number {
    ($name:ident, $doc:literal, $min:literal..=$max:literal) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "i64")]
        pub struct $name(i64);

        impl $name {
            pub const MAX: i64 = $max;

            pub fn get(self) -> i64 {
                self.0
            }
        }

        impl TryFrom<i64> for $name {
            type Error = String;

            fn try_from(number: i64) -> Result<Self, String> {
                let (min, max): (i64, i64) = ($min, $max);
                if (min..=max).contains(&number) {
                    Ok(Self(number))
                } else {
                    Err(format!("must be from {min} to {max}"))
                }
            }
        }

        impl ToSchema for $name {}

        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                described(Type::Integer, $doc)
                    .format(Some(SchemaFormat::KnownFormat(KnownFormat::Int64)))
                    .minimum(Some::<i64>($min))
                    .maximum(Some(Self::MAX))
                    .into()
            }
        }
    };
}

text!(
    Sku,
    "Case-sensitive, without control characters or outer spaces.",
    1..=128,
    sku_text
);
text!(
    Label,
    "An identifier from your own system.",
    1..=255,
    storable_text
);
text!(Note, "Free text for people.", 0..=1000, storable_text);

// 100 lines of the largest quantity times the largest multiple still fit an i64.
number!(Quantity, "A number of units.", 1..=1_000_000_000);
number!(
    Multiple,
    "Units of the pool that each unit takes.",
    1..=1_000_000
);
number!(Total, "A stock level.", 0..=1_000_000_000_000_000);
number!(
    Delta,
    "Units to add, or to remove if negative.",
    -1_000_000_000_000_000..=1_000_000_000_000_000
);
number!(
    HoldSeconds,
    "How long to hold the stock: 1 second to 14 days.",
    1..=1_209_600
);

impl Note {
    /// Without its outer spaces, if anything is left.
    pub fn trimmed(&self) -> Option<Self> {
        Some(Self(self.0.trim().into())).filter(|note| !note.0.is_empty())
    }
}

impl Multiple {
    pub const ONE: Self = Self(1);
}

fn described(kind: Type, description: &str) -> ObjectBuilder {
    ObjectBuilder::new()
        .schema_type(kind)
        .description(Some(description))
}

fn sku_text(text: &str) -> Result<(), &'static str> {
    if text.chars().any(char::is_control) {
        Err("must not contain control characters")
    } else if text.trim() != text {
        Err("must not start or end with a space")
    } else {
        Ok(())
    }
}

fn storable_text(text: &str) -> Result<(), &'static str> {
    if text.contains('\0') {
        return Err("must not contain a NUL character");
    }
    Ok(())
}

/// An instant, to the microsecond, as Postgres stores it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
)]
#[serde(try_from = "CompactString")]
#[schema(value_type = String, format = DateTime, description = "An RFC 3339 time.")]
pub struct Time(DateTime<Utc>);

impl Time {
    pub fn parse(text: &str) -> Result<Self, String> {
        let time: Self = DateTime::parse_from_rfc3339(text)
            .map_err(|_| "must be an RFC 3339 time, such as 2030-05-01T19:00:00Z")?
            .to_utc()
            .into();
        // Checked last: a leap second may carry over into the next year.
        if !(1..=9999).contains(&time.0.year()) {
            return Err("must be in the years 1 to 9999".into());
        }
        Ok(time)
    }

    pub fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0 + TimeDelta::seconds(seconds))
    }

    pub fn get(self) -> DateTime<Utc> {
        self.0
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(DateTime::from_timestamp_micros(time.timestamp_micros()).unwrap_or(time))
    }
}

impl TryFrom<CompactString> for Time {
    type Error = String;

    fn try_from(text: CompactString) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}
