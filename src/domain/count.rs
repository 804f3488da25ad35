//! A count of the units on a SKU's shelf.

use compact_str::CompactString;
use serde::{Deserialize, Serialize, Serializer};

use super::{Time, Total};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Count {
    pub units: Total,
    /// Needed once the SKU has shipped; until then, `None` means now.
    pub at: Option<CountedAt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "CompactString")]
pub enum CountedAt {
    Now,
    Time(Time),
}

/// The latest count of a SKU, whether or not it changed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastCount {
    pub at: Time,
    /// Goes up by one with each write, so that two counts of a SKU cannot miss each other.
    pub version: i64,
}

impl Count {
    /// `None` for a count of the shelf as it is now.
    pub fn time(self) -> Option<Time> {
        match self.at? {
            CountedAt::Now => None,
            CountedAt::Time(time) => Some(time),
        }
    }
}

impl CountedAt {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text == "now" {
            return Ok(Self::Now);
        }
        let time = Time::parse(text).map_err(|why| format!("{why}, or \"now\""))?;
        Ok(Self::Time(time))
    }
}

impl TryFrom<CompactString> for CountedAt {
    type Error = String;

    fn try_from(text: CompactString) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl Serialize for CountedAt {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Now => to.serialize_str("now"),
            Self::Time(time) => time.serialize(to),
        }
    }
}
