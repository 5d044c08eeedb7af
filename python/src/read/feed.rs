//! Reading ahead, and deciding when records are due. Nothing here needs the GIL.
//!
//! Records stay in the feed until they are handed over, so an interrupted or cancelled wait loses
//! none, and an error comes only after the records before it.

use std::time::{Duration, Instant};

use firmlog::{Error, Reader, Result, limits};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::chunk::Chunk;
use super::source::Source;
use crate::arguments::{Object, duration, natural, optional};
use crate::memory;

/// The longest sleep, and so how soon Ctrl-C or the reader's `close` is noticed.
const SLEEP_TIME: Duration = Duration::from_millis(50);
/// A buffer that one huge record has stretched past this is not used again.
const KEPT_BYTES: usize = 16 << 20;

/// How much to hand over at once, and how long a follower holds back less than that.
#[pyclass(frozen, module = "firmlog._firmlog")]
#[derive(Clone, Copy)]
pub struct Demand {
    records: usize,
    bytes: usize,
    max_wait: Duration,
}

impl Demand {
    /// For iterating records: enough to make the GIL's release cheap, little enough to stay in cache.
    pub const READ_AHEAD: Self = Self { records: 4096, bytes: 256 << 10, max_wait: Duration::ZERO };
    pub const ARROW: Self = Self { records: 1 << 17, bytes: 8 << 20, max_wait: Duration::ZERO };

    #[inline]
    pub fn is_met_by(self, chunk: &Chunk) -> bool {
        chunk.len() >= self.records || chunk.data.len() >= self.bytes
    }

    /// Adds records to `chunk` until it has enough, or the reader has no more.
    pub fn read(self, reader: &mut Reader, chunk: &mut Chunk) -> Result<()> {
        while !self.is_met_by(chunk) {
            let Some(record) = reader.next_record()? else { break };
            chunk.push(record)?;
        }
        Ok(())
    }
}

#[pymethods]
impl Demand {
    #[new]
    fn new<'py>(
        max_records: Option<&Object<'py>>,
        max_bytes: Option<&Object<'py>>,
        max_wait: Option<&Object<'py>>,
    ) -> PyResult<Self> {
        // These are upper bounds, so a batch within the log's own limits meets any larger one.
        let bound = |name, value, limit: usize| match optional(name, value, natural)?.unwrap_or(u64::MAX) {
            0 => Err(PyValueError::new_err(format!("{name} is 0, but must be at least 1"))),
            bound => Ok(bound.min(limit as u64) as usize),
        };
        Ok(Self {
            records: bound("max_records", max_records, limits::BATCH_RECORDS)?,
            bytes: bound("max_bytes", max_bytes, limits::BATCH_BYTES)?,
            max_wait: optional("max_wait", max_wait, duration)?.unwrap_or(Duration::MAX),
        })
    }
}

/// How far reading goes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub end: u64,
    /// How long to wait for a record: zero unless following.
    pub timeout: Duration,
    /// Whether trimmed records come from the archive.
    pub archive: bool,
}

pub enum Step {
    Ready,
    Ended,
    /// Look again when records have come, or after this long.
    Wait(Duration),
}

pub struct Feed {
    pub source: Source,
    extent: Extent,
    chunk: Chunk,
    /// How many of the chunk's records have been handed over.
    taken: usize,
    held_since: Instant,
    /// What ended the reading behind the chunk.
    failure: Option<Error>,
}

impl Feed {
    pub fn new(source: Source, extent: Extent) -> Self {
        let chunk = Chunk::new(source.position());
        Self { source, extent, chunk, taken: 0, held_since: Instant::now(), failure: None }
    }

    /// The position of the next record to hand over.
    #[inline]
    pub fn position(&self) -> u64 {
        self.chunk.first_position + self.taken as u64
    }

    #[inline]
    pub fn held(&self) -> usize {
        self.chunk.len() - self.taken
    }

    /// Reads what is there, for a caller who has `waited` so far. It never waits for an append or a download.
    pub fn step(&mut self, demand: Demand, waited: Duration) -> Result<Step> {
        if self.held() == 0 {
            self.restart(self.position());
            self.held_since = Instant::now();
        }
        if self.failure.is_none() && !self.meets(demand) {
            self.failure = self.fill(demand).err();
        }
        let is_over = self.failure.is_some() || self.source.position() >= self.extent.end;
        if self.source.is_downloading() && !is_over && !self.meets(demand) {
            // These records exist, so a slow archive must not look like the log's end.
            return Ok(Step::Wait(Duration::MAX));
        }
        if self.held() > 0 {
            let left = demand.max_wait.min(self.extent.timeout).saturating_sub(self.held_since.elapsed());
            return Ok(if is_over || self.meets(demand) || left.is_zero() {
                Step::Ready
            } else {
                Step::Wait(left)
            });
        }
        if let Some(error) = self.failure.take() {
            // After a gap the reader is behind it.
            self.restart(self.source.position());
            return Err(error);
        }
        let left = self.extent.timeout.saturating_sub(waited);
        Ok(if is_over || left.is_zero() { Step::Ended } else { Step::Wait(left) })
    }

    /// Like [`Feed::step`], but spends a short part of a wait asleep.
    pub fn step_or_sleep(&mut self, demand: Demand, started: Instant) -> Result<Step> {
        let step = self.step(demand, started.elapsed())?;
        if let Step::Wait(left) = step {
            self.failure = self.source.sleep(left.min(SLEEP_TIME)).err();
        }
        Ok(step)
    }

    /// Hands over one record, which `convert` gets as its chunk and its index there. If that fails, the
    /// record stays.
    #[inline]
    pub fn take_one<T, E>(
        &mut self,
        convert: impl FnOnce(&Chunk, usize) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        convert(&self.chunk, self.taken).inspect(|_| self.taken += 1)
    }

    /// Hands over as many records as the demand allows, and at least one. If that fails, they all stay.
    pub fn take(&mut self, demand: Demand) -> Result<Chunk> {
        let (start, len) = (self.taken, self.chunk.len());
        let base = self.chunk.offsets[start];
        let fitting =
            self.chunk.offsets[start + 1..].partition_point(|end| (end - base) as usize <= demand.bytes);
        let end = start + fitting.clamp(1, demand.records);
        if start > 0 || len - end > 1 {
            return self.chunk.copy_of(start..end).inspect(|_| self.taken = end);
        }
        // At most the record that went past the bytes stays, so the buffers themselves can go.
        let mut rest = self.chunk.copy_of(end..len)?;
        if self.meets(demand) && self.chunk.data.len() <= KEPT_BYTES {
            // Room for as much again saves moves while it fills, but it can do without.
            let _ = rest.reserve(len - rest.len(), self.chunk.data.len() - rest.data.len());
        }
        self.held_since = Instant::now();
        self.chunk.truncate(end);
        Ok(std::mem::replace(&mut self.chunk, rest))
    }

    /// Frees the files and the records that were read ahead, for when the log has been closed.
    pub fn release(&mut self) {
        let position = self.position();
        self.source.release(position);
        (self.chunk, self.taken, self.failure) = (Chunk::new(position), 0, None);
    }

    fn meets(&self, demand: Demand) -> bool {
        self.held() >= demand.records
            || self.chunk.bytes_of(self.taken..self.chunk.len()).len() >= demand.bytes
    }

    fn fill(&mut self, demand: Demand) -> Result<()> {
        if self.taken > 0 {
            (self.chunk, self.taken) = (self.chunk.copy_of(self.taken..self.chunk.len())?, 0);
        }
        let read = self.source.read(demand, &mut self.chunk);
        if read.as_ref().is_err_and(memory::is_exhausted) {
            // The source may have moved past a record for which the chunk had no room.
            self.source.release(self.chunk.positions().end);
        }
        read
    }

    fn restart(&mut self, position: u64) {
        if self.chunk.data.len() > KEPT_BYTES {
            self.chunk = Chunk::new(position);
        }
        self.chunk.truncate(0);
        (self.chunk.first_position, self.taken) = (position, 0);
    }
}
