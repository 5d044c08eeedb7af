//! Keeping the log's note of where its archive starts.
//!
//! A trim never asks the archive, so it relies on this note. A prune that is given only the archive's
//! address cannot update the note. The log therefore looks for itself, whenever it reaches the archive.

use super::update;
use crate::Result;
use crate::core::read::view::View;
use crate::format::names;
use crate::services::archive::chain::Chain;
use crate::services::archive::link::Link;
use crate::services::retention::eligible::{Floors, eligible_end};

/// Looks whether the archive still starts with the object `oldest`, which costs one small request.
/// Returns the number to pass next time.
pub fn watch(link: &Link, chain: &Chain, oldest: u64) -> Result<u64> {
    if chain.wait(&chain.peek(&names::object(oldest)))?.is_some() {
        return Ok(oldest);
    }
    let listing = chain.list()?;
    let Some((_, first)) = chain.first_extent(listing.present().start..listing.present().start + 1)? else {
        return Ok(oldest);
    };
    if !listing.has_expired() {
        note_prune(link, chain.url(), first.from)?;
    } else if first.from > first_wanted(link, &*link.views.view()?) {
        // The objects may be put back, so the note of the start stays.
        let finding = chain.expired(listing.sequences.start, 0..0).to_string();
        update(link, chain.url(), |stored| stored.set_finding(finding))?;
    }
    Ok(listing.present().start)
}

/// Stores that a prune has removed the records before `position`. If the log means to keep some of
/// them, it now has their only copy, and no trim may go on until an operator has accepted that.
fn note_prune(link: &Link, url: &str, position: u64) -> Result<()> {
    let view = link.views.view()?;
    if view.control().archiving.current.as_ref().is_none_or(|stored| position <= stored.first_position) {
        return Ok(());
    }
    let is_early = position > first_wanted(link, &view);
    update(link, url, |stored| {
        if stored.move_start(position) && is_early {
            stored.set_pruned_early(true);
        }
    })
}

/// The first record that the log has, and that its policy or a consumer's hold wants to keep.
pub fn first_wanted(link: &Link, view: &View) -> u64 {
    let earliest_position = view.earliest_position();
    let Some(stored) = &view.control().retention else { return earliest_position };
    let wanted = Floors::of_consumers(view).and_then(|floors| {
        let end = eligible_end(view, 0, &stored.policy, &floors, link.folder.disk.now_ns())?;
        Ok(floors.held.map_or(end, |(held, _)| held.min(end)))
    });
    // When damage hides the answer, every record counts as wanted.
    wanted.unwrap_or(0).max(earliest_position)
}
