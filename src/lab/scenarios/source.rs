//! Finds, in the scenarios' own source, the lines that a variant ran.

use crate::lab::stage::{Stage, Variant};

const FILES: [(&str, &str); 4] = [
    ("groups.rs", include_str!("groups.rs")),
    ("locks.rs", include_str!("locks.rs")),
    ("messages.rs", include_str!("messages.rs")),
    ("versions.rs", include_str!("versions.rs")),
];

/// The branch of `if w.is_cured() { .. } else { .. }` that ran. It relies on rustfmt's layout.
pub fn branch(stage: &Stage) -> Option<Vec<&'static str>> {
    let at = stage.choice.get()?;
    let (_, text) = FILES.iter().find(|(name, _)| at.file().ends_with(name))?;
    let mut lines = text.lines().skip(at.line() as usize - 1);
    let condition = lines.next()?;
    let indent = " ".repeat(condition.len() - condition.trim_start().len() + 4);
    // Each block ends at the first line that is indented less.
    let mut block = || Vec::from_iter(lines.by_ref().map_while(|it| it.strip_prefix(&indent)));
    let (cured, broken) = (block(), block());
    let lines = match stage.variant {
        Variant::Cured => cured,
        Variant::Broken => broken,
    };
    (!lines.is_empty()).then_some(lines)
}
