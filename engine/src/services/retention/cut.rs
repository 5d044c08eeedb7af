//! Where a trim cuts and why no further, as a pure function.

use crate::{LimitedBy, TrimReport};

/// What a trim needs to know about the log.
pub struct Front<'a> {
    pub earliest_position: u64,
    /// Where files could be removed up to, in order. The first is where they start now.
    pub segment_starts: &'a [u64],
    /// The first record that a consumer or the archive holds, and which of them.
    pub holder: Option<(u64, &'a LimitedBy)>,
}

pub struct Cut {
    pub report: TrimReport,
    /// The start of the oldest segment that stays.
    pub first_segment: u64,
}

/// Every record before `eligible_end` may go, as far as the bounds are concerned.
pub fn cut(front: &Front<'_>, eligible_end: u64, exact: bool) -> Cut {
    let eligible_end = eligible_end.max(front.earliest_position);
    let holder = front.holder.filter(|&(held, _)| held.max(front.earliest_position) < eligible_end);
    let free_end = holder.map_or(eligible_end, |(held, _)| held.max(front.earliest_position));
    let first_segment =
        front.segment_starts[front.segment_starts.partition_point(|&start| start <= free_end) - 1];
    let earliest_position = if exact { free_end } else { first_segment.max(front.earliest_position) };
    let limited_by = match holder {
        Some((_, holder)) => Some(holder.clone()),
        None => (earliest_position < eligible_end).then_some(LimitedBy::Segment),
    };
    let removed_records = earliest_position - front.earliest_position;
    Cut { report: TrimReport { earliest_position, removed_records, limited_by }, first_segment }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_passes_a_hold_or_a_bound_and_a_short_one_says_why() {
        let cases = (0..9).flat_map(|earliest| {
            (0..10).flat_map(move |eligible| (0..11).map(move |held| (earliest, eligible, held)))
        });
        for ((earliest_position, eligible_end, held), exact) in
            cases.flat_map(|case| [(case, false), (case, true)])
        {
            let holder = (held < 10).then_some((held, &LimitedBy::Archive));
            let front = Front { earliest_position, segment_starts: &[0, 3, 6], holder };
            let Cut { report, first_segment } = cut(&front, eligible_end, exact);
            let allowed = eligible_end.min(held).max(earliest_position);
            let expected = if exact { allowed } else { (allowed / 3 * 3).min(6).max(earliest_position) };
            assert_eq!((report.earliest_position, first_segment), (expected, (expected / 3 * 3).min(6)));
            assert_eq!(report.limited_by.is_some(), expected < eligible_end);
            assert_eq!(report.limited_by == Some(LimitedBy::Archive), allowed < eligible_end);
        }
    }
}
