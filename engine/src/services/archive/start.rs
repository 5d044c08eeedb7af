//! Keeping the log's note of where its archive starts.
//!
//! A trim never asks the archive, so it relies on this note. A prune that is given only the archive's
//! address cannot update the note. The log therefore looks for itself, whenever it reaches the archive.

use std::time::{Duration, Instant};

use super::change_stored;
use crate::Result;
use crate::core::read::view::View;
use crate::format::names;
use crate::services::archive::chain::Chain;
use crate::services::archive::link::Link;
use crate::services::retention::eligible::{Floors, eligible_end};

/// A listing costs more as the archive grows, so an archiver makes one only after so many intervals.
const INTERVALS_PER_LISTING: u32 = 100;
/// An archiver with a long interval makes one sooner.
const LONGEST_WITHOUT_LISTING: Duration = Duration::from_secs(600);

/// What one handle has seen of the archive's start.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    /// The number of the archive's oldest object.
    oldest: u64,
    listed: Option<Instant>,
}

impl Seen {
    /// Whether an archiver that folds once per `interval` should [`look`] again.
    pub fn is_stale(&self, interval: Option<Duration>) -> bool {
        let limit = interval.unwrap_or(Duration::MAX).saturating_mul(INTERVALS_PER_LISTING);
        self.listed.is_none_or(|listed| listed.elapsed() >= limit.min(LONGEST_WITHOUT_LISTING))
    }
}

/// Calls [`look`] only if the oldest object is gone, which costs one small request to find out.
/// This misses a prune that has stored its notice and deleted nothing.
pub fn watch(link: &Link, chain: &Chain, seen: Seen) -> Result<Seen> {
    if chain.wait(&chain.peek(&names::object(seen.oldest)))?.is_some() { Ok(seen) } else { look(link, chain) }
}

/// Takes the archive's start from a listing, as a restore does, and updates the log's note.
pub fn look(link: &Link, chain: &Chain) -> Result<Seen> {
    let listing = chain.list()?;
    let seen = Seen { oldest: listing.present().start, listed: Some(Instant::now()) };
    let Some((_, first)) = chain.first_extent(seen.oldest..seen.oldest + 1)? else {
        // The default makes the next fold look again.
        return Ok(Seen::default());
    };
    if !listing.has_expired() {
        note_prune(link, chain.url(), first.from)?;
    } else if first.from > first_wanted(link, &*link.views.view()?) {
        // The objects may be put back, so the note of the start stays.
        let finding = chain.expired(listing.sequences.start, 0..0).to_string();
        change_stored(link, chain.url(), |stored| stored.set_finding(finding))?;
    }
    Ok(seen)
}

/// Stores that a prune has removed the records before `position`. If the log means to keep some of
/// them, it now has their only copy, and no trim may go on until an operator has accepted that.
fn note_prune(link: &Link, url: &str, position: u64) -> Result<()> {
    let view = link.views.view()?;
    if view.settings().archiving.current.as_ref().is_none_or(|stored| position <= stored.first_position) {
        return Ok(());
    }
    let is_early = position > first_wanted(link, &view);
    change_stored(link, url, |stored| {
        if stored.move_start(position) && is_early {
            stored.set_pruned_early(true);
        }
    })
}

/// The first record that the log has, and that its policy or a consumer's hold wants to keep.
pub fn first_wanted(link: &Link, view: &View) -> u64 {
    let earliest_position = view.earliest_position();
    let Some(stored) = &view.settings().retention else { return earliest_position };
    let wanted = Floors::of_consumers(view).and_then(|floors| {
        let end = eligible_end(view, 0, &stored.policy, &floors, link.folder.disk.now_ns())?;
        Ok(floors.held.map_or(end, |(held, _)| held.min(end)))
    });
    // When damage hides the answer, every record counts as wanted.
    wanted.unwrap_or(0).max(earliest_position)
}
