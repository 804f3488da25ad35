//! Keyset paging for lists.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::respond::ok;
use crate::domain::{Answer, Code, Problem};

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit(i64);

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<i64> for Limit {
    type Error = &'static str;

    fn try_from(limit: i64) -> Result<Self, Self::Error> {
        (1..=1000)
            .contains(&limit)
            .then_some(Self(limit))
            .ok_or("must be from 1 to 1000")
    }
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// Pass it as `after` to get the next page. Null at the end.
    #[schema(required)]
    pub next: Option<String>,
}

impl Limit {
    pub fn get(self) -> i64 {
        self.0
    }

    /// One row more than the page shows whether another page follows.
    pub fn to_fetch(self) -> i64 {
        self.0 + 1
    }

    pub fn page<'a, R, T: Serialize>(
        self,
        fetched: &'a [R],
        show: impl Fn(&'a R) -> T,
        cursor: impl Fn(&R) -> String,
    ) -> Answer {
        let (shown, more) = fetched.split_at(fetched.len().min(self.0 as usize));
        let next = shown.last().filter(|_| !more.is_empty()).map(cursor);
        ok(&Page {
            data: shown.iter().map(show).collect(),
            next,
        })
    }
}

pub fn bad_cursor() -> Problem {
    Code::InvalidRequest.because("query parameter after: must be the `next` of an earlier page")
}

/// A cursor that is a position, counted from 0.
pub fn position(after: Option<&str>) -> Result<i64, Problem> {
    let position = after.map_or(Some(0), |after| after.parse().ok());
    position
        .filter(|position| (0..i64::MAX).contains(position))
        .ok_or_else(bad_cursor)
}
