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
    /// Whether the first run is correct too, and only needs more commits.
    pub is_only_slow: bool,
    /// Whether the broken run showed its mistake, and the cured one had no problem.
    pub as_expected: bool,
}

/// One sale of 100 tickets.
#[derive(Debug, Serialize)]
pub struct Run {
    /// Order rows in Postgres.
    pub sold: i64,
    /// The stock row's counter.
    pub left: i64,
    /// The commits that wrote orders during the race.
    pub commits: i64,
    /// How long the race took.
    pub elapsed_ms: u64,
    /// The lines of the scenario's source that only this variant ran.
    pub code: Vec<&'static str>,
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
        let labels = match self.is_only_slow {
            true => ["Slow", "Fast"],
            false => ["Broken", "Cured"],
        };
        let runs = [(self.mistake, &self.broken), (self.cure, &self.cured)];
        for (label, (what, run)) in labels.into_iter().zip(runs) {
            writeln!(f, "{label}: {what}\n")?;
            for line in &run.code {
                writeln!(f, "    {line}")?;
            }
            write!(f, "\n{run}")?;
            if self.is_only_slow {
                writeln!(f, "  {} commits in {} ms.", run.commits, run.elapsed_ms)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let width = self.timeline.iter().map(|event| event.what.len()).max();
        let width = width.unwrap_or(0).max(30);
        if !self.timeline.is_empty() {
            writeln!(f, "     ms | {:width$} | worker B", "worker A")?;
        }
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
