//! Removing the oldest records.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::disk::Access;
use crate::format::names;
use crate::read::catalog::Catalog;
use crate::read::view::{Abandoned, View};
use crate::recovery;
use crate::segment::search::Goal;
use crate::store::folder::Folder;
use crate::store::maintenance::Maintenance;
use crate::{Error, Result};

/// What [`Log::trim`](crate::Log::trim) may remove. Going past any one bound makes a record eligible.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Trim {
    before: Option<u64>,
    max_records: Option<u64>,
    max_bytes: Option<u64>,
    max_age: Option<Duration>,
    exact: bool,
    dry_run: bool,
}

impl Trim {
    /// A trim that still needs a bound.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records below `position` are eligible.
    pub fn before(self, position: u64) -> Self {
        Self { before: Some(position), ..self }
    }

    /// All but the newest `records` are eligible.
    pub fn max_records(self, records: u64) -> Self {
        Self { max_records: Some(records), ..self }
    }

    /// All but the newest records whose own lengths add up to at most `bytes` are eligible.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// Records that arrived more than `age` ago are eligible.
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Removes every eligible record, not just whole segments of them. Those in a segment that stays
    /// can no longer be read, but their bytes remain on the drive.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Reports what would happen, and removes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What a trim did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TrimReport {
    /// Where the log starts now.
    pub earliest_position: u64,
    /// How many records went.
    pub removed_records: u64,
    /// Why some eligible records stayed, if any did.
    pub limited_by: Option<LimitedBy>,
}

/// What kept a trim from removing all eligible records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LimitedBy {
    /// They share a segment with records that must stay, or it is the active one.
    Segment,
}

impl fmt::Display for LimitedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment => f.pad("segment"),
        }
    }
}

pub(crate) fn trim(catalog: &Catalog, trim: Trim) -> Result<TrimReport> {
    if let Trim { before: None, max_records: None, max_bytes: None, max_age: None, .. } = trim {
        let complaint = "a trim needs a bound: before, max_records, max_bytes or max_age";
        return Err(Error::InvalidArgument(complaint.to_owned()));
    }
    let folder = &*catalog.folder;
    let mut maintenance = Maintenance::begin(folder)?;
    recovery::recover_if_abandoned(&mut maintenance)?;
    let view = catalog.view_with(Abandoned::StopAtProvenEnd)?;

    let eligible_end = eligible_end(catalog, &view, trim)?;
    let first_segment = segment_start(catalog, &view, eligible_end)?;
    let earliest_position =
        if trim.exact { eligible_end } else { first_segment.max(view.earliest_position()) };
    let report = TrimReport {
        earliest_position,
        removed_records: earliest_position - view.earliest_position(),
        limited_by: (earliest_position < eligible_end).then_some(LimitedBy::Segment),
    };
    if trim.dry_run {
        return Ok(report);
    }

    let control = &mut maintenance.control;
    if earliest_position > control.earliest_position || first_segment > control.first_segment {
        (control.earliest_position, control.first_segment) = (earliest_position, first_segment);
        control.tidy_ranges();
        maintenance.store()?;
        catalog.earliest_position.fetch_max(earliest_position, Relaxed);
    }
    // Removing files is slow, and a writer that has to roll is waiting for the lock.
    drop(maintenance);
    remove_leftovers(folder, first_segment, view.writer_pid.is_some())?;
    Ok(report)
}

/// The first record that must stay.
fn eligible_end(catalog: &Catalog, view: &View, trim: Trim) -> Result<u64> {
    let next_position = view.next_position;
    if let Some(before) = trim.before.filter(|&before| before > next_position) {
        return Err(Error::beyond_end(before, next_position));
    }
    let by_count = trim.max_records.map(|records| next_position.saturating_sub(records));
    let mut end = view.earliest_position().max(trim.before.max(by_count).unwrap_or(0));
    if let Some(bytes) = trim.max_bytes {
        end = catalog.find(view, end, Goal::BytesBefore(view.end().record_bytes.saturating_sub(bytes)))?;
    }
    if let Some(age) = trim.max_age {
        let age_ns = i64::try_from(age.as_nanos()).unwrap_or(i64::MAX);
        end = catalog.find(
            view,
            end,
            Goal::ArrivedFrom(catalog.folder.disk.now_ns().saturating_sub(age_ns)),
        )?;
    }
    Ok(end)
}

/// The start of the oldest segment that must stay so that `position` does. The head always stays.
fn segment_start(catalog: &Catalog, view: &View, position: u64) -> Result<u64> {
    let control = view.control();
    if position >= control.sealed_end() {
        return Ok(control.sealed_end());
    }
    Ok(catalog
        .sealed(view)?
        .iter()
        .copied()
        .rfind(|&first| first <= position)
        .unwrap_or(control.first_segment))
}

/// Removes the segments before `first_segment`, which the control file durably disowns.
pub(crate) fn remove_leftovers(folder: &Folder, first_segment: u64, mut keep_spare: bool) -> Result<()> {
    keep_spare &= folder.find_file(names::SPARE, Access::Read)?.is_none();
    for first in folder.list_segments()?.into_iter().take_while(|&first| first < first_segment) {
        let name = names::segment(first);
        if keep_spare && is_reusable(folder, &name)? && folder.rename(&name, names::SPARE).unwrap_or(false) {
            keep_spare = false;
        } else {
            folder.remove(&name)?;
        }
    }
    Ok(())
}

/// A file with a second name is somebody's backup.
fn is_reusable(folder: &Folder, name: &str) -> Result<bool> {
    folder.find_file(name, Access::Read)?.map_or(Ok(false), |file| Ok(file.metadata()?.links == 1))
}
