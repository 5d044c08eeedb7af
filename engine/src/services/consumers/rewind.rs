//! Bookmarks that lie past the end of their log, as they can in a copy that was made file by file.
//! New records would take the positions that such a bookmark has passed, and it would skip them.

use crate::core::read::views::Views;
use crate::services::consumers::dir::BookmarkDir;
use crate::{Error, Result};

/// Moves every such bookmark back to the end. A new writer does this before its first append.
pub fn rewind_past_the_end(views: &Views) -> Result<()> {
    let view = views.view()?;
    // Damaged and unreadable bookmarks are reported elsewhere, and must not keep the log from opening.
    let Ok(Some(dir)) = BookmarkDir::open(&views.folder, view.settings().log_id, false) else {
        return Ok(());
    };
    let end = view.next_position;
    for (name, kind) in &dir.list().unwrap_or_default() {
        let copies = dir.read(name, *kind).ok().flatten();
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
        if let Some(mut opened) = dir.lock(name, *kind).map_err(cannot)? {
            opened.bookmark.position = opened.bookmark.position.min(end);
            opened.bookmark.pending.split_off(&end);
            opened.store()?;
        }
    }
    Ok(())
}
