//! Events as they are stored: a line each, and one row for all of an append.

use std::borrow::Cow;
use std::fmt::Write;

use chrono::{DateTime, Utc};
use sqlx::{Postgres, QueryBuilder};

/// The events of one append.
#[derive(Clone, Debug, Default)]
pub struct NewEvents<'a> {
    lines: Cow<'a, str>,
    count: i32,
}

impl<'a> NewEvents<'a> {
    /// `count` events that you have written as [`EventLine`]s, each with a line break at its end.
    /// They are not checked.
    pub fn from_lines(lines: &'a str, count: i32) -> Self {
        let lines = lines.into();
        Self { lines, count }
    }

    /// Adds an event about `subject`. It fails if `event_type` or `subject` has a control
    /// character, or if `event_type` has a quote or a backslash.
    pub fn push(
        &mut self,
        event_type: &str,
        subject: &str,
        data: &serde_json::Value,
    ) -> sqlx::Result<()> {
        let has_control = |text: &str| text.contains(char::is_control);
        if has_control(event_type) || has_control(subject) || event_type.contains(['"', '\\']) {
            return Err(sqlx::Error::InvalidArgument(format!(
                "the event type {event_type:?} or its subject has a character that is not allowed"
            )));
        }
        // Writing to a String cannot fail.
        let _ = writeln!(self.lines.to_mut(), "{event_type}\t{subject}\t\t{data}");
        self.count += 1;
        Ok(())
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds `INSERT INTO outbox (...) SELECT ...` to `sql`. As a clause of your own statement, it
    /// saves the round trip of [`Outbox::append`](super::Outbox::append); a `WHERE` may follow.
    /// There must be at least one event.
    pub fn push_insert(&self, sql: &mut QueryBuilder<Postgres>, at: DateTime<Utc>) {
        sql.push("INSERT INTO outbox (at, event_count, events) SELECT ");
        sql.separated(", ")
            .push_bind(at)
            .push_bind(self.count)
            .push_bind(&*self.lines);
    }
}

/// A stored event: these fields between tabs, so that a relay needs no JSON parser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventLine<'a> {
    /// What happened, such as `invoice.paid`.
    pub event_type: &'a str,
    /// What it happened to.
    pub subject: &'a str,
    /// For the writer's own checks, such as the subject's version. It may be empty, and is not sent.
    pub number: &'a str,
    /// JSON.
    pub data: &'a str,
    /// The W3C trace context of the request that caused it. If absent, the line ends after `data`.
    pub traceparent: Option<&'a str>,
}

impl<'a> EventLine<'a> {
    /// `None` if `line` has too few fields.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.splitn(4, '\t');
        let (event_type, subject, number) = (fields.next()?, fields.next()?, fields.next()?);
        let rest = fields.next()?;
        // Most lines end with their data, and need no search.
        let traced = (!rest.ends_with('}'))
            .then(|| rest.rsplit_once('\t'))
            .flatten();
        Some(Self {
            event_type,
            subject,
            number,
            data: traced.map_or(rest, |(data, _)| data),
            traceparent: traced.map(|(_, traceparent)| traceparent),
        })
    }
}
