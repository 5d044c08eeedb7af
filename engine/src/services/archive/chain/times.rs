//! Reading the times in a chain, some of which may have been stored under a wrong clock.
//!
//! Arrival times never decrease. So after one append under a clock that was ahead, later records carry
//! that time too. The labels of their objects still say when they were really uploaded.

use std::ops::Range;

use super::Chain;
use crate::Result;
use crate::format::object::{Extent, Label};

/// Two clocks that differ by less than this count as right.
pub const CLOCK_GRACE_NS: i64 = 60_000_000_000;

impl Chain {
    /// The first of `sequences` that is not known to hold only records from before `oldest_ns`.
    pub fn old_end(&self, sequences: Range<u64>, oldest_ns: i64, now_ns: i64) -> Result<u64> {
        // The time of the upload is only the second choice: under a clock that was behind, it is too early.
        let date = |label: &Label, extent: &Extent| {
            [extent.end.arrival_ns, label.written_ns].into_iter().find(|&time_ns| time_ns <= now_ns)
        };
        let Range { start: mut low, end: mut high } = sequences;
        while low < high {
            let middle = low + (high - low) / 2;
            // An object without a date is old if a later one is.
            match self.sample(middle..high, |label, extent| Some((label.sequence, date(label, extent)?)))? {
                Some((sequence, time_ns)) if time_ns < oldest_ns => low = sequence + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// Whether one of `sequences` was uploaded within `times_ns`. It looks at a sample, densest at the start.
    pub fn has_upload_within(&self, sequences: Range<u64>, times_ns: Range<i64>) -> Result<bool> {
        Ok(self.sample(sequences, |label, _| times_ns.contains(&label.written_ns).then_some(()))?.is_some())
    }

    /// Shows `pick` labels at doubling distances, until it picks something.
    fn sample<T>(
        &self,
        mut sequences: Range<u64>,
        pick: impl Fn(&Label, &Extent) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut stride = 1;
        while let Some((label, extent)) = self.first_label(sequences.clone())? {
            if let Some(picked) = pick(&label, &extent) {
                return Ok(Some(picked));
            }
            // The last one is always looked at.
            sequences.start = (label.sequence + stride).min(sequences.end - 1).max(label.sequence + 1);
            stride *= 2;
        }
        Ok(None)
    }
}
