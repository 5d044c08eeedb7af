//! A view: what was durable at one moment. It never changes, and answers questions without any lock.

use std::sync::{Arc, OnceLock};

use super::ids::IdCache;
use super::marks::MarksCache;
use super::segments::SegmentCache;
use crate::core::store::file::{LogFile, Overlay};
use crate::core::store::folder::Folder;
use crate::core::store::live::Glance;
use crate::format::commit::Commit;
use crate::format::control::State;
use crate::format::marks::Marks;
use crate::format::root::{Active, Root};
use crate::format::settings::Settings;
use crate::format::tentative::Tentative;
use crate::format::{LogPoint, Offset};
use crate::io::disk::{Access, Holder};
use crate::{Error, Result};

/// What all views of one handle share, until the log is truncated.
#[derive(Default)]
pub struct Caches {
    pub(super) segments: SegmentCache,
    pub(super) marks: MarksCache,
    pub(super) ids: IdCache,
}

/// The control file's contents, and the segment files that went with them.
pub struct Layout {
    pub state: State,
    /// The first positions of the sealed segments, listed when first needed.
    pub(super) sealed: OnceLock<Arc<[u64]>>,
    /// The end of the segment that an unfinished truncation has split, worked out when first needed.
    pub(super) split: OnceLock<Arc<Commit>>,
}

#[derive(Clone)]
pub struct View {
    pub folder: Arc<Folder>,
    pub(super) caches: Arc<Caches>,
    pub(super) layout: Arc<Layout>,
    /// The segment that has the last commit, unless that is sealed. The root may not have recorded its start yet.
    pub active: Option<Active>,
    /// That segment's last durable commit. `None` if it has not been announced.
    pub last_commit: Option<Arc<Commit>>,
    /// The last commit of the root's active segment, while the log has gone on into the next. Read when first needed.
    pub(super) predecessor: OnceLock<Arc<Commit>>,
    /// Where the view ends. For all but the writer's own reading, that is a tentative log's confirmed position.
    pub next_position: u64,
    /// One past the last durable record, tentative or not.
    pub durable_end: u64,
    /// One past the last record that is confirmed, and stays so through a crash.
    pub stored_end: u64,
    /// Records after `next_position` that only recovery can vouch for.
    pub unproven_records: u64,
    /// Where the frames before those end, if `last_commit` has them too.
    pub(super) proven_offset: Option<Offset>,
    pub writer: Option<Holder>,
    pub glance: Glance,
    pub(super) changed_marks: OnceLock<Marks>,
    pub(super) mark_table: OnceLock<Marks>,
    /// The log is abandoned, and this handle has not tried to recover it.
    pub(super) awaits_recovery: bool,
    /// Blocks that, after an interrupted recovery, may be whole only in the control file.
    pub(super) patch: Option<Arc<Overlay>>,
}

impl View {
    pub fn state(&self) -> &State {
        &self.layout.state
    }

    pub fn settings(&self) -> &Settings {
        &self.state().settings
    }

    pub fn root(&self) -> &Root {
        &self.state().root
    }

    pub fn earliest_position(&self) -> u64 {
        self.settings().earliest_position
    }

    /// How a tentative log stands, as far as that is stored.
    pub fn tentative(&self) -> Option<Tentative> {
        let mut tentative = self.root().tentative?;
        tentative.absorb(self.last_commit.as_ref().and_then(|last| last.tentative));
        Some(tentative)
    }

    /// The same view of a tentative log, with no more than the records before `position`.
    pub fn up_to(self: &Arc<Self>, position: u64) -> Arc<Self> {
        if position >= self.next_position {
            return self.clone();
        }
        Arc::new(Self { next_position: position, mark_table: OnceLock::new(), ..(**self).clone() })
    }

    /// The sum of the lengths of all records before the view's end, trimmed ones included.
    pub fn record_bytes(&self) -> Result<u64> {
        let has_tentative = self.next_position < self.durable_end;
        Ok(if has_tentative { self.point_near(self.next_position)? } else { self.end() }.record_bytes)
    }

    /// The end of the last commit, which is past `next_position` while some records are unproven or tentative.
    pub fn end(&self) -> LogPoint {
        self.last_commit.as_ref().map_or(self.root().end, |last| last.end)
    }

    /// Where the active segment starts, or the next one would.
    pub fn active_start(&self) -> u64 {
        self.active.map_or(self.root().end.position, |active| active.segment.start.position)
    }

    /// Whether the log has gone on into the next segment, and the root is yet to say so.
    pub fn has_unrecorded_roll(&self) -> bool {
        self.active != self.root().active
    }

    /// The file of the active segment, or of its predecessor. `None` if it is missing.
    pub fn open_unsealed(&self, segment: Active) -> Result<Option<LogFile>> {
        let (root, first_position) = (self.root(), segment.segment.start.position);
        let is_next = root.active != Some(segment);
        let nonce = if is_next { segment.nonce } else { root.unnamed_nonce(first_position) };
        let overlay = self.patch.clone().filter(|_| root.patch.is_some_and(|patch| patch.in_next == is_next));
        Ok(self
            .folder
            .find_segment(first_position, nonce, Access::Read)?
            .map(|file| LogFile { overlay, ..file }))
    }

    /// A writer left the log in use, and is gone.
    pub fn is_abandoned(&self) -> bool {
        self.root().is_in_use() && self.writer.is_none()
    }

    /// Whether a file that this view refers to may have gone or changed by the time of `later`: through a trim,
    /// a recovery, the end of a segment without records, or a new place for the marks.
    pub fn may_have_lost_files(&self, later: &Self) -> bool {
        let front = |view: &Self| (view.earliest_position(), view.settings().first_segment);
        front(self) != front(later) || (self.root(), self.active) != (later.root(), later.active)
    }

    /// Fails if the log was truncated since. Files that were read for this view may then have been shortened or replaced.
    pub fn check_not_truncated(&self) -> Result<()> {
        let is_unchanged = self.glance.is_settled()
            && self.folder.live.glance(&*self.folder.disk)?.generation == self.glance.generation;
        if is_unchanged || self.folder.read_state()?.root.truncations() == self.root().truncations() {
            return Ok(());
        }
        let cause = format!(
            "truncation {} changed it while it was being read; try again",
            self.root().truncations() + 1
        );
        Err(Error::Corrupt { path: self.folder.disk.path().to_owned(), positions: 0..0, cause })
    }

    /// Whether `error` is about records that are trimmed, or whose loss was accepted.
    pub fn accepts(&self, error: &Error) -> bool {
        let Error::Corrupt { positions, .. } = error else { return false };
        let stored = positions.start.max(self.earliest_position())..positions.end;
        !positions.is_empty() && (stored.is_empty() || self.settings().gaps.covers(&stored))
    }

    /// Refuses a position that is neither a record's nor the next one.
    pub fn check(&self, position: u64) -> Result<()> {
        if position > self.next_position {
            return Err(self.beyond_end(position));
        }
        Error::check_position(position, self.earliest_position()..self.next_position)
    }

    /// The error for a position that this view does not reach.
    pub fn beyond_end(&self, position: u64) -> Error {
        let end = self.next_position;
        if self.tentative().is_none() || position >= self.durable_end {
            return Error::beyond_end(position, end);
        }
        Error::InvalidArgument(format!(
            "position {position} is not confirmed yet: this handle sees only the records before {end}"
        ))
    }
}
