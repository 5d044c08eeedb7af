//! The test that a reader puts each record to, and the pauses of a search that finds nothing.

use std::time::Duration;

use super::source::Source;
use crate::policy::between;
use crate::{Clock, Record};

/// A record is stamped before its commit, so one that arrived just in time becomes readable a little later.
const UNTIL_GRACE_NS: i64 = 250_000_000;
/// A search pauses each time that it has passed over this much, which takes a few milliseconds.
const SEARCH_SLICE_BYTES: usize = 4 << 20;
/// What a record counts for beside its own bytes, so that empty ones end a slice too.
pub(super) const RECORD_WEIGHT_BYTES: usize = 32;

#[derive(Clone, Default)]
pub struct Filter {
    pub key: Option<Vec<u8>>,
    pub clock: Clock,
    pub since_ns: Option<i64>,
    pub until_ns: Option<i64>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.key.is_none() && self.since_ns.is_none() && self.until_ns.is_none()
    }

    #[inline]
    pub(super) fn takes(&self, record: &Record<'_>) -> bool {
        let time_ns = match self.clock {
            Clock::Arrival => record.arrival_ns,
            Clock::Writer => record.timestamp_ns.unwrap_or(record.arrival_ns),
        };
        self.key.as_deref().is_none_or(|key| record.key == Some(key))
            && self.since_ns.is_none_or(|since_ns| time_ns >= since_ns)
            && self.until_ns.is_none_or(|until_ns| time_ns < until_ns)
    }

    /// Whether it takes neither this record nor any later one.
    #[inline]
    pub(super) fn ends_at(&self, record: &Record<'_>) -> bool {
        self.clock == Clock::Arrival && self.until_ns.is_some_and(|until_ns| record.arrival_ns >= until_ns)
    }

    /// For how long new records are still waited for, if there is a limit.
    pub(super) fn time_left(&self, source: &Source) -> Option<Duration> {
        let end_ns = self.until_ns?.saturating_add(UNTIL_GRACE_NS);
        Some(between(source.home.now_ns(), end_ns))
    }
}

/// Measures what a search has passed over since its last pause.
#[derive(Default)]
pub(super) struct Effort(usize);

impl Effort {
    #[inline]
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }

    /// True once for each slice.
    #[inline]
    pub fn is_due_for_pause(&mut self) -> bool {
        let is_due = self.0 >= SEARCH_SLICE_BYTES;
        if is_due {
            self.0 = 0;
        }
        is_due
    }
}

#[inline]
pub(super) fn weight_bytes(record: &Record<'_>) -> usize {
    RECORD_WEIGHT_BYTES + record.data.len() + record.key.map_or(0, <[u8]>::len)
}
