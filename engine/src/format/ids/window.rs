//! When an id's window began, and whether it has ended.
//!
//! The window counts from the batch's arrival, which does not go back when the clock does. But after one append under
//! a clock that was far ahead, all later batches arrive at that time too. So an arrival that lies in the future does
//! not count, and what the clock showed is used instead. Either way a wrong clock at the append shortens no window.

use std::time::Duration;

use crate::policy::nanoseconds;

const SECOND_NS: i64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdTime {
    pub arrival_ns: i64,
    /// How far the arrival was ahead of the clock. Nearly always 0.
    pub ahead_seconds: u32,
}

/// The times of a number of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdTimes {
    pub oldest_arrival_ns: i64,
    pub newest_arrival_ns: i64,
    pub newest_clock_ns: i64,
}

/// The id window at one moment.
#[derive(Clone, Copy, Debug)]
pub struct IdWindow {
    pub now_ns: i64,
    pub length: Duration,
}

impl IdTime {
    #[inline]
    pub fn new(arrival_ns: i64, now_ns: i64) -> Self {
        let ahead_seconds = (arrival_ns.saturating_sub(now_ns) / SECOND_NS).clamp(0, u32::MAX.into()) as u32;
        Self { arrival_ns, ahead_seconds }
    }
}

impl From<IdTime> for IdTimes {
    #[inline]
    fn from(IdTime { arrival_ns, ahead_seconds }: IdTime) -> Self {
        let newest_clock_ns = arrival_ns.saturating_sub(i64::from(ahead_seconds) * SECOND_NS);
        Self { oldest_arrival_ns: arrival_ns, newest_arrival_ns: arrival_ns, newest_clock_ns }
    }
}

impl IdTimes {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            oldest_arrival_ns: self.oldest_arrival_ns.min(other.oldest_arrival_ns),
            newest_arrival_ns: self.newest_arrival_ns.max(other.newest_arrival_ns),
            newest_clock_ns: self.newest_clock_ns.max(other.newest_clock_ns),
        }
    }

    /// No window of these ids began later.
    #[inline]
    pub fn newest_ns(self, now_ns: i64) -> i64 {
        if self.oldest_arrival_ns > now_ns { self.newest_clock_ns } else { self.newest_arrival_ns }
    }
}

impl IdWindow {
    #[inline]
    pub fn start_ns(self) -> i64 {
        self.now_ns.saturating_sub(nanoseconds(self.length))
    }

    /// Whether an id with this time, or any with these times, may be within the window.
    #[inline]
    pub fn holds(self, times: impl Into<IdTimes>) -> bool {
        times.into().newest_ns(self.now_ns) >= self.start_ns()
    }
}
