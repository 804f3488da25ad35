//! Stored commits as CloudEvents. Every way out renders them here, so all show the same bytes.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use crate::domain::{EventLine, EventType, to_json};
use crate::store::events::feed::{self as stored, Slice};

/// The events that follow a position, without a gap.
pub struct Batch {
    pub after: i64,
    pub head: i64,
    /// Events up to this position are gone.
    pub pruned: i64,
    pub commits: Vec<Arc<Commit>>,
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

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub position: i64,
    pub line: EventLine<'a>,
    pub commit_id: Uuid,
    index: i64,
    json_prefix: &'a str,
}

/// The types that a reader wants. None named means all.
#[derive(Clone, Default)]
pub struct Types(Arc<[EventType]>);

impl Types {
    pub fn new(types: &[EventType]) -> Self {
        Self(types.into())
    }

    fn contains(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|wanted| wanted.name() == name)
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
        let (at, id) = (stored.at, stored.batch);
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
    pub fn new(installation: Uuid, after: Option<i64>, slice: Slice) -> Self {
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

    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Send {
        self.commits
            .iter()
            .flat_map(|it| it.events_after(self.after))
    }

    pub fn events_of<'a>(&'a self, types: &Types) -> impl Iterator<Item = Event<'a>> + Send {
        let commits = self.commits.iter().filter(|commit| commit.has_any(types));
        let events = commits.flat_map(|commit| commit.events_after(self.after));
        events.filter(|event| types.contains(event.line.event_type))
    }
}

impl Event<'_> {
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
            json.push_str(&to_json(&subject));
        } else {
            json.extend(["\"", subject, "\""]);
        }
        if let Some(traceparent) = self.line.traceparent {
            json.extend([r#","traceparent":""#, traceparent, "\""]);
        }
        json.extend([r#","data":"#, data, "}"]);
    }

    pub fn to_json(self) -> String {
        let mut json = String::with_capacity(self.line.data.len() + 320);
        self.write(&mut json);
        json
    }
}
