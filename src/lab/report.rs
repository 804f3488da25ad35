//! What a scenario showed, and its timeline as text.

use std::fmt::{Display, Formatter, Result};

use serde::Serialize;

/// One scenario's two runs.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Its name on the command line.
    pub scenario: &'static str,
    /// What the broken variant does.
    pub mistake: &'static str,
    /// What the cured variant does.
    pub cure: &'static str,
    /// The run with the mistake.
    pub broken: Run,
    /// The run with the cure.
    pub cured: Run,
    /// Whether the broken run had a problem and the cured one had none.
    pub as_expected: bool,
}

/// One sale of 100 tickets.
#[derive(Debug, Serialize)]
pub struct Run {
    /// Order rows in Postgres.
    pub sold: i64,
    /// The stock row's counter.
    pub left: i64,
    /// What went wrong.
    pub problems: Vec<String>,
    /// What the workers did, in order.
    pub timeline: Vec<Event>,
}

/// One step of one worker.
#[derive(Debug, Serialize)]
pub struct Event {
    /// Milliseconds since the race began.
    pub at_ms: u64,
    /// `A` or `B`.
    pub worker: char,
    /// The step.
    pub what: String,
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "== {} ==\n", self.scenario)?;
        writeln!(f, "Broken: {}\n{}", self.mistake, self.broken)?;
        write!(f, "Cured: {}\n{}", self.cure, self.cured)
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let width = self.timeline.iter().map(|event| event.what.len()).max();
        let width = width.unwrap_or(0).max(30);
        writeln!(f, "     ms | {:width$} | worker B", "worker A")?;
        for event in &self.timeline {
            let (a, b) = match event.worker {
                'A' => (event.what.as_str(), ""),
                _ => ("", event.what.as_str()),
            };
            let line = format!("  {:5} | {a:width$} | {b}", event.at_ms);
            writeln!(f, "{}", line.trim_end())?;
        }
        let verdict = match self.problems.as_slice() {
            [] => "Correct".into(),
            problems => format!("WRONG: {}", problems.join("; ")),
        };
        writeln!(f, "  {} sold, {} left. {verdict}.", self.sold, self.left)
    }
}
