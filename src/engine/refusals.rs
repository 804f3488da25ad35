//! Keeps the answers of a batch in order when some of its entries are refused before they run.

use crate::domain::{Answer, Problem};

/// One per entry: its problem, or `None` if it was accepted.
pub struct Refusals(Vec<Option<Problem>>);

impl Refusals {
    /// Separates the accepted entries from the refused ones.
    pub fn split<T>(entries: impl IntoIterator<Item = Result<T, Problem>>) -> (Vec<T>, Self) {
        let entries = entries.into_iter();
        let mut accepted = Vec::with_capacity(entries.size_hint().0);
        let problems = entries.map(|entry| entry.map(|it| accepted.push(it)).err());
        let refusals = Self(problems.collect());
        (accepted, refusals)
    }

    /// The answer to every entry, given the `answers` to the accepted ones.
    pub fn merge(self, answers: impl IntoIterator<Item = Answer>) -> impl Iterator<Item = Answer> {
        let (problems, mut answers) = (self.0.into_iter(), answers.into_iter());
        problems.filter_map(move |problem| problem.map(Answer::from).or_else(|| answers.next()))
    }
}
