//! Which records a reader with options must give.

use std::ops::Range;

use firmlog::Clock;

use super::{Batch, Model};

#[derive(Debug)]
pub struct Selection {
    pub since_ns: Option<i64>,
    pub until_ns: Option<i64>,
    pub clock: Clock,
    pub key: Option<&'static [u8]>,
    pub last: Option<usize>,
    pub reverse: bool,
}

impl Model {
    /// The positions that `selection` picks among `positions`, in its order.
    pub fn select(&self, positions: Range<u64>, selection: &Selection) -> Vec<u64> {
        let is_picked = |&(_, batch, index): &(u64, &Batch, usize)| {
            let timestamp_ns = batch.timestamp_ns(index).filter(|_| selection.clock == Clock::Writer);
            let times_ns = selection.since_ns.unwrap_or(i64::MIN)..selection.until_ns.unwrap_or(i64::MAX);
            times_ns.contains(&timestamp_ns.unwrap_or(batch.arrival_ns))
                && selection.key.is_none_or(|key| batch.key(index) == Some(key))
        };
        let newest_first = self.records(positions).rev().filter(is_picked).map(|(position, ..)| position);
        let mut picked = Vec::from_iter(newest_first.take(selection.last.unwrap_or(usize::MAX)));
        if !selection.reverse {
            picked.reverse();
        }
        picked
    }

    /// Whether `since` reaches before `positions`, for all that a log without those records can know.
    pub fn may_miss_trimmed(&self, positions: Range<u64>, selection: &Selection) -> bool {
        let last_trimmed = self.records(0..positions.start).next_back();
        let (Some(since_ns), Some((_, batch, _))) = (selection.since_ns, last_trimmed) else { return false };
        let has_enough = selection.last == Some(self.select(positions, selection).len());
        !has_enough && (selection.clock == Clock::Writer || batch.arrival_ns >= since_ns)
    }
}
