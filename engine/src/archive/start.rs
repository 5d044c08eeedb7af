//! Keeping the log's note of where its archive starts.
//!
//! A trim never asks the archive, so it relies on this note. A prune that is given only the archive's
//! address cannot update the note. The log therefore looks for itself, whenever it reaches the archive.

use super::update;
use crate::Result;
use crate::read::catalog::Catalog;
use crate::read::view::View;
use crate::retention::eligible::{Floors, eligible_end};

/// Stores that a prune has removed the records before `position`. If the log means to keep some of
/// them, it now has their only copy, and no trim may go on until an operator has accepted that.
pub fn note_prune(catalog: &Catalog, url: &str, position: u64) -> Result<()> {
    let view = catalog.view()?;
    if view.control().archiving.current.as_ref().is_none_or(|stored| position <= stored.first_position) {
        return Ok(());
    }
    let is_early = position > first_wanted(catalog, &view);
    update(catalog, url, |stored| {
        if stored.move_start(position) && is_early {
            stored.set_pruned_early(true);
        }
    })
}

/// The first record that the log has, and that its policy or a consumer's hold wants to keep.
pub fn first_wanted(catalog: &Catalog, view: &View) -> u64 {
    let earliest_position = view.earliest_position();
    let Some(stored) = &view.control().retention else { return earliest_position };
    let wanted = Floors::of_consumers(catalog, view).and_then(|floors| {
        let end = eligible_end(catalog, view, 0, &stored.policy, &floors, catalog.folder.disk.now_ns())?;
        Ok(floors.held.map_or(end, |(held, _)| held.min(end)))
    });
    // When damage hides the answer, every record counts as wanted.
    wanted.unwrap_or(0).max(earliest_position)
}
