//! What a new writer does to the bookmarks before its first append.
//!
//! A bookmark can lie past the end of its log, in a copy that was made file by file. New records would take
//! the positions that it has passed, and it would skip them. So the writer moves it back.
//!
//! Firmlog 0.1 changes a bookmark without reading the control file, so it would not notice an upgrade. So the
//! writer converts every bookmark of format 1. Every writer does that, which finishes an interrupted upgrade.

use std::time::Duration;

use crate::core::read::views::Views;
use crate::format::bookmark::{Bookmark, Kind};
use crate::format::envelope::Format;
use crate::io::wait::{Deadline, check_interrupt};
use crate::services::consumers::dir::BookmarkDir;
use crate::{Error, LogId, Result};

/// How long conversions wait, all together, for consumers that are in the middle of a change.
const CONVERSION_PATIENCE: Duration = Duration::from_secs(1);

pub fn bring_into_line(views: &Views, log_id: LogId, lock_timeout: Option<Duration>) -> Result<()> {
    // Damaged and unreadable bookmarks are reported elsewhere, and must not keep the log from opening.
    let Ok(Some(dir)) = BookmarkDir::open(&views.folder, log_id, false) else {
        return Ok(());
    };
    let deadline = Deadline::after(lock_timeout.into_iter().chain([CONVERSION_PATIENCE]).min());
    let names = dir.list().unwrap_or_default();
    if names.is_empty() {
        return Ok(());
    }
    let end = views.view()?.next_position;
    for (name, kind) in &names {
        let Ok(Some(copies)) = dir.read(name, *kind) else { continue };
        if copies.iter().any(|copy| copy.position > end) {
            move_back(&dir, name, *kind, end)?;
        } else if copies.iter().any(|copy| copy.format == Format::One) {
            check_interrupt()?;
            convert(&dir, name, *kind, deadline)?;
        }
    }
    Ok(())
}

/// What `status` says of a bookmark that was moved back.
pub fn describe_move_back(name: &str, kind: Kind, bookmark: &Bookmark) -> Option<String> {
    let (word, from) = (kind.word(), bookmark.moved_back_from?);
    Some(format!(
        "{word} {name} was moved back from position {from}, which was past the log's end, so it has seen \
         records that this log lacks; check what it made of them, then seek it or let it finish a record"
    ))
}

fn move_back(dir: &BookmarkDir, name: &str, kind: Kind, end: u64) -> Result<()> {
    let cannot = |error| {
        Error::InvalidArgument(format!(
            "{} {name} is past the log's end, where it would skip new records, and cannot be moved back: \
             {error}; seek or delete it first",
            kind.word()
        ))
    };
    let Some(mut opened) = dir.lock(name, kind).map_err(cannot)? else { return Ok(()) };
    let bookmark = &mut opened.bookmark;
    if bookmark.position > end {
        bookmark.moved_back_from = Some(std::mem::replace(&mut bookmark.position, end));
        bookmark.pending.split_off(&end);
    }
    opened.store()
}

/// A bookmark that stays locked, or that this user may not write, stays in format 1 until its next change or
/// the next writer. It means the same in both formats, so nothing is lost by that.
fn convert(dir: &BookmarkDir, name: &str, kind: Kind, deadline: Deadline) -> Result<()> {
    match deadline.limit(|| dir.lock(name, kind)) {
        Ok(Some(mut opened)) => opened.store(),
        Err(Error::Interrupted) => Err(Error::Interrupted),
        Ok(None) | Err(_) => Ok(()),
    }
}
