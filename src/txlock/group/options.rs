//! The limits of group commit.

use std::time::Duration;

/// How a [`GroupCommitLayer`](super::GroupCommitLayer) forms groups.
#[derive(Clone, Debug)]
pub struct GroupOptions {
    /// Groups that run at once, each on its own connection. Default 8.
    pub groups_max: usize,
    /// The weight at which a group is full. A heavier request still runs. Default 4,000.
    pub group_weight_max: usize,
    /// While a group runs, another starts when requests of this weight can go. Default 64.
    pub parallel_weight: usize,
    /// Another also starts when a request that can go has waited this long. Default 4 ms.
    pub parallel_delay: Duration,
    /// Requests that may be unanswered. More are refused at once. Default 32,768.
    pub queue_max: usize,
    /// The same for the requests on one key, so that it cannot fill the queue. Default 10,000.
    pub queue_per_key_max: usize,
    /// How long a request may wait for its group. Default 8 s.
    pub wait_max: Duration,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            groups_max: 8,
            group_weight_max: 4_000,
            parallel_weight: 64,
            parallel_delay: Duration::from_millis(4),
            queue_max: 32_768,
            queue_per_key_max: 10_000,
            wait_max: Duration::from_secs(8),
        }
    }
}
