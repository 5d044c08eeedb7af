//! Turning objects into the segments, the marks, the settings and the index of ids of a new log.

use std::sync::Arc;
use std::time::Duration;

use super::end::End;
use super::plan::Start;
use crate::core::commit::encode::builder::Builder;
use crate::core::ids::sorter::{Sorter, TableMaker};
use crate::core::upkeep::create::NewLog;
use crate::format::LogPoint;
use crate::format::carried::{Carried, IdOrigin};
use crate::format::frame::Frame;
use crate::format::ids::window::IdWindow;
use crate::format::ids::{Secret, StoredIds};
use crate::format::marks::Marks;
use crate::format::object::Object;
use crate::format::policy::StoredPolicy;
use crate::format::root::Root;
use crate::format::settings::Settings;
use crate::io::disk::Disk;
use crate::services::archive::carry::ids;
use crate::services::archive::chain::Chain;
use crate::services::archive::chain::fetch::Fetcher;
use crate::services::pace::Pace;
use crate::{Error, LogId, Progress, RestoreTo, Result, limits};

pub struct Download<'a> {
    pub fetcher: Fetcher,
    pub start: Start,
    end: End<'a>,
    builder: Builder<'a>,
    settings: Settings,
    ids: Sorter<'a>,
    /// The new log goes on with the old one's, which the archive's sets of ids are under.
    id_secret: Option<Secret>,
    /// Where the first object with records starts. All ids from there on are taken from the frames.
    ids_from: Option<LogPoint>,
    marks: Marks,
    marks_lost: bool,
    /// The log that wrote the last object, and what that says it carries.
    pub origin: Option<(LogId, Carried)>,
    has_records: bool,
    bytes: u64,
}

/// All of a new log but its bookmarks and its control file.
pub struct Built {
    pub log: NewLog,
    /// The first positions of its segments.
    pub segments: Vec<u64>,
}

impl<'a> Download<'a> {
    pub fn new(chain: &Arc<Chain>, disk: &'a dyn Disk, log_id: LogId, start: Start, end: End<'a>) -> Self {
        let settings = Settings::new(log_id);
        let mut builder = Builder::new(disk, log_id, settings.segment_bytes);
        builder.sealed_bytes = Some(0);
        // Only the last object says how long the window is.
        let window = IdWindow { now_ns: end.now_ns, length: Duration::MAX };
        Self {
            fetcher: Fetcher::new(chain.clone(), start.sequence..end.sequences_end),
            start,
            end,
            builder,
            settings,
            ids: Sorter::new(TableMaker { disk, window, go_on: &|| Ok(()) }),
            id_secret: None,
            ids_from: None,
            marks: Marks::default(),
            marks_lost: false,
            origin: None,
            has_records: false,
            bytes: 0,
        }
    }

    /// `expected_end` is where the chain ends, for the progress.
    pub fn take_all(&mut self, expected_end: u64, pace: Pace<'_>) -> Result<()> {
        while !self.end.is_reached
            && let Some(object) = self.fetcher.next()?
        {
            self.take(&object)?;
            self.bytes += object.extent.bytes;
            let start = self.settings.earliest_position.max(self.start.position);
            let end = self.builder.end().position.max(start);
            let goal = if let RestoreTo::Before(position) = self.end.to { position } else { expected_end };
            let total_records = if self.end.is_reached { end } else { goal.max(end) } - start;
            pace(Progress { bytes: self.bytes, records: end - start, total_records })?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Built> {
        let (end, chain) = (self.builder.end(), self.end.chain);
        if !self.end.is_reached {
            self.end.check_reach(end.position, self.end.complete_ns)?;
        }
        let (disk, window) = (self.ids.maker.disk, self.settings.id_window_at(self.ids.maker.disk.now_ns()));
        self.ids.maker.window = window;
        let ids = match self.id_secret {
            None => None,
            Some(secret) => {
                let position = self.origin.and_then(|(_, carried)| carried.ids).map_or(0, |ids| ids.position);
                let (origin, from) = (IdOrigin { secret, position }, self.ids_from.unwrap_or(end));
                let missing = match self.start.skips_objects {
                    true => None,
                    false => ids::before(chain, origin, from, window, &mut |entry| self.ids.push(entry))?,
                };
                let tables = self.ids.finish(None)?.into_iter().collect();
                let mut index = StoredIds { tables, ..StoredIds::new(secret, disk.random(), end.position) };
                missing.into_iter().for_each(|missing| index.note_loss(missing));
                Some(index)
            }
        };
        let (segments, sealed_bytes) = (self.builder.finish()?, self.builder.sealed_bytes.unwrap_or(0));
        let root = Root { end, sealed_bytes, ids, mark_losses: self.marks_lost.into(), ..Root::default() };
        let settings = Settings { first_segment: self.settings.earliest_position, ..self.settings };
        Ok(Built { log: NewLog { settings, root, marks: self.marks }, segments })
    }

    fn take(&mut self, object: &Object) -> Result<()> {
        let (extent, carried) = (object.extent, object.preamble.carried);
        let end = self.end.within(object, (!self.has_records).then_some(self.start.position))?;
        let first = self.start.position.clamp(extent.start.position, extent.end.position);
        if !self.has_records {
            self.settings.earliest_position = first;
            self.builder.skip_to(self.point_at(object, first)?)?;
        } else if extent.from < extent.start.position.min(end) {
            let position = extent.start.position.min(end);
            self.settings.gaps.insert(extent.from..position);
            Error::check_limit("the number of gaps", self.settings.gaps.as_slice().len(), limits::GAPS)?;
            self.builder.skip_to(LogPoint { position, ..extent.start })?;
        }
        self.builder.segment_bytes = object.preamble.settings.segment_bytes;
        self.id_secret = self.id_secret.or(carried.ids.map(|ids| ids.secret));
        self.ids_from =
            self.ids_from.or((extent.start.position < extent.end.position).then_some(extent.start));
        let mut part = Vec::new();
        for frame in object.frames().take_while(|frame| frame.header.position < end) {
            if frame.header.next_position() <= end {
                self.take_id(&frame)?;
            }
            if frame.header.position >= first || frame.header.next_position().min(end) > first {
                self.builder.push(frame.within(first..end, &mut part).map_err(|_| self.out_of_memory())?)?;
            }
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
        self.origin = Some((object.log_id, carried));
        self.has_records |= first < extent.end.position;
        Ok(())
    }

    fn take_id(&mut self, frame: &Frame<'_>) -> Result<()> {
        if !frame.header.has_id {
            return Ok(());
        }
        let disk = self.ids.maker.disk;
        let secret = self.id_secret.get_or_insert_with(|| Secret([disk.random(), disk.random()]));
        secret.entry_in(frame, self.end.now_ns).map_or(Ok(()), |entry| self.ids.push(entry))
    }

    fn point_at(&self, object: &Object, position: u64) -> Result<LogPoint> {
        let (mut point, mut part) = (object.extent.start, Vec::new());
        for frame in object.frames().take_while(|frame| frame.header.position < position) {
            point = frame.within(0..position, &mut part).map_err(|_| self.out_of_memory())?.advance(point);
        }
        Ok(point)
    }

    fn out_of_memory(&self) -> Error {
        Error::out_of_memory(self.end.chain.url().as_ref())
    }
}
