//! A physical shelf. It knows no ledger: only what is on it, and what nobody reported.

#[derive(Clone, Default)]
pub struct Shelf {
    pub units: i64,
    /// The sum of the changes that the service was not told of.
    drift: i64,
    /// The step of the latest count that was posted.
    last_posted: usize,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub sku: u8,
    pub units: i64,
    pub step: usize,
    drift: i64,
}

impl Shelf {
    pub fn with(units: i64) -> Self {
        Self {
            units,
            ..Self::default()
        }
    }

    pub fn drift(&mut self, units: i64) {
        self.units += units;
        self.drift += units;
    }

    pub fn count(&mut self, sku: u8, step: usize) -> Count {
        // More was shipped than the shelf had, so the missing units must have turned up.
        self.drift((-self.units).max(0));
        Count {
            sku,
            units: self.units,
            step,
            drift: self.drift,
        }
    }

    /// The best that can be known from `count`: the shelf now, but for the drift since.
    /// `None` if a later count was posted first.
    pub fn known_from(&mut self, count: Count) -> Option<i64> {
        self.last_posted = self.last_posted.max(count.step);
        (self.last_posted == count.step).then_some(self.units - (self.drift - count.drift))
    }
}
