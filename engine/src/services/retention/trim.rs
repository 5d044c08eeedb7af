//! Removing the oldest records.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::cut::Cut;
use super::eligible::{self, Floors, eligible_end};
use crate::core::commit::Writer;
use crate::core::read::load::Abandoned;
use crate::core::read::view::View;
use crate::core::read::views::{ATTEMPTS, Views};
use crate::core::store::control::Update;
use crate::core::store::file::LogFile;
use crate::core::store::folder::segments_among;
use crate::core::store::leftovers::{clear_abandoned_compression, remove_leftovers};
use crate::core::store::locks::{PATIENCE, Waiting};
use crate::format::names;
use crate::io::disk::{Access, Lock};
use crate::{Error, Result, Retention};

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
    /// This consumer or group holds them.
    Consumer(String),
    /// They have not been archived, or the archive is damaged.
    Archive,
    /// The log is a replica, and they share a batch with records that must stay.
    Batch,
}

impl fmt::Display for LimitedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment => f.pad("segment"),
            Self::Archive => f.pad("archive"),
            Self::Batch => f.pad("batch"),
            Self::Consumer(name) => write!(f, "consumer:{name}"),
        }
    }
}

pub(crate) fn trim(views: &Views, writer: Option<&Writer>, trim: Trim) -> Result<TrimReport> {
    let Trim { before, max_records, max_bytes, max_age, exact, dry_run } = trim;
    let bounds = Retention { max_records, max_bytes, max_age, exact, ..Retention::new(None) };
    if before.is_none() && !bounds.has_bound() {
        let complaint = "a trim needs a bound: before, max_records, max_bytes or max_age";
        return Err(Error::InvalidArgument(complaint.to_owned()));
    }
    loop {
        let (trimming, mut view) = begin(views, writer)?;
        let cut = plan(views, &mut view, before.unwrap_or(0), &bounds, false)?;
        if dry_run {
            return Ok(cut.report);
        }
        // A truncation since the view voids the plan. A later one cannot reach below what is confirmed here, and a
        // reset needs the right to trim. The earliest position counts as confirmed, so storing it stores this too.
        let confirm =
            |writer: &Writer| writer.confirm(cut.report.earliest_position, Some(view.root().truncations()));
        if writer.filter(|writer| writer.is_tentative).map_or(Ok(true), confirm)? {
            return carry_out(views, trimming, &view, cut);
        }
    }
}

/// Lets `reset` remove all records and go on at `position`, unless a hold or the archive is in the way.
pub(crate) fn everything(
    views: &Views,
    writer: &Writer,
    position: u64,
    reset: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (trimming, view) = begin(views, Some(writer))?;
    if let Some((held, holder)) =
        Floors::read(&view)?.held.filter(|(held, _)| *held.max(&view.earliest_position()) < position)
    {
        let advice = match holder {
            LimitedBy::Consumer(name) => {
                format!("{name:?} holds the records from {held} on; drop its hold first")
            }
            _ => format!("its archive ends at {held}, and an archive has no holes; unset it first"),
        };
        return Err(Error::InvalidArgument(format!("cannot reset the log to position {position}: {advice}")));
    }
    reset()?;
    drop(trimming);
    remove_trimmed(views, &*views.view()?, position, position)
}

/// The right to trim. A cut is planned and stored under it, and it keeps new holds out.
pub(super) struct Trimming {
    pub update: Update,
    _no_new_holds: LogFile,
}

pub(super) fn begin(views: &Views, writer: Option<&Writer>) -> Result<(Trimming, Arc<View>)> {
    // This also recovers the log, which cannot be done under the lock.
    if views.sees_tentative {
        views.view()?
    } else {
        views.stored_view()?
    };
    writer.map_or_else(|| views.await_recorded_roll(), Writer::await_recorded)?;
    let control = views.folder.open_file(names::CONTROL, Access::Read)?;
    let mut waiting = Waiting::new(Some(PATIENCE));
    while !control.try_lock(Lock::Trim)? {
        // Closing waits for the writer's own pass, and must not wait for a stopped consumer through it.
        views.folder.check_open().and_then(|()| waiting.pause(&control, Lock::Trim))?;
    }
    let trimming = Trimming { update: Update::of_settings(&views.folder)?, _no_new_holds: control };
    Ok((trimming, view_while_trimming(views)?))
}

fn view_while_trimming(views: &Views) -> Result<Arc<View>> {
    let view = views.view_with(Abandoned::Poll)?;
    Ok(if views.sees_tentative { view } else { view.up_to(view.stored_end) })
}

/// It replaces `view` if a truncation has made its files look damaged.
pub(super) fn plan(
    views: &Views,
    view: &mut Arc<View>,
    before: u64,
    bounds: &Retention,
    seals_active: bool,
) -> Result<Cut> {
    let plan_in = |view: &View| {
        if before > view.next_position {
            return Err(view.beyond_end(before));
        }
        let floors = Floors::read(view)?;
        let end = eligible_end(view, before, bounds, &floors, view.folder.disk.now_ns())?;
        eligible::cut(view, end, bounds.exact, &floors, seals_active)
    };
    for _ in 1..ATTEMPTS {
        match plan_in(view) {
            Err(Error::Corrupt { .. }) if view.check_not_truncated().is_err() => {
                *view = view_while_trimming(views)?
            }
            planned => return planned,
        }
    }
    plan_in(view)
}

/// The new earliest position is durable before any file goes.
pub(super) fn carry_out(views: &Views, mut trimming: Trimming, view: &View, cut: Cut) -> Result<TrimReport> {
    let settings = &mut trimming.update.settings;
    settings.earliest_position = settings.earliest_position.max(cut.report.earliest_position);
    settings.first_segment = settings.first_segment.max(cut.first_segment);
    settings.tidy_ranges();
    if settings != view.settings() {
        trimming.update.store()?;
    }
    // Removing files is slow, and others may be waiting for the locks.
    drop(trimming);
    remove_trimmed(views, view, cut.report.earliest_position, cut.first_segment).map(|()| cut.report)
}

/// Removes the files that a trim or a reset has disowned.
pub(crate) fn remove_trimmed(
    views: &Views,
    view: &View,
    earliest_position: u64,
    first_segment: u64,
) -> Result<()> {
    views.earliest_position.fetch_max(earliest_position, Relaxed);
    // A file that is still open would keep its space.
    views.close_segments();
    let names = views.folder.list()?;
    let segments = segments_among(&names, view.root());
    remove_leftovers(&views.folder, view.root(), &segments, first_segment, view.writer.is_some())?;
    clear_abandoned_compression(&views.folder, &names)
}
