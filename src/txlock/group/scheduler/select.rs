//! One pass over the queue, which picks the requests that can share a group.

use std::hash::Hash;
use std::time::Duration;

use super::keys::Use;
use super::{GroupId, MISSES_TO_WAIT, Scheduler};

/// In a full group, each call may still add this part of a group's weight.
const SHARES: usize = 16;

/// Which requests are wanted.
#[derive(Clone, Copy)]
pub enum Wanted {
    /// Those whose keys are in no group.
    Free,
    /// Those of them that need a key which is worth queueing for.
    Contended,
    /// Those whose keys are all in this group.
    CoveredBy(GroupId),
}

#[derive(Default)]
pub struct Selection {
    /// Places in the queue, in arrival order.
    pub requests: Vec<usize>,
    pub weight: usize,
    /// Since when the first of them could have gone.
    pub ready_since: Option<Duration>,
    /// When the first request that was passed over is due again.
    pub next_retry: Option<Duration>,
}

pub fn keep_earliest(earliest: &mut Option<Duration>, time: Duration) {
    *earliest = Some(earliest.map_or(time, |known| known.min(time)));
}

impl<K: Clone + Eq + Hash, P> Scheduler<K, P> {
    /// A request that is left waiting keeps later ones off all its keys, so each key keeps arrival
    /// order. One that needs a busy key is passed over instead, except by its own call.
    pub(super) fn select(&mut self, wanted: Wanted, now: Duration) -> Selection {
        self.scans += 1;
        let (scan, weight_max) = (self.scans, self.options.group_weight_max);
        let usable = match wanted {
            Wanted::Free | Wanted::Contended => Use::Free,
            Wanted::CoveredBy(group) => Use::Taken(group),
        };
        let running: usize = self.groups.iter().map(|group| group.weight).sum();
        let mut room = weight_max.min((2 * weight_max).saturating_sub(running));
        let mut room_for_shares = weight_max;
        let (mut call, mut weight_of_call) = (0, 0);
        let (mut selection, mut size_max) = (Selection::default(), usize::MAX);

        for (place, request) in self.queue.iter().enumerate() {
            if request.group.is_some() {
                continue;
            }
            if request.call != call {
                (call, weight_of_call) = (request.call, 0);
            }
            let (mut is_passed, mut is_ready, mut is_contended) = (false, true, false);
            let mut due = request.retry_at;
            for key in request.keys.iter().map(|id| &self.keys[*id]) {
                is_passed |= key.is_busy(now) || key.passed_in == (scan, call);
                is_ready &= key.used == usable && key.blocked_in != scan;
                is_contended |= key.misses == MISSES_TO_WAIT;
                due = due.max(key.retry_at);
            }
            if is_passed || due > now {
                if due > now {
                    keep_earliest(&mut selection.next_retry, due);
                }
                for id in &request.keys {
                    self.keys[*id].passed_in = (scan, call);
                }
                continue;
            }

            let weight = request.weight;
            let fits = weight <= room || selection.requests.is_empty();
            let fits_share =
                weight_of_call + weight <= weight_max / SHARES && weight <= room_for_shares;
            if is_ready
                && (is_contended || !matches!(wanted, Wanted::Contended))
                && (fits || fits_share)
                && selection.requests.len() < size_max.min(request.group_size_max)
            {
                match fits {
                    true => room = room.saturating_sub(weight),
                    false => room_for_shares -= weight,
                }
                weight_of_call += weight;
                size_max = size_max.min(request.group_size_max);
                selection.requests.push(place);
                selection.weight += weight;
                keep_earliest(&mut selection.ready_since, due);
            } else {
                for id in &request.keys {
                    self.keys[*id].blocked_in = scan;
                }
            }
        }
        selection
    }
}
