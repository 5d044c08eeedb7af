//! The index of ids, which tells a repeat from a new batch.
//!
//! An id is committed in its batch's frames, and all else is derived from that. An entry passes through three places:
//!
//! 1. The segments that are not sealed. Recovery reads what the root says is not stored yet.
//! 2. The *list* (`list`), a file whose space is reserved before a batch is admitted. The root records a segment's
//!    end together with its ids, so a trim needs to know nothing of ids, and a full disk holds up neither recovery nor a trim.
//! 3. *Tables* (`table`), which never change. The upkeep sorts the list into one, and a thread merges them (`task`).
//!
//! The writer keeps the entries of the first two places in memory, and a filter for each table.

pub mod list;
mod pages;
pub mod plan;
pub mod recent;
pub mod sorter;
pub mod table;
mod table_writer;
pub mod task;

use crate::format::ids::IdEntry;
use crate::format::ids::window::IdWindow;
use crate::format::ranges::Ranges;

/// Whether a batch with the entry's id is a repeat. If the loss of the original's records was accepted, they have to be
/// stored again.
pub fn counts(entry: &IdEntry, window: IdWindow, gaps: &Ranges) -> bool {
    window.holds(entry.time)
        && gaps.next_from(entry.first_position).is_none_or(|gap| gap.start >= entry.positions().end)
}
