//! Dropping the old end of a chain. Every object has the marks as of its start, so any can be the first.

use crate::Result;
use crate::chain::Chain;
use crate::format::{names, object};

/// S3 takes no more in one request.
const NAMES_AT_ONCE: usize = 1000;

/// What [`Archive::prune`](crate::Archive::prune) did, or would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PruneReport {
    /// Where the archive starts now.
    pub earliest_position: u64,
    /// How many objects went.
    pub removed_objects: u64,
}

/// Drops the objects whose records all arrived before `oldest_ns`, but never the last one or a fence.
pub fn prune(chain: &Chain, oldest_ns: i64, dry_run: bool) -> Result<PruneReport> {
    let listing = chain.list_existing()?;
    let is_fence = |sequence: &u64| listing.fences.binary_search(sequence).is_ok();
    let first = listing.sequences.start;
    let last = listing.sequences.clone().rfind(|sequence| !is_fence(sequence)).unwrap_or(first);
    let old_end = chain.bisect(first..last, |span| span.end.arrival_ns < oldest_ns)?.sequence;
    let start = (old_end..last).find(|sequence| !is_fence(sequence)).unwrap_or(last);
    // What remains has to restore, so its first object is read in full.
    let earliest_position = chain.last_object(start + 1)?.span.start.position;
    // Objects without records are not worth a prune of their own.
    let drops_nothing =
        chain.first_span(first..first + 1)?.is_some_and(|(_, span)| span.from == earliest_position);
    let start = if drops_nothing { first } else { start };
    let going = (listing.oldest.unwrap_or(start)..start).filter(|sequence| !is_fence(sequence));
    let report = PruneReport { earliest_position, removed_objects: going.clone().count() as u64 };
    if dry_run {
        return Ok(report);
    }

    // The notice comes first, or the objects that are gone would look lost.
    if start > first {
        chain.wait(&chain.store.create(&names::pruned(start), object::pruned_notice(start)))?;
    }
    // A fenced log may not know of its own last object. If it found that number free while the one
    // before is still there, it would write below the fence, where nobody looks.
    for is_before_fence in [false, true] {
        let sequences = going.clone().filter(|sequence| is_fence(&(sequence + 1)) == is_before_fence);
        delete(chain, sequences.map(names::object))?;
    }
    delete(
        chain,
        listing.pruned_notices.iter().copied().filter(|&notice| notice < start).map(names::pruned),
    )?;
    Ok(report)
}

fn delete(chain: &Chain, names: impl Iterator<Item = String>) -> Result<()> {
    let mut names = names.peekable();
    while names.peek().is_some() {
        chain.wait(&chain.store.delete(names.by_ref().take(NAMES_AT_ONCE).collect()))?;
    }
    Ok(())
}
