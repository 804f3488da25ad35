//! How locks behave, and what one caller asks for.

use std::time::Duration;

use crate::txlock::ConfigError;

/// The bound on every duration, so that sums of them and the servers' settings cannot overflow.
const DURATION_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// How a [`Locks`](super::Locks) behaves.
#[derive(Clone, Debug)]
pub struct LockOptions {
    /// Separates applications that share a back end. Default `stocklock:`.
    pub prefix: String,
    /// How long a dead holder blocks the others. The watchdog renews a live holder's lease every
    /// third of this. Default 2 s.
    pub ttl: Duration,
    /// When the watchdog gives up on a holder, whose lease is then lost. Default 60 s.
    pub max_hold: Duration,
    /// How long one exchange with the back end may take, plus 50 µs per key. Default 500 ms.
    pub timeout: Duration,
    /// Whether work goes on without the lock while the back end is down or slow. Set it only if
    /// the database keeps the work safe by itself, as with a version check. Default `false`.
    pub fail_open: bool,
    /// With `fail_open`, a back end whose round trips all take longer than this for a second
    /// counts as down. Default 50 ms.
    pub slow: Duration,
}

impl Default for LockOptions {
    fn default() -> Self {
        Self {
            prefix: "stocklock:".into(),
            ttl: Duration::from_secs(2),
            max_hold: Duration::from_secs(60),
            timeout: Duration::from_millis(500),
            fail_open: false,
            slow: Duration::from_millis(50),
        }
    }
}

impl LockOptions {
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        let durations = [
            ("ttl", self.ttl),
            ("max_hold", self.max_hold),
            ("timeout", self.timeout),
            ("slow", self.slow),
        ];
        let allowed = Duration::from_millis(1)..=DURATION_MAX;
        match durations.iter().find(|(_, time)| !allowed.contains(time)) {
            Some((name, _)) => Err(ConfigError(format!(
                "the lock's {name} must be between 1 ms and 7 days"
            ))),
            None => Ok(()),
        }
    }

    pub(in crate::txlock) fn timeout_for(&self, keys: usize) -> Duration {
        self.timeout + allowance(keys)
    }
}

/// The extra time that a server may spend on many keys.
pub(super) fn allowance(keys: usize) -> Duration {
    Duration::from_micros(50 * keys as u64)
}

/// The keys to take, and how long to wait for them. By default it is all the keys or none.
#[derive(Clone, Debug)]
pub struct LockRequest {
    pub(super) keys: Vec<String>,
    pub(super) wait: Duration,
    pub(super) linger: Duration,
    pub(super) skips_busy: bool,
    pub(super) awaits_release: bool,
}

impl LockRequest {
    /// Tries once for `keys`. Their order and any repeats do not matter.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut keys: Vec<String> = keys.into_iter().map(Into::into).collect();
        keys.sort_unstable();
        keys.dedup();
        Self {
            keys,
            wait: Duration::ZERO,
            linger: Duration::ZERO,
            skips_busy: false,
            awaits_release: true,
        }
    }

    /// Queues for up to `wait` (7 days at most) instead of trying once.
    #[must_use]
    pub fn wait(self, wait: Duration) -> Self {
        let wait = wait.min(DURATION_MAX);
        Self { wait, ..self }
    }

    /// Takes the keys that are free now, and does not wait. [`Lease::busy_keys`](super::Lease::busy_keys)
    /// names the others. It fails as busy only if it gets no key.
    #[must_use]
    pub fn skip_busy(self) -> Self {
        let skips_busy = true;
        Self { skips_busy, ..self }
    }

    /// Returns the work's result without waiting for the back end to confirm the release.
    #[must_use]
    pub fn release_in_background(self) -> Self {
        let awaits_release = false;
        Self {
            awaits_release,
            ..self
        }
    }

    /// Keeps the lock until `linger` after it was granted, unless it was contended. Meanwhile,
    /// callers of the same [`Locks`](super::Locks) take it over one at a time, with no round trip
    /// and under the same fencing token. On Redis the time starts again while they do so and no
    /// other process is queued. Other processes wait up to `linger` longer.
    #[must_use]
    pub fn linger(self, linger: Duration) -> Self {
        let linger = linger.min(DURATION_MAX);
        Self { linger, ..self }
    }
}
