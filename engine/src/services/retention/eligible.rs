//! Which records the bounds let go, and which the consumers still need.

use super::cut::{self, Cut, Front};
use crate::core::read::view::View;
use crate::core::segment::search::Goal;
use crate::format::LogPoint;
use crate::format::bookmark::Kind;
use crate::io::thread::Width;
use crate::io::wait::uninterrupted;
use crate::policy::{between, nanoseconds};
use crate::services::consumers::dir::BookmarkDir;
use crate::services::spread::spread;
use crate::{Clock, Error, LimitedBy, Result, Retention};

/// What the bookmarks and the archive say about the front of the log.
pub struct Floors {
    /// The first record that any consumer or group has not finished. `None` if there are none of those.
    pub unfinished: Option<u64>,
    /// The first that no trim may remove, and who holds it.
    pub held: Option<(u64, LimitedBy)>,
}

impl Floors {
    pub fn of_archive(view: &View) -> Self {
        let archive = view.settings().archiving.current.as_ref();
        Self { unfinished: None, held: archive.map(|archive| (archive.floor(), LimitedBy::Archive)) }
    }

    pub fn read(view: &View) -> Result<Self> {
        Self::with_bookmarks(Self::of_archive(view), view)
    }

    pub fn of_consumers(view: &View) -> Result<Self> {
        Self::with_bookmarks(Self { unfinished: None, held: None }, view)
    }

    /// A bookmark that cannot be read is an error, because it may have a hold.
    fn with_bookmarks(mut floors: Self, view: &View) -> Result<Self> {
        let Some(dir) = BookmarkDir::open(&view.folder, view.settings().log_id, false)? else {
            return Ok(floors);
        };
        let names = dir.list()?;
        let read = |(name, kind): &(String, Kind)| -> Result<_> {
            Ok(dir.read_proven(name, *kind)?.map(|copies| copies.map(|copy| (copy.floor(), copy.hold))))
        };
        // A trim holds its locks meanwhile, so the host's interrupt hook must not run.
        for ((name, _), copies) in
            names.iter().zip(uninterrupted(|| spread(view, &names, Width::Narrow, read))?)
        {
            copies?.into_iter().flatten().for_each(|(floor, hold)| floors.add(name, floor, hold));
        }
        Ok(floors)
    }

    pub fn add(&mut self, name: &str, floor: u64, hold: bool) {
        self.unfinished = Some(self.unfinished.map_or(floor, |lowest| lowest.min(floor)));
        if hold && self.held.as_ref().is_none_or(|(lowest, _)| floor < *lowest) {
            self.held = Some((floor, LimitedBy::Consumer(name.to_owned())));
        }
    }
}

/// The first record from `from` on that no bound lets go at the time `now_ns`. If that lies behind a
/// hold, the answer may be as early as the end of the first segment that is held.
pub fn eligible_end(view: &View, from: u64, bounds: &Retention, floors: &Floors, now_ns: i64) -> Result<u64> {
    let by_count = bounds.max_records.map(|records| view.next_position.saturating_sub(records));
    let by_consumers =
        floors.unfinished.filter(|_| bounds.consumed).map(|floor| floor.min(view.next_position));
    let mut end = from.max(view.earliest_position()).max(by_count.max(by_consumers).unwrap_or(0));
    if let Some(bytes) = bounds.max_bytes {
        end = end.max(view.find(end, Goal::BytesBefore(view.record_bytes()?.saturating_sub(bytes)))?);
    }
    if let Some(age) = bounds.max_age {
        let oldest_ns = now_ns.saturating_sub(nanoseconds(age));
        // By the writer's clock a record must be young on both counts, which is what capping its timestamp means.
        end = end.max(view.find(end, Goal::ArrivedFrom(oldest_ns))?);
        end = pass_misdated(view, end, oldest_ns)?;
        if bounds.clock == Clock::Writer {
            // Timestamps have no order, so this search opens each segment that it passes. Those behind
            // a hold stay, and every pass would open them again.
            let held = floors.held.as_ref().map_or(u64::MAX, |(held, _)| *held);
            end = end.max(view.find_up_to(end, held, Goal::WrittenFrom(oldest_ns))?);
        }
    }
    Ok(end)
}

/// Moves `end` past the segments whose records are dated in the future, but arrived before `oldest_ns`.
fn pass_misdated(view: &View, mut end: u64, oldest_ns: i64) -> Result<u64> {
    while end < view.next_position && view.end().arrival_ns > view.folder.disk.now_ns() {
        if view.believable_arrival_ns(&view.point_near(end)?)? >= oldest_ns {
            break;
        }
        match view.segment_at(end) {
            Err(Error::Corrupt { .. }) => break,
            segment => end = segment?.commit.end.position.min(view.next_position),
        }
    }
    Ok(end)
}

/// With `seals_active` it counts on the active segment being sealed first.
pub fn cut(view: &View, eligible_end: u64, exact: bool, floors: &Floors, seals_active: bool) -> Result<Cut> {
    let settings = view.settings();
    let mut segment_starts =
        [&[settings.first_segment], view.sealed()?, &[view.root().sealed_end()]].concat();
    segment_starts.extend(seals_active.then_some(view.next_position));
    let holder = floors.held.as_ref().map(|(floor, holder)| (*floor, holder));
    let front =
        Front { earliest_position: settings.earliest_position, segment_starts: &segment_starts, holder };
    let cut = cut::cut(&front, eligible_end, exact);
    let position = cut.report.earliest_position;
    if !view.root().is_replica || position <= settings.earliest_position || position >= view.durable_end {
        return Ok(cut);
    }
    // A new replica is sent whole batches, so the rest of a split one would never reach it.
    let batch_start = view.segment_at(position)?.batch_start(&mut view.window(), position)?;
    if batch_start >= position {
        return Ok(cut);
    }
    let mut whole = cut::cut(&front, batch_start, exact);
    whole.report.limited_by = cut.report.limited_by.or(Some(LimitedBy::Batch));
    Ok(whole)
}

/// Whether the newest record was past the age bound as it arrived. `None` if the log is empty.
pub fn expires_on_arrival(view: &View, policy: &Retention) -> Result<Option<bool>> {
    let Some(age) = policy.max_age.filter(|_| policy.clock == Clock::Writer) else { return Ok(Some(false)) };
    if view.earliest_position() >= view.next_position {
        return Ok(None);
    }
    let newest = view.point_near(view.next_position - 1)?;
    let arrival_ns = view.believable_arrival_ns(&newest)?;
    Ok(Some(between(retention_time_ns(view, &newest, policy.clock)?, arrival_ns) > age))
}

/// The time from which the age of the record at `point` counts.
pub fn retention_time_ns(view: &View, point: &LogPoint, clock: Clock) -> Result<i64> {
    // A group's pending record can lie past the view's end.
    let has_timestamp = clock == Clock::Writer && point.position < view.next_position;
    let timestamp_ns = if has_timestamp { view.timestamp_at(point.position)? } else { None };
    Ok(view.believable_arrival_ns(point)?.min(timestamp_ns.unwrap_or(i64::MAX)))
}
