//! Sets of positions, for gaps and for known damage.

use std::ops::Range;

use super::fields::Fields;
use crate::limits;

/// Sorted ranges that are not empty and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn as_slice(&self) -> &[Range<u64>] {
        &self.0
    }

    pub fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let after = self.0.partition_point(|range| range.start <= new.end);
        let touched = self.0[first..after].iter();
        let merged = touched.fold(new, |all, range| all.start.min(range.start)..all.end.max(range.end));
        self.0.splice(first..after, [merged]);
    }

    pub fn remove(&mut self, gone: &Range<u64>) {
        if !gone.is_empty() {
            let sides = |range: &Range<u64>| {
                [range.start..range.end.min(gone.start), range.start.max(gone.end)..range.end]
            };
            self.0 = self.0.iter().flat_map(sides).filter(|range| !range.is_empty()).collect();
        }
    }

    /// The first range that ends after `position`.
    pub fn next_from(&self, position: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end <= position))
    }

    /// False for an empty range, which stands for damage outside records.
    pub fn covers(&self, positions: &Range<u64>) -> bool {
        let covers = |range: &Range<u64>| range.start <= positions.start && positions.end <= range.end;
        !positions.is_empty() && self.next_from(positions.start).is_some_and(covers)
    }

    /// The first ranges, as many as the control file has room for.
    pub fn storable(&self) -> Self {
        Self(self.0.iter().take(limits::GAPS).cloned().collect())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        assert!(self.0.len() <= limits::GAPS);
        out.extend((self.0.len() as u16).to_le_bytes());
        out.extend(self.0.iter().flat_map(|range| [range.start, range.end]).flat_map(u64::to_le_bytes));
    }

    pub fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let mut ranges = Self::default();
        for _ in 0..fields.u16().filter(|&count| usize::from(count) <= limits::GAPS)? {
            ranges.insert(fields.count()?..fields.count()?);
        }
        Some(ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_series_of_changes_matches_a_set_of_bits() {
        let all: Vec<Range<u64>> = (0..6).flat_map(|start| (start..=6).map(move |end| start..end)).collect();
        let bits = |range: &Range<u64>| (1u64 << range.end) - (1 << range.start);
        for (first, second, gone) in all
            .iter()
            .flat_map(|a| all.iter().map(move |b| (a, b)))
            .flat_map(|(a, b)| all.iter().map(move |c| (a, b, c)))
        {
            let mut ranges = Ranges::default();
            ranges.insert(first.clone());
            ranges.insert(second.clone());
            ranges.remove(gone);
            assert_eq!(ranges.0.iter().map(bits).sum::<u64>(), (bits(first) | bits(second)) & !bits(gone));
            assert!(ranges.0.windows(2).all(|pair| pair[0].end < pair[1].start), "{ranges:?}");
        }
    }
}
