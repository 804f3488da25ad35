//! Stored commits as CloudEvents. Every way out renders them here, so all show the same bytes.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use chrono::SecondsFormat;
use uuid::Uuid;

use super::append::EventLine;
use super::sql::{self as stored, Slice};

/// The events that follow a position, without a gap.
pub struct Batch {
    /// The position before its first event.
    pub after: i64,
    /// The position of the latest event that was known when it was read.
    pub head: i64,
    /// Events up to this position are gone.
    pub pruned: i64,
    pub(super) commits: Vec<Arc<Commit>>,
}

/// The events of one commit, split into lines once for all readers.
pub struct Commit {
    /// The position of its last event.
    pub end: i64,
    id: Uuid,
    event_count: i64,
    text: String,
    lines: Vec<Range<usize>>,
    /// The names of the types that occur in it.
    types: Vec<String>,
    /// The text that the JSON of all its events starts with.
    json_prefix: String,
}

/// One committed event.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// Its place among all events, from 1 and with no gap.
    pub position: i64,
    /// What was appended.
    pub line: EventLine<'a>,
    pub(super) commit_id: Uuid,
    index: i64,
    json_prefix: &'a str,
}

/// The types that a reader wants. None named means all.
#[derive(Clone, Debug, Default)]
pub struct Types(Arc<[Box<str>]>);

impl Types {
    /// The types with these names.
    pub fn new(names: &[impl AsRef<str>]) -> Self {
        Self(names.iter().map(|name| name.as_ref().into()).collect())
    }

    fn contains(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|wanted| **wanted == *name)
    }
}

impl Commit {
    fn new(installation: Uuid, stored: stored::Commit) -> Self {
        let (mut lines, mut types, mut start) = (Vec::new(), Vec::<String>::new(), 0);
        for line in stored.events.split_terminator('\n') {
            lines.push(start..start + line.len());
            start += line.len() + 1;
            let name = line.split_once('\t').map_or(line, |(name, _)| name);
            if !types.iter().any(|known| known == name) {
                types.push(name.into());
            }
        }
        let (at, id) = (
            stored.at.to_rfc3339_opts(SecondsFormat::AutoSi, true),
            stored.batch,
        );
        Self {
            end: stored.position,
            id,
            event_count: stored.event_count.into(),
            text: stored.events,
            lines,
            types,
            json_prefix: format!(
                r#"{{"specversion":"1.0","source":"urn:uuid:{installation}","time":"{at}","id":"{id}-"#
            ),
        }
    }

    /// The position before its first event.
    pub fn after(&self) -> i64 {
        self.end - self.event_count
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn has_any(&self, types: &Types) -> bool {
        self.types.iter().any(|name| types.contains(name))
    }

    fn events_after(&self, after: i64) -> impl Iterator<Item = Event<'_>> + Send {
        let skipped = (after - self.after()).max(0);
        let lines = (skipped..).zip(self.lines.iter().skip(skipped as usize));
        lines.filter_map(|(index, range)| {
            Some(Event {
                position: self.after() + 1 + index,
                line: EventLine::parse(&self.text[range.clone()])?,
                commit_id: self.id,
                index,
                json_prefix: &self.json_prefix,
            })
        })
    }
}

impl Batch {
    pub(super) fn new(installation: Uuid, after: Option<i64>, slice: Slice) -> Self {
        let parse = |stored| Arc::new(Commit::new(installation, stored));
        Self {
            after: after.unwrap_or(slice.pruned),
            head: slice.head,
            pruned: slice.pruned,
            commits: slice.commits.into_iter().map(parse).collect(),
        }
    }

    /// The position of the last event.
    pub fn end(&self) -> i64 {
        self.commits.last().map_or(self.after, |last| last.end)
    }

    /// Its events, in order.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Send {
        self.commits
            .iter()
            .flat_map(|it| it.events_after(self.after))
    }

    /// Its events of `types`, in order.
    pub fn events_of<'a>(&'a self, types: &Types) -> impl Iterator<Item = Event<'a>> + Send {
        let commits = self.commits.iter().filter(|commit| commit.has_any(types));
        let events = commits.flat_map(|commit| commit.events_after(self.after));
        events.filter(|event| types.contains(event.line.event_type))
    }
}

impl Event<'_> {
    /// The same in every delivery, so a consumer can drop repeats.
    pub fn id(&self) -> String {
        format!("{}-{}", self.commit_id, self.index)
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
        json.push_str(self.json_prefix);
        let _ = write!(json, r#"{index}","sequence":"{zeros}{position}"#);
        json.extend([r#"","type":""#, event_type, r#"","subject":"#]);
        if subject.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
            json.push_str(&serde_json::Value::from(subject).to_string());
        } else {
            json.extend(["\"", subject, "\""]);
        }
        if let Some(traceparent) = self.line.traceparent {
            json.extend([r#","traceparent":""#, traceparent, "\""]);
        }
        json.extend([r#","data":"#, data, "}"]);
    }

    /// The event as a CloudEvent in JSON.
    pub fn to_json(self) -> String {
        let mut json = String::with_capacity(self.line.data.len() + 320);
        self.write(&mut json);
        json
    }
}
