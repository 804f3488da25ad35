//! Stored commits as CloudEvents. Every way out renders them here, so all show the same bytes.

use std::fmt::Write;
use std::sync::Arc;

use uuid::Uuid;

use crate::domain::{EventLine, EventType, to_json};
use crate::store::events::feed::{Commit, Slice};

/// The events that follow a position, without a gap.
pub struct Batch {
    pub after: i64,
    pub head: i64,
    /// Events up to this position are gone.
    pub pruned: i64,
    commits: Vec<Commit>,
    /// For each commit, the text that all its events start with.
    openings: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub position: i64,
    pub line: EventLine<'a>,
    /// Names its commit.
    pub stem: Uuid,
    index: i64,
    opening: &'a str,
}

/// The types that a reader wants. None named means all.
#[derive(Clone, Default)]
pub struct Types(Arc<[EventType]>);

impl Types {
    pub fn new(types: &[EventType]) -> Self {
        Self(types.into())
    }

    pub fn admit(&self, event: &Event) -> bool {
        let is_its = |wanted: &EventType| wanted.name() == event.line.event_type;
        self.0.is_empty() || self.0.iter().any(is_its)
    }
}

impl Batch {
    pub fn new(installation: Uuid, after: Option<i64>, slice: Slice) -> Self {
        let opening = |Commit { at, batch, .. }: &Commit| {
            format!(
                r#"{{"specversion":"1.0","source":"urn:uuid:{installation}","time":"{at}","id":"{batch}-"#
            )
        };
        Self {
            after: after.unwrap_or(slice.pruned),
            head: slice.head,
            pruned: slice.pruned,
            openings: slice.commits.iter().map(opening).collect(),
            commits: slice.commits,
        }
    }

    /// The position of the last event.
    pub fn end(&self) -> i64 {
        self.commits.last().map_or(self.after, |last| last.position)
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Send {
        let commits = self.commits.iter().zip(&self.openings);
        let events = commits.flat_map(|(commit, opening)| {
            let first = commit.position - i64::from(commit.event_count) + 1;
            (0..)
                .zip(commit.events.lines())
                .filter_map(move |(index, line)| {
                    Some(Event {
                        position: first + index,
                        line: EventLine::parse(line)?,
                        stem: commit.batch,
                        index,
                        opening,
                    })
                })
        });
        events.skip_while(|event| event.position <= self.after)
    }
}

impl Event<'_> {
    pub fn id(&self) -> String {
        format!("{}-{}", self.stem, self.index)
    }

    /// Appends the event's JSON, which has no line break.
    pub fn write(&self, json: &mut String) {
        const ZEROS: &str = "00000000000000000000";
        let EventLine {
            event_type,
            subject,
            data,
            ..
        } = self.line;
        // The formatter would pad one character at a time.
        let digits = self.position.checked_ilog10().unwrap_or(0) as usize + 1;
        let (index, zeros, position) = (self.index, &ZEROS[digits..], self.position);
        json.push_str(self.opening);
        let _ = write!(json, r#"{index}","sequence":"{zeros}{position}"#);
        json.extend([r#"","type":""#, event_type, r#"","subject":"#]);
        if subject.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
            json.push_str(&to_json(&subject));
        } else {
            json.extend(["\"", subject, "\""]);
        }
        json.extend([r#","data":"#, data, "}"]);
    }

    pub fn to_json(self) -> String {
        let mut json = String::with_capacity(self.line.data.len() + 320);
        self.write(&mut json);
        json
    }
}
