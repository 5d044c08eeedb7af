//! Which segment holds which position.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::view::View;
use crate::core::segment::window::Window;
use crate::core::segment::{Segment, slots};
use crate::format::commit::Commit;
use crate::format::marks::Marks;
use crate::format::names;
use crate::io::disk::Access;
use crate::io::lock;
use crate::{Error, Result};

/// Seals take up to 8 KiB each.
const CACHED_SEALS: usize = 256;

/// What a handle has learned about sealed segments, for all of its views.
#[derive(Default)]
pub struct SegmentCache {
    /// By first position and the identity of the file, which a repair may replace.
    seals: Mutex<BTreeMap<(u64, u64), Arc<Commit>>>,
}

impl View {
    pub fn window(&self) -> Window {
        Window::new(self.folder.disk.allows_threads())
    }

    /// The first positions of the sealed segments whose files exist.
    pub fn sealed(&self) -> Result<&[u64]> {
        let layout = &*self.layout;
        if let Some(sealed) = layout.sealed.get() {
            return Ok(sealed);
        }
        let mut sealed = self.folder.list_segments()?;
        sealed.retain(|first| (layout.control.first_segment..layout.control.sealed_end()).contains(first));
        Ok(layout.sealed.get_or_init(|| sealed))
    }

    /// The segment that holds `position`, which is before the view's end.
    pub fn segment_at(&self, position: u64) -> Result<Segment> {
        let control = self.control();
        if position >= control.sealed_end() {
            return self.head_segment().and_then(|head| {
                if position < head.commit.end.position {
                    return Ok(head);
                }
                Err(head
                    .file
                    .corrupt(head.commit.end.position..self.next_position, "its last commits are gone"))
            });
        }
        let sealed = self.sealed()?;
        let after = sealed.partition_point(|&first| first <= position);
        let bound = sealed.get(after).copied().unwrap_or(control.sealed_end());
        let Some(&first) = sealed[..after].last() else {
            return Err(self.missing(control.first_segment, bound));
        };
        let file = self.folder.find_file(&names::segment(first), Access::Read)?;
        let file = file.ok_or_else(|| self.missing(first, bound))?;
        let key = (first, file.metadata()?.identity);
        let cached = lock(&self.segments.seals).get(&key).cloned();
        let commit = match cached {
            Some(commit) => commit,
            None => self.remember(key, slots::read_final(&file, control.log_id, first, bound)?),
        };
        if position >= commit.end.position {
            return Err(self.missing(commit.end.position, bound));
        }
        Ok(Segment { file, commit })
    }

    /// Every mark as of the self.
    pub fn marks(&self) -> Result<&Marks> {
        if let Some(marks) = self.mark_table.get() {
            return Ok(marks);
        }
        let control = self.control();
        let mut marks = control.marks.clone();
        let newest = self.head.as_ref().and_then(|head| head.marks_offset);
        let is_complete = match control.head.filter(|head| newest >= Some(head.marks_from)) {
            Some(head) => match self.proven_offset {
                Some(end) => self.head_segment()?.scan_marks(head.marks_from..end, &mut marks)?,
                None => self.head_segment()?.merge_marks(head.marks_from, &mut marks)?,
            },
            None => true,
        };
        if !is_complete && !control.marks_lost && self.writer.is_some() {
            let cause = "a change to the marks cannot be read; the live writer still has them all, and stores \
                         them again when it closes or starts a new segment";
            return Err(self.head_segment()?.file.corrupt(0..0, cause));
        }
        if control.marks_lost || !is_complete {
            return Err(Error::marks_lost(self.folder.disk.path()));
        }
        Ok(self.mark_table.get_or_init(|| marks))
    }

    /// Makes the next look at any segment go to the drive.
    pub fn forget_seals(&self) {
        lock(&self.segments.seals).clear();
    }

    fn head_segment(&self) -> Result<Segment> {
        let first = self.control().sealed_end();
        match (self.open_head()?, &self.head) {
            (Some(file), Some(commit)) => Ok(Segment { file, commit: commit.clone() }),
            _ => Err(self.missing(first, self.next_position)),
        }
    }

    fn remember(&self, key: (u64, u64), commit: Commit) -> Arc<Commit> {
        let commit = Arc::new(commit);
        if commit.sealed {
            let mut seals = lock(&self.segments.seals);
            if seals.len() == CACHED_SEALS {
                seals.pop_first();
            }
            seals.insert(key, commit.clone());
        }
        commit
    }

    fn missing(&self, first: u64, end: u64) -> Error {
        let path = self.folder.path(&names::segment(first));
        Error::Corrupt { path, positions: first..end, cause: "the segment is missing".to_owned() }
    }
}
