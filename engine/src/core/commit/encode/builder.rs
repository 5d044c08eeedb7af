//! Writing whole sealed segments from frames that exist already, for a restore or a repair.
//! They count for nothing until the caller gives them their names.

use super::encoder::Encoder;
use super::stage::Sink;
use crate::core::segment::slots;
use crate::core::store::file::LogFile;
use crate::format::commit::{Commit, Identity};
use crate::format::frame::{Frame, Kind};
use crate::format::{LogPoint, Offset, names};
use crate::io::buffer::HUGE_PAGE_BYTES;
use crate::io::disk::{Access, Buffer, Caching, Disk};
use crate::{Error, LogId, Result};

pub struct Builder<'a> {
    disk: &'a dyn Disk,
    log_id: LogId,
    pub segment_bytes: u64,
    /// The root's sum of the lengths of sealed files, if the segments are for a new log.
    pub sealed_bytes: Option<u64>,
    /// Where the next segment would start, while none is open.
    resting_end: LogPoint,
    open: Option<(Encoder, Direct)>,
    within_batch: bool,
    /// The first positions of the finished segments, which are durable but for their names.
    built: Vec<u64>,
}

impl<'a> Builder<'a> {
    pub fn new(disk: &'a dyn Disk, log_id: LogId, segment_bytes: u64) -> Self {
        let resting_end = LogPoint::default();
        Self {
            disk,
            log_id,
            segment_bytes,
            sealed_bytes: None,
            resting_end,
            open: None,
            within_batch: false,
            built: Vec::new(),
        }
    }

    pub fn end(&self) -> LogPoint {
        self.open.as_ref().map_or(self.resting_end, |(encoder, _)| encoder.end())
    }

    /// Goes on at `start`, in another segment.
    pub fn skip_to(&mut self, start: LogPoint) -> Result<()> {
        self.seal()?;
        self.resting_end = start;
        Ok(())
    }

    pub fn push(&mut self, frame: Frame<'_>) -> Result<()> {
        let header = frame.header;
        let has_records = header.kind == Kind::Records || header.continues;
        let is_full = |(encoder, _): &(Encoder, _)| {
            encoder.used_bytes() + header.frame_bytes() > encoder.capacity_bytes
        };
        if has_records && !self.within_batch && self.open.as_ref().is_some_and(is_full) {
            self.seal()?;
        }
        if has_records && self.open.is_none() {
            self.start()?;
        }
        // A segment needs a record. A mark that comes without one is in the control file's table.
        let Some((encoder, file)) = &mut self.open else { return Ok(()) };
        encoder.push_stored(frame, file);
        self.within_batch = header.continues;
        file.failure.take().map_or(Ok(()), Err)
    }

    /// The first positions of the new segments.
    pub fn finish(&mut self) -> Result<Vec<u64>> {
        self.seal().map(|()| std::mem::take(&mut self.built))
    }

    fn start(&mut self) -> Result<()> {
        let segment = Identity { log_id: self.log_id, salt: self.disk.random(), start: self.resting_end };
        let name = names::new_segment(segment.start.position);
        let named = LogFile::open(self.disk, &name, Access::Create, Caching::Direct)?;
        let chunk = Buffer::new(HUGE_PAGE_BYTES).map_err(|error| named.failed("get memory for", error))?;
        let encoder = Encoder::new(Commit::empty(segment), chunk, self.segment_bytes);
        self.open = Some((encoder, Direct { named, failure: None }));
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        let Some((mut encoder, mut file)) = self.open.take() else { return Ok(()) };
        let last = encoder.cut(&mut file, &mut Vec::new()).clone();
        (self.resting_end, self.within_batch) = (last.end, false);
        file.failure.map_or(Ok(()), Err)?;
        let first = last.segment.start.position;
        if !last.has_records() {
            let removed = self.disk.remove(&names::new_segment(first));
            return removed.map_err(|error| file.named.failed("remove", error));
        }
        let sealed_bytes_before = self.sealed_bytes;
        self.sealed_bytes = sealed_bytes_before.map(|bytes| bytes + last.file_bytes());
        slots::write_only_seal(&file.named, Commit { sealed_bytes_before, ..last })?;
        self.built.push(first);
        file.named.sync()
    }
}

/// Gives finished segments their names, the last first: each then only shortens the one before it,
/// so the log is whole at every step.
pub fn name_segments(disk: &dyn Disk, built: &[u64], mut sync: impl FnMut() -> Result<()>) -> Result<()> {
    built.iter().rev().try_for_each(|&first| {
        let name = names::new_segment(first);
        let renamed = disk.rename(&name, &names::segment(first));
        renamed.map_err(|error| Error::allocating("rename", &disk.path().join(name), error))?;
        sync()
    })
}

/// Removes what a builder has left without its name.
pub fn remove_unfinished(disk: &dyn Disk) {
    let names = disk.list().unwrap_or_default();
    for name in names.iter().filter(|name| names::parse_new_segment(name).is_some()) {
        // One that stays costs only its space.
        let _ = disk.remove(name);
    }
}

/// Writes each chunk at once.
struct Direct {
    named: LogFile,
    failure: Option<Error>,
}

impl Sink for Direct {
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset) {
        if self.failure.is_none() {
            self.failure = self.named.write_new(&chunk[..len], offset.0).err();
        }
    }
}
