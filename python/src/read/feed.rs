//! Deciding when the records that were read ahead are due. Nothing here needs the GIL.
//!
//! Records stay in the feed's chunk until they are handed over, so an interrupted or cancelled wait loses none.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use firmlog::{Chunk, ChunkEnd, Error, Log, Reader, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Object, duration, natural, optional};

/// The longest sleep, and so how soon Ctrl-C or the reader's `close` is noticed.
const SLEEP_TIME: Duration = Duration::from_millis(50);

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
}

#[pymethods]
impl Demand {
    #[new]
    fn new<'py>(
        max_records: Option<&Object<'py>>,
        max_bytes: Option<&Object<'py>>,
        max_wait: Option<&Object<'py>>,
    ) -> PyResult<Self> {
        let bound = |name, value| match optional(name, value, natural)?.unwrap_or(u64::MAX) {
            0 => Err(PyValueError::new_err(format!("{name} is 0, but must be at least 1"))),
            bound => Ok(bound.try_into().unwrap_or(usize::MAX)),
        };
        Ok(Self {
            records: bound("max_records", max_records)?,
            bytes: bound("max_bytes", max_bytes)?,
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
    /// Absent once the log has been closed.
    reader: Option<Reader>,
    extent: Extent,
    pub chunk: Chunk,
    held_since: Instant,
}

impl Feed {
    pub fn new(reader: Reader, extent: Extent) -> Self {
        let chunk = Chunk::new(reader.position());
        Self { reader: Some(reader.until(extent.end)), extent, chunk, held_since: Instant::now() }
    }

    /// The position of the next record to hand over.
    #[inline]
    pub fn position(&self) -> u64 {
        self.chunk.positions().start
    }

    /// Reads what is there, for a caller who has `waited` so far. It never waits for an append or a download.
    pub fn step(&mut self, demand: Demand, waited: Duration) -> Result<Step> {
        let Some(reader) = &mut self.reader else {
            return if self.position() < self.extent.end { Err(Error::Closed) } else { Ok(Step::Ended) };
        };
        if self.chunk.is_empty() {
            self.held_since = Instant::now();
        }
        let timeout = self.extent.timeout;
        let left = match reader.read_chunk(&mut self.chunk, demand.records, demand.bytes)? {
            // These records exist, so a slow archive must not look like the log's end.
            ChunkEnd::Downloading | ChunkEnd::Searching => Duration::MAX,
            ChunkEnd::CaughtUp if self.chunk.is_empty() => timeout.saturating_sub(waited),
            ChunkEnd::CaughtUp => demand.max_wait.min(timeout).saturating_sub(self.held_since.elapsed()),
            ChunkEnd::Full | ChunkEnd::BeforeError | ChunkEnd::Finished => Duration::ZERO,
        };
        Ok(match left {
            Duration::ZERO if self.chunk.is_empty() => Step::Ended,
            Duration::ZERO => Step::Ready,
            _ => Step::Wait(left),
        })
    }

    /// Like [`Feed::step`], but spends a short part of a wait asleep.
    pub fn step_or_sleep(&mut self, demand: Demand, started: Instant) -> Result<Step> {
        let step = self.step(demand, started.elapsed())?;
        let (Step::Wait(left), Some(reader)) = (&step, &mut self.reader) else { return Ok(step) };
        match reader.wait(Some(SLEEP_TIME.min(*left))) {
            // The next wait meets the same error, after these records.
            Err(_) if !self.chunk.is_empty() => Ok(Step::Ready),
            waited => waited.map(|_| step),
        }
    }

    /// Readable when records may have come, until the next step. `None` if that step is due now.
    pub fn fd(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        self.reader.as_mut().map(Reader::fd).transpose()
    }

    /// Hands over as many records as the demand allows, and at least one. If that fails, they all stay.
    pub fn take(&mut self, demand: Demand) -> Result<Chunk> {
        let taken = self.chunk.split_front(demand.records, demand.bytes)?;
        // A record that did not fit begins the next batch, and so does that batch's `max_wait`.
        if self.chunk.len() == 1 {
            self.held_since = Instant::now();
        }
        Ok(taken)
    }

    /// Frees the files and the records that were read ahead, for when the log has been closed.
    pub fn release(&mut self) {
        (self.reader, self.chunk) = (None, Chunk::new(self.position()));
    }
}

/// A reader from `position` on. The call itself never waits for the archive.
pub fn reader_at(log: &Log, position: u64, archive: bool) -> Result<Reader> {
    if archive { log.read_archived_lazily(position) } else { log.read(Some(position)) }
}
