//! Reads a stretch of the log from the drive, trusting no cache, and notes all that is wrong.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::core::segment::blocks::Blocks;
use crate::core::segment::scanner::{Check, Content, Scanner};
use crate::core::segment::{
    Segment,
    slots::{self, ReadError, Slot},
};
use crate::core::store::control::Copies;
use crate::core::store::file::LogFile;
use crate::core::store::mark_pages::{self, Health};
use crate::core::store::notes;
use crate::core::store::two_copies::TwoCopyValue;
use crate::format::commit::{COMMIT_SLOTS, FRAMES_START, Identity, SEAL_SLOTS};
use crate::format::names;
use crate::format::ranges::Ranges;
use crate::io::disk::Access;
use crate::io::wait::check_interrupt;
use crate::services::consumers::dir::BookmarkDir;
use crate::services::consumers::group::survey;
use crate::services::pace::Pace;
use crate::{Error, Progress, Result, limits};

/// A slot or a copy that is being written looks damaged, but not this often in a row.
const ATTEMPTS: usize = 20;
const ONE_COPY: &str = "one of its two copies is unreadable; a scrub with write access rewrites it";

pub struct Finding {
    /// Always [`Error::Corrupt`].
    pub error: Error,
    pub path: PathBuf,
    /// The first position of the segment that it is in. `None` for damage to the other files.
    pub segment: Option<u64>,
    pub positions: Range<u64>,
    pub bytes: Range<u64>,
}

impl Finding {
    pub fn overlaps(&self, positions: &Ranges) -> bool {
        positions.next_from(self.positions.start).is_some_and(|next| next.start < self.positions.end)
    }

    /// Takes in `next` if no readable record lies between the two.
    fn absorb(&mut self, next: &Self) -> bool {
        let are_frames =
            !self.bytes.is_empty() && self.path == next.path && self.bytes.end <= next.bytes.start;
        if !are_frames || self.positions.end != next.positions.start {
            return false;
        }
        (self.positions.end, self.bytes.end) = (next.positions.end, next.bytes.end);
        if let Error::Corrupt { positions, .. } = &mut self.error {
            positions.end = next.positions.end;
        }
        true
    }
}

pub struct Inspection<'a> {
    views: &'a Views,
    /// The records from here on were tentative when it began. A truncation may give their positions to others.
    tentative_from: u64,
    /// How often truncations have made it go back in the current segment.
    setbacks: usize,
    /// The first [`limits::GAPS`] of the `places`.
    pub findings: Vec<Finding>,
    pub places: usize,
    pub damaged: Ranges,
    pub progress: Progress,
}

impl<'a> Inspection<'a> {
    /// Inspects those of `positions` that the log has now.
    pub fn run(views: &'a Views, positions: Range<u64>, pace: Pace<'_>) -> Result<Self> {
        let view = views.view()?;
        let wanted = positions.start.max(view.earliest_position())..positions.end.min(view.next_position);
        let progress =
            Progress { total_records: wanted.end.saturating_sub(wanted.start), ..Default::default() };
        let tentative_from = view.tentative().map_or(u64::MAX, |_| view.next_position);
        let mut inspection = Self {
            views,
            tentative_from,
            setbacks: 0,
            findings: Vec::new(),
            places: 0,
            damaged: Ranges::default(),
            progress,
        };
        let mut position = wanted.start;
        while position < wanted.end {
            let view = views.view()?;
            let from = position.max(view.earliest_position()).min(wanted.end);
            inspection.progress.records = from - wanted.start;
            view.forget_seals();
            position = match view.segment_at(from) {
                _ if from == wanted.end => from,
                Ok(segment) => inspection.check_segment(&view, &segment, from..wanted.end, pace)?,
                Err(error) => {
                    let first = unusable_segment(&view, from, &error);
                    inspection.note(error, first, 0..u64::MAX)?.max(from + 1)
                }
            };
        }
        inspection.progress.records = progress.total_records;
        Ok(inspection)
    }

    /// Replaces what is known about the damaged positions, and about `others`, by a new look at them.
    pub fn look_again(&mut self, others: &Ranges) -> Result<()> {
        let mut suspects = std::mem::take(&mut self.damaged);
        others.as_slice().iter().for_each(|positions| suspects.insert(positions.clone()));
        self.findings.retain(|finding| finding.positions.is_empty());
        for positions in suspects.as_slice() {
            let again = Self::run(self.views, positions.clone(), &mut |_| check_interrupt())?;
            again.damaged.as_slice().iter().for_each(|positions| self.damaged.insert(positions.clone()));
            for finding in again.findings {
                let is_known =
                    |known: &Finding| (&known.path, &known.positions) == (&finding.path, &finding.positions);
                if self.findings.len() < limits::GAPS && !self.findings.iter().any(is_known) {
                    self.findings.push(finding);
                }
            }
        }
        self.findings.sort_by_key(|finding| finding.segment);
        Ok(())
    }

    pub fn check_control(&mut self) -> Result<()> {
        let folder = &self.views.folder;
        let has_all_copies = || {
            let (copies, state) = (Copies::load(folder, &folder.control)?, folder.read_state()?);
            let notes = state.root.tentative.map(|_| notes::load(&folder.control)).transpose()?;
            let has_both =
                copies.root.iter().chain(&notes).chain([&copies.settings]).all(TwoCopyValue::has_both_copies);
            Ok(has_both && mark_pages::load(&folder.control, &state)?.1 != Health::LacksCopy)
        };
        if !holds_at_last(has_all_copies)? {
            self.note(folder.control.corrupt(0..0, ONE_COPY), None, 0..0)?;
        }
        match self.views.with_view(|view| view.marks().map(drop)) {
            Err(error) => self.note(error, None, 0..0).map(drop),
            Ok(()) => Ok(()),
        }
    }

    /// An active segment that is empty or wholly trimmed has no position to be found by, yet its slots say
    /// where the log ends.
    pub fn check_bare_active(&mut self) -> Result<()> {
        let view = self.views.view()?;
        let is_bare = view.earliest_position().max(view.active_start()) >= view.durable_end;
        let Some(active) = view.active.filter(|_| is_bare) else { return Ok(()) };
        let Some(file) = view.open_unsealed(active)? else { return Ok(()) };
        self.check_slots(&view, &file, active.segment, |now| {
            now.active.is_some_and(|now| now.segment == active.segment)
        })
    }

    pub fn check_bookmarks(&mut self) -> Result<()> {
        let folder = &self.views.folder;
        let Some(dir) = BookmarkDir::open(folder, self.views.view()?.settings().log_id, false)? else {
            return Ok(());
        };
        for (name, kind) in dir.list()? {
            let path = folder.path(names::CONSUMERS).join(names::bookmark(&name, kind));
            let cause = ONE_COPY.to_owned();
            let read = || {
                dir.read(&name, kind)?;
                dir.find_journal(&name, kind, Access::Read)?
                    .iter()
                    .try_for_each(|file| survey::load(file).map(drop))
            };
            match read().and_then(|_| holds_at_last(|| dir.has_both_copies(&name, kind))) {
                Ok(true) => continue,
                Ok(false) => self.note(Error::Corrupt { path, positions: 0..0, cause }, None, 0..0)?,
                Err(error) => self.note(error, None, 0..0)?,
            };
        }
        Ok(())
    }

    /// Returns the position after the segment, or the one from which it has to be checked with a new view.
    fn check_segment(
        &mut self,
        view: &View,
        segment: &Segment,
        wanted: Range<u64>,
        pace: Pace<'_>,
    ) -> Result<u64> {
        let commit = &*segment.commit;
        let first = commit.segment.start.position;
        self.check_slots(view, &segment.file, commit.segment, |now| now.settings().first_segment <= first)?;
        self.check_table(segment)?;
        let mut window = view.window();
        let mut scanner = Scanner::near(segment, &mut window, wanted.start)?;
        let records_before = self.progress.records;
        while scanner.at < commit.end_offset
            && (scanner.position < wanted.end || wanted.end == commit.end.position)
        {
            let before = self.progress;
            let mut searching = |bytes| pace(Progress { bytes: before.bytes + bytes as u64, ..before });
            let stretch =
                scanner.step_or_search(segment, &mut window, |_| Check::Everything, &mut searching)?;
            let Range { start, end } = stretch.bytes;
            if let Content::Damaged = stretch.content {
                if self.is_set_back(view) {
                    return Ok(stretch.positions.start.max(wanted.start));
                }
                self.note(segment.damage(&window, start, stretch.positions), Some(first), start.0..end.0)?;
            }
            self.progress.bytes += (end - start) as u64;
            self.progress.records =
                records_before + scanner.position.clamp(wanted.start, wanted.end) - wanted.start;
            pace(self.progress)?;
        }
        if scanner.position < commit.end.position.min(wanted.end) {
            if self.is_set_back(view) {
                return Ok(scanner.position.max(wanted.start));
            }
            let lost = scanner.position..commit.end.position;
            self.note(segment.damage(&window, scanner.at, lost), Some(first), 0..FRAMES_START.0)?;
        }
        self.setbacks = 0;
        Ok(commit.end.position)
    }

    /// A truncation moves the last confirmed frames into the segment's seal, so in an older view they look damaged.
    fn is_set_back(&mut self, view: &View) -> bool {
        let is_truncated = view.tentative().is_some() && view.check_not_truncated().is_err();
        self.setbacks += usize::from(is_truncated);
        is_truncated && self.setbacks <= ATTEMPTS
    }

    /// A compressed segment is readable with one copy of its table, so no frame would show the loss of the other.
    fn check_table(&mut self, segment: &Segment) -> Result<()> {
        let first = segment.commit.segment.start.position;
        if let Some(blocks) = Blocks::of(&segment.file, &segment.commit)
            && let Some(at) = blocks.damaged_page()?
            && self.views.view()?.settings().first_segment <= first
        {
            let cause = format!("the copy of its table of compressed blocks at byte {} is unreadable", at.0);
            self.note(segment.file.corrupt(0..0, cause), Some(first), 0..0)?;
        }
        Ok(())
    }

    /// The commit slots of a sealed segment are dead, and those of an abandoned active segment may be torn.
    /// Unless the file `is_still_used` afterwards, it may have been recycled meanwhile.
    fn check_slots(
        &mut self,
        view: &View,
        file: &LogFile,
        identity: Identity,
        is_still_used: impl Fn(&View) -> bool,
    ) -> Result<()> {
        let is_active =
            view.active.iter().chain(&view.root().active).any(|active| active.segment == identity);
        let split = view.root().truncation.and_then(|truncation| truncation.split);
        let pairs = match (is_active, view.is_abandoned()) {
            _ if split.is_some_and(|split| split.first_position == identity.start.position) => &[],
            (false, _) => &[SEAL_SLOTS][..],
            (true, false) => &[SEAL_SLOTS, COMMIT_SLOTS],
            (true, true) => &[],
        };
        for &pair in pairs {
            // A busy writer always has one slot in flight, so each is looked for by itself.
            let mut seen = [false; 2];
            let both_readable = holds_at_last(|| {
                let is_readable = |slot: Slot| match slot {
                    Slot::Commit(commit) => commit.segment.start.position == identity.start.position,
                    Slot::Unused(_) => is_active,
                    Slot::Unreadable => false,
                };
                let readable =
                    slots::read(file, pair, identity.log_id, ReadError::IsDamage)?.map(is_readable);
                seen = [seen[0] || readable[0], seen[1] || readable[1]];
                Ok(seen == [true; 2])
            })?;
            let is_as_it_was =
                |now: Arc<View>| now.root().truncations() == view.root().truncations() && is_still_used(&now);
            if !both_readable && is_as_it_was(self.views.view()?) {
                let cause = format!("a commit record in the two slots from byte {} is unreadable", pair.0);
                self.note(file.corrupt(0..0, cause), Some(identity.start.position), 0..0)?;
            }
        }
        Ok(())
    }

    /// Keeps a finding, unless a trim or an accepted gap explains it, and without its tentative records. Returns the
    /// position after it.
    fn note(&mut self, mut error: Error, segment: Option<u64>, bytes: Range<u64>) -> Result<u64> {
        let Error::Corrupt { path, positions, .. } = &mut error else { return Err(error) };
        let (path, end) = (path.clone(), positions.end);
        if end > self.tentative_from && positions.start >= self.tentative_from {
            return Ok(end);
        }
        positions.end = end.min(self.tentative_from);
        let positions = positions.clone();
        let view = self.views.view()?;
        let mut lost = Ranges::default();
        lost.insert(positions.clone());
        view.settings()
            .gaps
            .as_slice()
            .iter()
            .chain([&(0..view.earliest_position())])
            .for_each(|gone| lost.remove(gone));
        let explained = if positions.is_empty() {
            !bytes.is_empty() && end < view.earliest_position()
        } else {
            lost.as_slice().is_empty()
        };
        if !explained {
            lost.as_slice().iter().for_each(|positions| self.damaged.insert(positions.clone()));
            let finding = Finding { positions, error, path, segment, bytes };
            if !self.findings.last_mut().is_some_and(|last| last.absorb(&finding)) {
                self.places += 1;
                self.findings.extend((self.places <= limits::GAPS).then_some(finding));
            }
        }
        Ok(end)
    }
}

/// The first position of the segment that should hold `position`, and that failed with `error`.
fn unusable_segment(view: &View, position: u64, error: &Error) -> Option<u64> {
    let mut unsealed =
        view.active.iter().chain(&view.root().active).map(|active| active.segment.start.position);
    // A sealed segment that cannot be opened is lost as a whole.
    let lost = if let Error::Corrupt { positions, .. } = error { Some(positions.start) } else { None };
    unsealed.find(|&first| first <= position).or(lost)
}

fn holds_at_last(mut check: impl FnMut() -> Result<bool>) -> Result<bool> {
    for _ in 0..ATTEMPTS {
        if check()? {
            return Ok(true);
        }
    }
    Ok(false)
}
