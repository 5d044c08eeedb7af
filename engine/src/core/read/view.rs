//! What is durable right now, pieced together from the control file and the live state or the head's slots.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::segments::SegmentCache;
use crate::core::recovery::{self, examine::examine, rewrite::read_patch};
use crate::core::store::file::{LogFile, Overlay};
use crate::core::store::folder::Folder;
use crate::core::store::live::{Glance, Notice};
use crate::core::store::maintenance::Maintenance;
use crate::format::commit::Commit;
use crate::format::control::{Control, Head};
use crate::format::marks::Marks;
use crate::format::names;
use crate::format::{LogPoint, Offset};
use crate::io::disk::{Access, Holder};
use crate::{Error, Result};

/// How long a live writer's notice may stay torn before the live state counts as damaged.
const TORN_PATIENCE: Duration = Duration::from_secs(5);

/// What to do about a head that its writer abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abandoned {
    /// Recover it if this process may write, else stop at the proven end.
    Recover,
    StopAtProvenEnd,
}

/// The control file's value, and the segment files that went with it.
pub struct Layout {
    pub control: Control,
    /// The first positions of the sealed segments, listed when first needed.
    pub sealed: OnceLock<Vec<u64>>,
}

pub struct View {
    pub folder: Arc<Folder>,
    pub(super) segments: Arc<SegmentCache>,
    pub layout: Arc<Layout>,
    /// The head's last durable commit. `None` if there is no head, or it has not been announced.
    pub head: Option<Arc<Commit>>,
    pub next_position: u64,
    /// Records after `next_position` that only recovery can vouch for.
    pub unproven_records: u64,
    /// Where the frames before those end, if `head` has them too.
    pub proven_offset: Option<Offset>,
    pub writer: Option<Holder>,
    pub glance: Glance,
    pub(super) mark_table: OnceLock<Marks>,
    /// The head is abandoned, and this handle has not tried to recover it.
    awaits_recovery: bool,
    /// Blocks of the head that, after an interrupted recovery, may be whole only in the control file.
    patch: Option<Arc<Overlay>>,
}

impl View {
    pub fn control(&self) -> &Control {
        &self.layout.control
    }

    pub fn earliest_position(&self) -> u64 {
        self.control().earliest_position
    }

    /// The end of the last commit, which is past `next_position` while some records are unproven.
    pub fn end(&self) -> LogPoint {
        self.head.as_ref().map_or(self.control().end, |head| head.end)
    }

    /// `None` if the head's file is missing.
    pub fn open_head(&self) -> Result<Option<LogFile>> {
        let file = self.folder.find_file(&names::segment(self.control().sealed_end()), Access::Read)?;
        Ok(file.map(|file| LogFile { overlay: self.patch.clone(), ..file }))
    }

    pub fn is_abandoned(&self) -> bool {
        self.control().has_open_head() && self.writer.is_none()
    }

    /// Whether a trim, or the roll of a head without records, lies between this view and `later`.
    pub fn may_have_lost_files(&self, later: &Self) -> bool {
        let (before, now) = (self.control(), later.control());
        let head_was_empty = self.next_position == before.sealed_end();
        (before.earliest_position, before.first_segment) != (now.earliest_position, now.first_segment)
            || head_was_empty && before.head != now.head
    }

    /// Whether `error` is about records that are trimmed, or whose loss was accepted.
    pub fn accepts(&self, error: &Error) -> bool {
        let Error::Corrupt { positions, .. } = error else { return false };
        let stored = positions.start.max(self.earliest_position())..positions.end;
        !positions.is_empty() && (stored.is_empty() || self.control().gaps.covers(&stored))
    }

    /// Refuses a position that is neither a record's nor the next one.
    pub fn check(&self, position: u64) -> Result<()> {
        match self.earliest_position() {
            earliest_position if position < earliest_position => {
                Err(Error::Trimmed { position, earliest_position })
            }
            _ if position > self.next_position => Err(Error::beyond_end(position, self.next_position)),
            _ => Ok(()),
        }
    }
}

/// Takes a view without any lock, by starting over whenever something changed meanwhile.
pub struct Loader<'a> {
    pub folder: &'a Arc<Folder>,
    pub segments: &'a Arc<SegmentCache>,
    pub previous: Option<Arc<View>>,
    pub abandoned: Abandoned,
    pub read_unproven: bool,
}

impl Loader<'_> {
    pub fn load(mut self) -> Result<Arc<View>> {
        let wants_recovery = self.abandoned == Abandoned::Recover;
        let mut torn_since = None;
        loop {
            let (glance, writer) = self.look()?;
            let unchanged =
                self.previous.as_ref().filter(|previous| is_same_generation(previous.glance, glance));
            if let Some(previous) = unchanged
                && (previous.glance, previous.writer) == (glance, writer)
                && !(previous.awaits_recovery && self.abandoned == Abandoned::Recover)
            {
                return Ok(previous.clone());
            }
            let layout = match unchanged {
                Some(previous) => previous.layout.clone(),
                None => Arc::new(Layout { control: self.folder.read_control()?, sealed: OnceLock::new() }),
            };
            let next_position = layout.control.end.position;
            let mark_table = OnceLock::new();
            let mut view = View {
                layout,
                head: None,
                next_position,
                unproven_records: 0,
                proven_offset: None,
                writer,
                glance,
                mark_table,
                folder: self.folder.clone(),
                segments: self.segments.clone(),
                awaits_recovery: false,
                patch: None,
            };
            let complete = self.find_head(&mut view);
            // A failure of our own recovery is no race, and starting over would hide it.
            if let Err(error @ Error::Stopped { .. }) = complete {
                return Err(error);
            }
            let (glance_after, writer_after) = self.look()?;
            if (glance_after.generation, writer_after) != (glance.generation, writer) {
                continue;
            }
            if complete? {
                view.awaits_recovery = view.is_abandoned() && !wants_recovery;
                return Ok(Arc::new(view));
            }
            self.wait_for_notice(*torn_since.get_or_insert_with(Instant::now))?;
        }
    }

    /// The live state comes first: a follower that then sleeps on its pulse misses nothing after it.
    fn look(&self) -> Result<(Glance, Option<Holder>)> {
        Ok((self.folder.live.glance(&*self.folder.disk)?, self.folder.live_writer()?))
    }

    /// False if the view has to be taken again.
    fn find_head(&mut self, view: &mut View) -> Result<bool> {
        match view.control().head {
            None => Ok(true),
            Some(head) if head.open && view.writer.is_some() => self.announced_head(view, head),
            Some(head) if head.open && self.recover()? => Ok(false),
            Some(head) => self.resting_head(view, head).map(|()| true),
        }
    }

    fn announced_head(&self, view: &mut View, head: Head) -> Result<bool> {
        match self.folder.live.notice(&*self.folder.disk)? {
            Notice::Commit(Some(commit)) if commit.segment == head.segment => {
                view.next_position = commit.end.position;
                view.head = Some(commit.into());
                Ok(true)
            }
            // An older notice means that the head is new and empty. A newer one, that it has rolled.
            Notice::Commit(commit) => {
                Ok(commit.is_none_or(|commit| commit.end.position <= view.next_position))
            }
            Notice::Torn => Ok(false),
        }
    }

    /// False if this handle may not.
    fn recover(&mut self) -> Result<bool> {
        if self.abandoned == Abandoned::StopAtProvenEnd || self.folder.failure().is_some() {
            return Ok(false);
        }
        match Maintenance::begin(self.folder).and_then(|mut lock| recovery::recover_if_abandoned(&mut lock)) {
            Err(Error::Io { error, .. })
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                self.abandoned = Abandoned::StopAtProvenEnd;
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    fn resting_head(&self, view: &mut View, head: Head) -> Result<()> {
        view.patch = read_patch(self.folder, view.control())?.map(Arc::new);
        let findings = examine(view.control(), head, view.open_head()?.as_ref())?;
        let found = findings.last.end.position;
        // Whatever was trimmed, acknowledged or seen was durable, whether or not a slot says so.
        let known = [
            findings.last.proven_position,
            view.earliest_position(),
            view.control().known_end(),
            self.folder.acknowledged.load(Acquire),
            self.previous.as_ref().map_or(0, |previous| previous.next_position),
        ];
        let known = known.into_iter().max().unwrap_or(0);
        // A commit is durable as a whole, so one durable record vouches for all of it.
        let is_unproven = known == findings.last.proven_position && !findings.last.is_proven();
        view.next_position = if is_unproven && !self.read_unproven { known } else { known.max(found) };
        view.unproven_records = found.saturating_sub(view.next_position);
        let proven =
            findings.before_last.filter(|before| before.end.position == view.next_position && head.open);
        let last = proven.unwrap_or(findings.last);
        view.proven_offset = (last.end.position > view.next_position).then_some(last.proven_offset);
        view.head = Some(Arc::new(last));
        Ok(())
    }

    fn wait_for_notice(&self, since: Instant) -> Result<()> {
        match since.elapsed() {
            waited if waited < Duration::from_millis(1) => std::thread::yield_now(),
            waited if waited < TORN_PATIENCE => std::thread::sleep(Duration::from_millis(1)),
            _ => {
                return Err(Error::Corrupt {
                    path: self.folder.path(names::LIVE),
                    positions: 0..0,
                    cause: "it was changed or removed under a live writer; restart the writer".to_owned(),
                });
            }
        }
        Ok(())
    }
}

fn is_same_generation(before: Glance, now: Glance) -> bool {
    before.is_settled() && before.generation == now.generation
}
