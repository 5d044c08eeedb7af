//! Reading many records at once into memory that the caller owns.

use std::collections::TryReserveError;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use super::reader::{Fetch, Reader};
use crate::{Error, NO_TIMESTAMP, Record, Result, limits};

/// A buffer that a huge record has stretched past this size is not used again.
const KEPT_BYTES: usize = 16 << 20;

/// Why [`Reader::read_chunk`] added no further record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkEnd {
    /// The chunk has as many records or bytes as were asked for.
    Full,
    /// The next thing to read is an error or a gap. A call with an empty chunk reports it.
    BeforeError,
    /// The next record exists, and is on its way from the archive.
    Downloading,
    /// The next record has not been appended yet.
    CaughtUp,
    /// The reader is at the end that [`Reader::until`] gave it.
    Finished,
}

/// Copies of consecutive records. [`Reader::read_chunk`] adds records at the back, and the caller takes
/// them from the front. They are stored in columns, which Arrow can use without another copy.
pub struct Chunk {
    /// The position of the columns' first row.
    first_position: u64,
    /// How many rows at the start of the columns have been skipped. The next read removes them.
    skipped: usize,
    arrivals_ns: Vec<i64>,
    timestamps_ns: Vec<i64>,
    offsets: Vec<i32>,
    data: Vec<u8>,
}

impl Reader {
    /// Copies records to the back of `chunk` until it has `max_records`, or `max_bytes` of their data. The last
    /// record may go past `max_bytes`. Both bounds are at least 1, and at most the limits of a batch.
    ///
    /// The call reads the drive, but waits neither for an append nor for the archive: a thread does the
    /// download. After [`ChunkEnd::CaughtUp`] or [`ChunkEnd::Downloading`], use [`Reader::wait`],
    /// [`Reader::wait_async`] or [`Reader::fd`], which from now on leave downloads to that thread too.
    ///
    /// The errors are those of [`Reader::next_record`]. They come only when `chunk` is empty, so the records
    /// before an error are always taken first. When memory is short, the reader stays where it is.
    pub fn read_chunk(
        &mut self,
        chunk: &mut Chunk,
        max_records: usize,
        max_bytes: usize,
    ) -> Result<ChunkEnd> {
        if chunk.is_empty() {
            chunk.restart(self.position());
        } else if chunk.positions().end != self.position() {
            return Err(Error::InvalidArgument(format!(
                "the chunk holds positions {:?}, but the reader is at {}; give it an empty chunk",
                chunk.positions(),
                self.position()
            )));
        }
        let (max_records, max_bytes) = within_limits(max_records, max_bytes);
        if chunk.len() >= max_records || chunk.record_bytes() >= max_bytes {
            return Ok(ChunkEnd::Full);
        }
        chunk.remove_skipped();
        self.fetch_while_waiting = Fetch::OnThread;
        match self.fill(chunk, max_records, max_bytes) {
            Err(_) if !chunk.is_empty() => Ok(ChunkEnd::BeforeError),
            Err(error) => {
                if let Error::Gap { positions } = &error {
                    self.pass_gap(positions);
                    chunk.restart(positions.end);
                }
                Err(error)
            }
            end => end,
        }
    }

    fn fill(&mut self, chunk: &mut Chunk, max_records: usize, max_bytes: usize) -> Result<ChunkEnd> {
        // Asking again would take the failure, and the caller would have to wait for a second one.
        if !chunk.is_empty() && self.has_failed_download() {
            return Ok(ChunkEnd::BeforeError);
        }
        while chunk.arrivals_ns.len() < max_records && chunk.data.len() < max_bytes {
            if self.is_finished() {
                return Ok(ChunkEnd::Finished);
            }
            if !self.advance_or_listen(Fetch::OnThread)? {
                return Ok(if self.is_downloading() { ChunkEnd::Downloading } else { ChunkEnd::CaughtUp });
            }
            if let Err(error) = chunk.push(self.take(false)?) {
                self.put_back();
                return Err(out_of_memory(error));
            }
        }
        Ok(ChunkEnd::Full)
    }
}

impl Chunk {
    /// An empty chunk that stands at `position`. Any reader may fill it.
    pub fn new(position: u64) -> Self {
        let (arrivals_ns, timestamps_ns, offsets, data) = (vec![], vec![], vec![0], vec![]);
        Self { first_position: position, skipped: 0, arrivals_ns, timestamps_ns, offsets, data }
    }

    /// How many records it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.arrivals_ns.len() - self.skipped
    }

    /// Whether it has no record.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The records' positions. For an empty chunk, the range starts where reading goes on.
    #[inline]
    pub fn positions(&self) -> Range<u64> {
        self.first_position + self.skipped as u64..self.first_position + self.arrivals_ns.len() as u64
    }

    /// The record at `index`, counted from the front.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Record<'_>> {
        let row = self.skipped.checked_add(index)?;
        let arrival_ns = *self.arrivals_ns.get(row)?;
        Some(Record {
            position: self.first_position + row as u64,
            data: &self.data[self.data_range(row..row + 1)],
            arrival_ns,
            timestamp_ns: Some(self.timestamps_ns[row]).filter(|&ns| ns != NO_TIMESTAMP),
            key: None,
            ends_batch: true,
        })
    }

    /// Drops up to `count` records from the front, in constant time.
    #[inline]
    pub fn skip(&mut self, count: usize) {
        self.skipped += count.min(self.len());
    }

    /// Moves records from the front into a new chunk: as many as stay within both bounds, but at least one if
    /// there is one. What one [`Reader::read_chunk`] with the same bounds has read moves without a copy,
    /// apart from a last record that went past `max_bytes`. When memory is short, every record stays.
    pub fn split_front(&mut self, max_records: usize, max_bytes: usize) -> Result<Self> {
        let (max_records, max_bytes) = within_limits(max_records, max_bytes);
        let (start, rows) = (self.skipped, self.arrivals_ns.len());
        let fits = |&end: &i32| (end - self.offsets[start]) as usize <= max_bytes;
        let end = rows.min(start + self.offsets[start + 1..].partition_point(fits).clamp(1, max_records));
        if start > 0 || rows - end > 1 {
            return self.copy_of(start..end).inspect(|_| self.skipped = end);
        }
        let mut rest = self.copy_of(end..rows)?;
        if (rows >= max_records || self.data.len() >= max_bytes) && self.data.len() <= KEPT_BYTES {
            // Room for as much again saves moves during the next read, which can also do without.
            let _ = rest.reserve(end, self.data.len() - rest.data.len());
        }
        self.truncate(end);
        Ok(std::mem::replace(self, rest))
    }

    /// The column of arrival times.
    pub fn arrivals_ns(&self) -> &[i64] {
        &self.arrivals_ns[self.skipped..]
    }

    /// The column of the writer's timestamps, with [`NO_TIMESTAMP`] where a record has none.
    pub fn timestamps_ns(&self) -> &[i64] {
        &self.timestamps_ns[self.skipped..]
    }

    /// The column of data, as offsets and bytes. Record `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    pub fn data(&self) -> (&[i32], &[u8]) {
        (&self.offsets[self.skipped..], &self.data)
    }

    fn record_bytes(&self) -> usize {
        self.data.len() - self.offsets[self.skipped] as usize
    }

    #[inline]
    fn data_range(&self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    #[inline]
    fn push(&mut self, record: Record<'_>) -> Result<(), TryReserveError> {
        self.reserve(1, record.data.len())?;
        self.arrivals_ns.push(record.arrival_ns);
        self.timestamps_ns.push(record.timestamp_ns.unwrap_or(NO_TIMESTAMP));
        self.data.extend_from_slice(record.data);
        self.offsets.push(self.data.len().try_into().expect("a chunk ends one record past a batch's limit"));
        Ok(())
    }

    #[inline]
    fn reserve(&mut self, rows: usize, bytes: usize) -> Result<(), TryReserveError> {
        self.arrivals_ns.try_reserve(rows)?;
        self.timestamps_ns.try_reserve(rows)?;
        self.offsets.try_reserve(rows)?;
        self.data.try_reserve(bytes)
    }

    fn copy_of(&self, rows: Range<usize>) -> Result<Self> {
        let (base, data) = (self.offsets[rows.start], &self.data[self.data_range(rows.clone())]);
        let mut copy = Self::new(self.first_position + rows.start as u64);
        copy.reserve(rows.len(), data.len()).map_err(out_of_memory)?;
        copy.arrivals_ns.extend_from_slice(&self.arrivals_ns[rows.clone()]);
        copy.timestamps_ns.extend_from_slice(&self.timestamps_ns[rows.clone()]);
        copy.offsets.extend(self.offsets[rows.start + 1..rows.end + 1].iter().map(|offset| offset - base));
        copy.data.extend_from_slice(data);
        Ok(copy)
    }

    fn truncate(&mut self, rows: usize) {
        self.arrivals_ns.truncate(rows);
        self.timestamps_ns.truncate(rows);
        self.offsets.truncate(rows + 1);
        self.data.truncate(self.offsets[rows] as usize);
    }

    fn remove_skipped(&mut self) {
        let rows @ 1.. = std::mem::take(&mut self.skipped) else { return };
        let base = self.offsets[rows];
        self.first_position += rows as u64;
        self.arrivals_ns.drain(..rows);
        self.timestamps_ns.drain(..rows);
        self.offsets.drain(..rows);
        self.offsets.iter_mut().for_each(|offset| *offset -= base);
        self.data.drain(..base as usize);
    }

    fn restart(&mut self, position: u64) {
        if self.data.len() > KEPT_BYTES {
            *self = Self::new(position);
        }
        self.truncate(0);
        (self.first_position, self.skipped) = (position, 0);
    }
}

impl fmt::Debug for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunk").field("positions", &self.positions()).finish_non_exhaustive()
    }
}

/// These limits keep every offset within 32 bits, and let a chunk be appended to another log as one batch.
fn within_limits(max_records: usize, max_bytes: usize) -> (usize, usize) {
    (max_records.clamp(1, limits::BATCH_RECORDS), max_bytes.clamp(1, limits::BATCH_BYTES))
}

#[cold]
fn out_of_memory(_: TryReserveError) -> Error {
    Error::out_of_memory(Path::new("a copy of the records"))
}
