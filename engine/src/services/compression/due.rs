//! Finding the sealed segments that are not compressed, without opening all the others.

use std::ops::Range;

use crate::core::read::view::View;
use crate::format::compressed::Sizes;
use crate::format::names;
use crate::io::wait::GoOn;
use crate::{Error, Result};

/// The first positions of the sealed segments from `from` on that are not compressed, in order.
pub fn find(view: &View, from: u64, go_on: GoOn<'_>) -> Result<Vec<u64>> {
    let starts = view.sealed()?;
    let starts = &starts[starts.partition_point(|&first| first < from)..];
    // The sum of the lengths before each file, and after the last.
    let mut sums = vec![0];
    for (number, &first) in starts.iter().enumerate() {
        sums.push(sums[number] + view.folder.length(&names::segment(first))?.unwrap_or(0));
    }
    let (mut due, mut parts) = (Vec::new(), Vec::from_iter((!starts.is_empty()).then_some(0..starts.len())));
    while let Some(Range { start, end }) = parts.pop() {
        go_on()?;
        let run = run_sizes(view, starts[start], starts[end - 1])?;
        if run.is_some_and(|(sizes, _)| sizes.stored_bytes == sums[end] - sums[start]) {
            continue;
        }
        match start.midpoint(end) {
            middle if middle > start => parts.extend([middle..end, start..middle]),
            _ => due.extend(run.is_none().then_some(starts[start])),
        }
    }
    Ok(due)
}

/// What their seals say about the segments from the one at position `first` to the one at `last`: the sum of their
/// sizes, and where the last one ends. It is right only if the lengths of their files add up to it.
pub fn run_sizes(view: &View, first: u64, last: u64) -> Result<Option<(Sizes, u64)>> {
    let seal_at = |position| match view.segment_at(position) {
        Err(Error::Corrupt { .. } | Error::Unsupported(_)) => Ok(None),
        segment => segment.map(|segment| Some(segment.commit)),
    };
    let Some(first) = seal_at(first)?.and_then(|seal| seal.compressed) else { return Ok(None) };
    Ok(seal_at(last)?.and_then(|last| Some((first.sizes_through(&last.compressed?)?, last.end.position))))
}
