//! Giving a new log its bookmarks, before it becomes a log.

use std::sync::Arc;

use super::download::Built;
use crate::Result;
use crate::core::segment::cursor::Cursor;
use crate::core::segment::search::Goal;
use crate::core::segment::window::Window;
use crate::core::segment::{Segment, slots};
use crate::core::store::file::LogFile;
use crate::format::carried::CarriedBookmark;
use crate::format::names;
use crate::io::disk::{Access, Caching, Disk};
use crate::io::thread::{Width, side_by_side};
use crate::io::wait::check_interrupt;
use crate::services::consumers::carried::{self, Traits};

/// Each bookmark takes a sync, so many are made side by side, this many between two looks for an interrupt.
const STEP: usize = 1024;
/// Reading past this many records costs about as much as a seek.
const NEAR_RECORDS: u64 = 256;

/// Creating the log syncs the names.
pub fn create_all(disk: &dyn Disk, built: &Built, bookmarks: &[CarriedBookmark]) -> Result<()> {
    let create = |bookmark: &&CarriedBookmark| {
        let mut records = BuiltRecords { disk, built, cursor: None };
        carried::create(disk, built.log.settings.log_id, bookmark, |position| records.traits_at(position))
    };
    // A group's table may take much memory, so only one is made at a time.
    let (plain, others): (Vec<_>, Vec<_>) =
        bookmarks.iter().partition(|bookmark| bookmark.runs.is_empty() && disk.allows_threads());
    for step in plain.chunks(STEP) {
        check_interrupt()
            .and_then(|()| side_by_side(step, Width::Full, create).into_iter().collect::<Result<()>>())?;
    }
    others.iter().try_for_each(|bookmark| check_interrupt().and_then(|()| create(bookmark)))
}

/// Reads the segments that do not have their names yet.
struct BuiltRecords<'a> {
    disk: &'a dyn Disk,
    built: &'a Built,
    cursor: Option<Cursor>,
}

impl BuiltRecords<'_> {
    /// A record that the log lacks counts as empty.
    fn traits_at(&mut self, position: u64) -> Result<Traits> {
        let (starts, log_id) = (&self.built.segments, self.built.log.settings.log_id);
        let Some(&first) = starts[..starts.partition_point(|&first| first <= position)].last() else {
            return Ok(Traits::default());
        };
        let cursor = match &mut self.cursor {
            Some(cursor) if cursor.segment.commit.segment.start.position == first => cursor,
            other => {
                let file =
                    LogFile::open(self.disk, &names::new_segment(first), Access::Read, Caching::Direct)?;
                let commit =
                    Arc::new(slots::read_final(&file, log_id, first, self.built.log.root.end.position)?);
                other.insert(Cursor::new(
                    Segment { file, commit, may_be_truncated: false },
                    Window::new(false),
                ))
            }
        };
        if position >= cursor.segment.commit.end.position {
            return Ok(Traits::default());
        }
        if position > cursor.position + NEAR_RECORDS {
            cursor.seek(position, Goal::Any)?;
        }
        while cursor.advance()? {
            let record = cursor.take()?;
            if record.position == position {
                return Ok(Traits::of(&record));
            }
        }
        Ok(Traits::default())
    }
}
