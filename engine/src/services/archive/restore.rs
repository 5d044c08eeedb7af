//! Making a new log from a chain, and taking the chain over.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::target::Target;
use crate::core::commit::encode::builder::Builder;
use crate::core::ids::sorter::{Sorter, TableMaker};
use crate::core::upkeep::create::NewLog;
use crate::format::LogPoint;
use crate::format::archiving::StoredArchive;
use crate::format::ids::window::IdWindow;
use crate::format::ids::{Missing, Secret, StoredIds};
use crate::format::marks::Marks;
use crate::format::object::Object;
use crate::format::policy::StoredPolicy;
use crate::format::root::Root;
use crate::format::settings::Settings;
use crate::io::wait::uninterrupted;
use crate::policy::between;
use crate::services::archive::chain::Chain;
use crate::services::archive::chain::fetch::Fetcher;
use crate::services::archive::chain::times::CLOCK_GRACE_NS;
use crate::services::pace::Pace;
use crate::{Error, LogId, Origin, Progress, Result, limits};

/// How far a restore goes. It always ends with a whole batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestoreTo {
    /// All that the archive has.
    End,
    /// The batches that lie wholly before this position.
    Before(u64),
    /// The records that arrived at or before this instant, in nanoseconds since the Unix epoch.
    Until(i64),
    /// The end, after fencing the archive's owner. The new log goes on in the same archive.
    TakeOver,
}

/// What a restore made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The new log's identity.
    pub id: LogId,
    /// The log that it forked from.
    pub origin_id: LogId,
    /// Its first position.
    pub earliest_position: u64,
    /// One past its last, which is where it forked.
    pub next_position: u64,
    /// The archive does not know the marks as of that position, so the new log has lost its marks.
    pub marks_lost: bool,
    /// The log has ids, and the archive starts within the id window, so the ids of earlier records are lost. The new
    /// log refuses new ids until that is [accepted](crate::Log::accept_loss), or the window has passed.
    pub ids_lost: bool,
    /// The log has a retention policy, which does not run until it is set again.
    pub retention_paused: bool,
}

pub fn restore(chain: &Arc<Chain>, target: &Target, to: RestoreTo, pace: Pace<'_>) -> Result<RestoreReport> {
    let listing = chain.list_existing()?;
    if listing.has_expired() {
        return Err(chain.expired(listing.sequences.start, 0..0));
    }
    match restore_from(chain, listing.sequences.clone(), target, to, pace) {
        Err(error) if chain.is_prunes_work(&error, &listing)? => Err(overtaken(chain)),
        result => result,
    }
}

fn overtaken(chain: &Chain) -> Error {
    chain.failed("a prune has overtaken this restore; run it again")
}

fn restore_from(
    chain: &Arc<Chain>,
    sequences: Range<u64>,
    target: &Target,
    to: RestoreTo,
    pace: Pace<'_>,
) -> Result<RestoreReport> {
    let last = chain.first_extent(sequences.end - 1..sequences.end)?.map(|(_, extent)| extent);
    let disk = target.disk();
    let NewLog { settings, .. } = NewLog::empty(disk);
    let mut builder = Builder::new(disk, settings.log_id, settings.segment_bytes);
    builder.sealed_bytes = Some(0);
    let mut restore = Restore {
        chain,
        to,
        sequences_end: sequences.end,
        now_ns: disk.now_ns(),
        builder,
        ids: Sorter::new(TableMaker {
            disk,
            window: IdWindow { now_ns: disk.now_ns(), length: Duration::MAX },
            go_on: &|| Ok(()),
        }),
        id_secret: Secret([disk.random(), disk.random()]),
        start_ns: i64::MIN,
        marks: Marks::default(),
        marks_lost: false,
        settings,
        origin_id: None,
        has_records: false,
        complete_ns: None,
        is_cut: false,
        expected_end: last.map_or(0, |extent| extent.end.position),
        bytes: 0,
    };
    // A long download should not come before a refusal that the last label can give.
    if let Some(extent) = last.filter(|extent| extent.complete_ns.is_some()) {
        restore.check_reach(extent.end.position, extent.complete_ns.max(Some(extent.end.arrival_ns)))?;
    }
    let mut fetcher = Fetcher::new(chain.clone(), sequences.clone());
    restore.take_all(&mut fetcher, pace)?;
    // The old owner is stopped only now, when all but its last few objects are known to restore.
    if to == RestoreTo::TakeOver {
        // An interrupt from here on would leave no owner at all.
        uninterrupted(|| {
            fetcher.sequences.end = chain.fence(sequences.end, restore.settings.log_id, disk.now_ns())?;
            if chain.list()?.sequences.start > fetcher.sequences.end {
                return Err(overtaken(chain));
            }
            restore.take_all(&mut fetcher, &mut |_| Ok(()))
        })?;
    }
    let end = restore.builder.end();
    if !restore.is_cut {
        restore.check_reach(end.position, restore.complete_ns)?;
    }

    let Restore { mut builder, mut settings, origin_id, ids, id_secret, start_ns, marks, marks_lost, .. } =
        restore;
    let origin_id = origin_id.ok_or_else(|| chain.missing(sequences.start))?;
    settings.first_segment = settings.earliest_position;
    settings.archiving.origin =
        Some(Origin { id: origin_id, position: end.position, restored_ns: disk.now_ns() });
    let ids = index_of(ids, id_secret, &settings, start_ns, end.position)?;
    let report = RestoreReport {
        id: settings.log_id,
        origin_id,
        earliest_position: settings.earliest_position,
        next_position: end.position,
        marks_lost,
        ids_lost: ids.as_ref().is_some_and(|ids| ids.missing.is_some()),
        retention_paused: settings.retention.is_some(),
    };
    let positions = report.earliest_position..report.next_position;
    let built = builder.finish()?;
    let sealed_bytes = builder.sealed_bytes.unwrap_or(0);
    let root = Root { end, sealed_bytes, ids, mark_losses: marks_lost.into(), ..Root::default() };
    target.finish(&built, |home| {
        let archive = || StoredArchive::new(chain.url(), home, positions, fetcher.sequences.end + 1);
        settings.archiving.current = (to == RestoreTo::TakeOver).then(archive);
        NewLog { settings, root, marks }
    })?;
    Ok(report)
}

/// The new log's index of ids, if it needs one. No record before its first arrived after `start_ns`.
fn index_of(
    mut ids: Sorter<'_>,
    secret: Secret,
    settings: &Settings,
    start_ns: i64,
    end: u64,
) -> Result<Option<StoredIds>> {
    // Only the last object says how long the window is.
    let (disk, window) = (ids.maker.disk, settings.id_window_at(ids.maker.disk.now_ns()));
    ids.maker.window = window;
    let Some(table) = ids.finish(None)? else { return Ok(None) };
    let mut index = StoredIds { tables: vec![table], ..StoredIds::new(secret, disk.random(), end) };
    if settings.earliest_position > 0 && start_ns >= window.start_ns() {
        index.note_loss(Missing { positions: 0..settings.earliest_position, newest_ns: start_ns });
    }
    Ok(Some(index))
}

struct Restore<'a> {
    chain: &'a Chain,
    to: RestoreTo,
    sequences_end: u64,
    now_ns: i64,
    builder: Builder<'a>,
    settings: Settings,
    ids: Sorter<'a>,
    id_secret: Secret,
    start_ns: i64,
    marks: Marks,
    marks_lost: bool,
    origin_id: Option<LogId>,
    has_records: bool,
    /// The archive is known to have every record up to this time.
    complete_ns: Option<i64>,
    /// The target has been reached.
    is_cut: bool,
    expected_end: u64,
    bytes: u64,
}

impl Restore<'_> {
    fn take_all(&mut self, fetcher: &mut Fetcher, pace: Pace<'_>) -> Result<()> {
        while !self.is_cut
            && let Some(object) = fetcher.next()?
        {
            self.take(&object)?;
            self.bytes += object.extent.bytes;
            let (start, end) = (self.settings.earliest_position, self.builder.end().position);
            let goal = if let RestoreTo::Before(position) = self.to { position } else { self.expected_end };
            let total_records = if self.is_cut { end } else { goal.max(end) } - start;
            pace(Progress { bytes: self.bytes, records: end - start, total_records })?;
        }
        Ok(())
    }

    fn take(&mut self, object: &Object) -> Result<()> {
        let (extent, cut) = (object.extent, self.find_cut(object));
        if let (RestoreTo::Until(when_ns), Some(cut)) = (self.to, cut) {
            self.check_clock(object, cut, when_ns)?;
        }
        let end = cut.unwrap_or(extent.end.position);
        let is_too_early = match self.to {
            RestoreTo::Before(position) => position < extent.start.position,
            _ => cut.is_some_and(|cut| cut <= extent.start.position),
        };
        if !self.has_records && is_too_early {
            let start = extent.start.position;
            return Err(self
                .chain
                .failed(format!("its history starts later than that, at position {start}")));
        }
        if !self.has_records {
            (self.settings.earliest_position, self.start_ns) =
                (extent.start.position, extent.start.arrival_ns);
            self.builder.skip_to(extent.start)?;
        } else if extent.from < extent.start.position.min(end) {
            let position = extent.start.position.min(end);
            self.settings.gaps.insert(extent.from..position);
            Error::check_limit("the number of gaps", self.settings.gaps.as_slice().len(), limits::GAPS)?;
            self.builder.skip_to(LogPoint { position, ..extent.start })?;
        }
        self.builder.segment_bytes = object.preamble.settings.segment_bytes;
        let mut part = Vec::new();
        for frame in object.frames().take_while(|frame| frame.header.position < end) {
            let frame = frame
                .within(0..end, &mut part)
                .map_err(|_| Error::out_of_memory(self.chain.url().as_ref()))?;
            self.id_secret.entry_in(&frame, self.now_ns).map_or(Ok(()), |entry| self.ids.push(entry))?;
            self.builder.push(frame)?;
        }

        let (settings, archived) = (&mut self.settings, object.preamble.settings);
        (settings.segment_bytes, settings.segment_age) = (archived.segment_bytes, archived.segment_age);
        (settings.id_window, settings.compression) = (archived.id_window, archived.compression);
        settings.retention =
            archived.retention.map(|policy| StoredPolicy { paused: true, ..StoredPolicy::new(policy, 0) });
        // If the cut comes before this object's gap, the object before has said all about the marks.
        if end > extent.from || extent.from == extent.start.position || !self.has_records {
            (self.marks, self.marks_lost) = (object.marks_as_of(end), end < extent.marks_known_from);
        }
        self.origin_id = Some(object.log_id);
        self.has_records |= extent.start.position < extent.end.position;
        // An upload under a clock that was ahead vouches for nothing, and a later upload corrects it.
        self.complete_ns =
            extent.complete_ns.filter(|&time_ns| !self.is_future(time_ns)).or(self.complete_ns);
        self.is_cut = cut.is_some() || self.to == RestoreTo::Before(end);
        Ok(())
    }

    fn is_future(&self, time_ns: i64) -> bool {
        time_ns > self.now_ns.saturating_add(CLOCK_GRACE_NS)
    }

    /// Refuses to cut before a record whose arrival time cannot be true. It may have come by `when_ns`.
    fn check_clock(&self, object: &Object, cut: u64, when_ns: i64) -> Result<()> {
        let mut records = object.frames().map(|frame| frame.header).filter(|header| header.records > 0);
        let is_vouched_for = cut == object.extent.from && self.complete_ns >= Some(when_ns);
        let Some(late) = records.find(|header| header.arrival_ns > when_ns).filter(|_| !is_vouched_for)
        else {
            return Ok(());
        };
        // An upload that claims to be older than the records before this object had a wrong clock itself.
        let too_early_ns = object.extent.start.arrival_ns..late.arrival_ns.saturating_sub(CLOCK_GRACE_NS);
        if !self.is_future(late.arrival_ns)
            && !self.chain.has_upload_within(object.sequence..self.sequences_end, too_early_ns)?
        {
            return Ok(());
        }
        Err(self.chain.failed(format!(
            "the arrival times from position {0} on lie after their upload or after this machine's time, so a \
             clock was wrong, and they cannot tell what had arrived by that instant; restore before a position \
             instead, which is {0} or later",
            late.position
        )))
    }

    /// The end of the last batch that is wanted, if the object has a record that is not.
    fn find_cut(&self, object: &Object) -> Option<u64> {
        let extent = object.extent;
        let mut records = object.frames().map(|frame| frame.header).filter(|header| header.records > 0);
        match self.to {
            RestoreTo::Before(position) if position < extent.end.position => {
                let mut cut = extent.start.position.min(position);
                for header in records.take_while(|header| header.position < position) {
                    if header.separate || !header.continues && header.next_position() <= position {
                        cut = header.next_position().min(position);
                    }
                }
                Some(cut)
            }
            // A batch has one arrival time. The records of a gap before the first late one may have been late too.
            RestoreTo::Until(when_ns) => records.find(|header| header.arrival_ns > when_ns).map(|header| {
                if header.position == extent.start.position { extent.from } else { header.position }
            }),
            _ => None,
        }
    }

    /// For an archive that ends at `end` and has every record up to `complete_ns`.
    fn check_reach(&self, end: u64, complete_ns: Option<i64>) -> Result<()> {
        let short = match self.to {
            RestoreTo::Before(position) if position > end => {
                format!("it ends at position {end}, before {position}")
            }
            RestoreTo::Until(when_ns) if complete_ns.is_none_or(|complete_ns| complete_ns < when_ns) => {
                let early = complete_ns.map(|complete_ns| between(complete_ns, when_ns).as_secs_f64());
                let early = early.map_or(String::new(), |seconds| format!("{seconds:.3} s "));
                format!(
                    "its last upload, up to position {end}, came {early}before that instant or under a clock \
                     that was ahead, so records may be missing"
                )
            }
            _ => return Ok(()),
        };
        Err(self.chain.failed(format!("{short}; restore to the end to get all that it has")))
    }
}
