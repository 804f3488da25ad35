//! Finds the entries that make a shared query fail, so that they fail alone.

use super::Failure;

/// The sizes of the parts of a list that are still to be tried. Each is taken from its front.
pub struct Halves(Vec<usize>);

impl Halves {
    pub fn of(size: usize) -> Self {
        Self(vec![size])
    }

    pub fn next_size(&mut self) -> Option<usize> {
        self.0.pop()
    }

    /// Splits a part that failed if only some of it can be at fault, and tells whether it did.
    pub fn split(&mut self, size: usize, error: &sqlx::Error) -> bool {
        let splits = size > 1 && Failure::of(error) == Failure::Rejected;
        if splits {
            self.0.extend([size.div_ceil(2), size / 2]);
        }
        splits
    }
}
