//! Bookmarks that lie past the end of their log, as they can in a copy that was made file by file.
//! New records would take the positions that such a bookmark has passed, and it would skip them.

use crate::read::catalog::Catalog;
use crate::store::shelf::Shelf;
use crate::{Error, Result};

/// Moves every such bookmark back to the end. A new writer does this before its first append.
pub fn rewind_past_the_end(catalog: &Catalog) -> Result<()> {
    let view = catalog.view()?;
    // Damaged and unreadable bookmarks are reported elsewhere, and must not keep the log from opening.
    let Ok(Some(shelf)) = Shelf::open(&catalog.folder, view.control().log_id, false) else { return Ok(()) };
    let end = view.next_position;
    for (name, kind) in &shelf.list().unwrap_or_default() {
        let copies = shelf.read(name, *kind).ok().flatten();
        if !copies.iter().flatten().any(|bookmark| bookmark.position > end) {
            continue;
        }
        let cannot = |error| {
            Error::InvalidArgument(format!(
                "{} {name} is past the log's end, where it would skip new records, and cannot be moved back: \
                 {error}; seek or delete it first",
                kind.word()
            ))
        };
        if let Some(mut opened) = shelf.lock(name, *kind).map_err(cannot)? {
            opened.bookmark.position = opened.bookmark.position.min(end);
            opened.bookmark.pending.split_off(&end);
            opened.store()?;
        }
    }
    Ok(())
}
