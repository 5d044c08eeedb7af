//! Reading many records at once into memory that the caller owns.

use super::chunk::{Chunk, within_limits};
use super::pick::Picker;
use super::reader::{Found, Reader};
use super::source::Fetch;
use crate::{Error, Result};

/// Why [`Reader::read_chunk`] added no further record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkEnd {
    /// The chunk has as many records or bytes as were asked for.
    Full,
    /// The next thing to read is an error or a gap. A call with an empty chunk reports it.
    BeforeError,
    /// The next record exists, and is on its way from the archive.
    Downloading,
    /// The reader has passed over a few MiB of records with other keys or times. Call again to go on.
    Searching,
    /// The next record has not been appended yet.
    CaughtUp,
    /// The reader is at the place where it stops.
    Finished,
}

/// The most records and bytes that a chunk should have.
type Bounds = (usize, usize);

impl Reader {
    /// Copies records to the back of `chunk` until it has `max_records`, or `max_bytes` of their data and keys. The
    /// last record may go past `max_bytes`. Both bounds are at least 1, and at most the limits of a batch.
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
        self.read_into(chunk, within_limits(max_records, max_bytes), Self::fill)
    }

    /// Like [`Reader::read_chunk`], but it adds the records of an atomic batch all together or not at all. It
    /// refuses a reader in reverse, with `last`, or with times by the writer's clock, because each of those can select
    /// part of a batch.
    ///
    /// - The chunk stays within the bounds, unless one batch alone is larger. Then it has just that batch.
    /// - With a key, it has all of a batch's records with that key.
    /// - A batch that the reader's end, damage or a trim cuts short is held back, and the reader stays at its start.
    /// - A batch that runs into a gap is left out, and the positions of [`Error::Gap`] start with it.
    /// - Only a batch's end is stored. So a reader that starts within a batch, or comes out of a gap there,
    ///   gives the rest of that batch.
    pub fn read_whole_batches(
        &mut self,
        chunk: &mut Chunk,
        max_records: usize,
        max_bytes: usize,
    ) -> Result<ChunkEnd> {
        if let Some(option) = self.terms.splits_batches {
            let complaint = format!("whole batches cannot be read {option}; drop one of the two");
            return Err(Error::InvalidArgument(complaint));
        }
        self.read_into(chunk, within_limits(max_records, max_bytes), Self::fill_whole)
    }

    /// Call this before taking a record from a `chunk` that this reader filled earlier. If the handle has truncated the
    /// log since, it empties the chunk, moves the reader back to the chunk's first record, and returns true. The next
    /// read then gives the records as they are now, or [`Error::Truncated`] if a removed one was taken already.
    #[doc(hidden)]
    #[inline]
    pub fn recall_if_truncated(&mut self, chunk: &mut Chunk) -> bool {
        if !self.source.home.has_truncated(chunk.truncations) || chunk.is_empty() {
            return false;
        }
        self.move_to(chunk.position_column()[0]);
        self.truncations = chunk.truncations;
        chunk.restart(self.position());
        true
    }

    fn read_into(
        &mut self,
        chunk: &mut Chunk,
        bounds: Bounds,
        fill: impl Fn(&mut Self, &mut Chunk, Bounds) -> Result<ChunkEnd>,
    ) -> Result<ChunkEnd> {
        loop {
            let end = self.add_to(chunk, bounds, &fill)?;
            if !self.recall_if_truncated(chunk) {
                return Ok(end);
            }
        }
    }

    fn add_to(
        &mut self,
        chunk: &mut Chunk,
        bounds: Bounds,
        fill: impl FnOnce(&mut Self, &mut Chunk, Bounds) -> Result<ChunkEnd>,
    ) -> Result<ChunkEnd> {
        if chunk.is_empty() {
            chunk.restart(self.position());
        } else if self.picker.is_none() && chunk.resumes_at != self.position() {
            return Err(Error::InvalidArgument(format!(
                "the chunk holds positions {:?}, but the reader is at {}; give it an empty chunk",
                chunk.positions(),
                self.position()
            )));
        }
        if is_full(chunk, bounds) {
            return Ok(ChunkEnd::Full);
        }
        // Asking again would take the failure, and the caller would have to wait for a second one.
        if !chunk.is_empty() && self.source.has_failed_download() {
            return Ok(ChunkEnd::BeforeError);
        }
        chunk.remove_skipped();
        self.forget_cut_batch();
        self.fetch_while_waiting = Fetch::OnThread;
        let filled = match fill(self, chunk, bounds) {
            Err(_) if !chunk.is_empty() => Ok(ChunkEnd::BeforeError),
            Err(Error::Gap { positions }) => {
                self.pass_gap(&positions);
                Err(Error::Gap { positions })
            }
            filled => filled,
        };
        chunk.resumes_at = self.position();
        filled
    }

    fn fill(&mut self, chunk: &mut Chunk, bounds: Bounds) -> Result<ChunkEnd> {
        while !is_full(chunk, bounds) {
            if let Some(end) = self.advance_for_chunk()? {
                return Ok(end);
            }
            self.take_into(chunk)?;
            if self.picker.is_none() {
                let end = self.end.min(self.source.position.saturating_add((bounds.0 - chunk.len()) as u64));
                self.source.copy_at_hand(chunk, end, bounds.1)?;
            }
        }
        Ok(ChunkEnd::Full)
    }

    fn fill_whole(&mut self, chunk: &mut Chunk, bounds: Bounds) -> Result<ChunkEnd> {
        let mut whole_records = chunk.len();
        let filled = self.fill_counting_whole(chunk, bounds, &mut whole_records);
        let Some(&batch_start) = chunk.position_column().get(whole_records) else { return filled };
        if let (Err(Error::Gap { positions }), 0) = (&filled, whole_records) {
            chunk.truncate(0);
            return Err(Error::Gap { positions: batch_start..positions.end });
        }
        let picker = self.picker.get_or_insert_with(|| Box::new(Picker::passing_all()));
        if let Err(error) = chunk.split_off(whole_records).and_then(|unfinished| picker.put_back(unfinished))
        {
            chunk.truncate(whole_records);
            self.move_to(batch_start);
            return Err(error);
        }
        picker.holds_cut_batch = matches!(filled, Ok(ChunkEnd::Finished));
        filled
    }

    /// Fills `chunk`, and keeps `whole_records` at the number of its records that belong to finished batches.
    fn fill_counting_whole(
        &mut self,
        chunk: &mut Chunk,
        bounds: Bounds,
        whole_records: &mut usize,
    ) -> Result<ChunkEnd> {
        loop {
            if *whole_records == chunk.len() && is_full(chunk, bounds) {
                return Ok(ChunkEnd::Full);
            }
            self.picker.take_if(|picker| picker.is_idle());
            let advanced = self.advance_for_chunk();
            let picker = self.picker.as_ref();
            // A restore can end a log within a batch, and nothing more of that batch will come.
            let is_at_logs_end = matches!(advanced, Ok(Some(ChunkEnd::CaughtUp | ChunkEnd::Finished)))
                && self.position() >= self.source.home.durable_end();
            // So can a truncation, and the log then goes on in a new segment.
            let is_behind_split = matches!(advanced, Ok(None))
                && self.position() == self.source.position
                && self.source.starts_segment();
            if is_at_logs_end || is_behind_split || picker.is_some_and(|picker| picker.has_batch_ended) {
                *whole_records = chunk.len();
            }
            let is_within_batch = *whole_records < chunk.len();
            match advanced? {
                // The batch's size bounds this part of the search.
                Some(ChunkEnd::Searching) if is_within_batch => continue,
                Some(end) => return Ok(end),
                None if !is_within_batch && is_full(chunk, bounds) => return Ok(ChunkEnd::Full),
                None => {}
            }
            let ends_batch = self.take_into(chunk)?;
            if *whole_records > 0 && (chunk.len() > bounds.0 || chunk.record_bytes() > bounds.1) {
                return Ok(ChunkEnd::Full);
            }
            if ends_batch {
                *whole_records = chunk.len();
            }
        }
    }

    /// Makes the next record ready, or says why there is none.
    #[inline(always)]
    fn advance_for_chunk(&mut self) -> Result<Option<ChunkEnd>> {
        if self.is_finished() {
            return Ok(Some(ChunkEnd::Finished));
        }
        Ok(match self.advance_or_listen(Fetch::OnThread)? {
            Found::Ready => None,
            Found::Searching => Some(ChunkEnd::Searching),
            Found::Nothing if self.is_finished() => Some(ChunkEnd::Finished),
            Found::Nothing if self.source.download.is_some() => Some(ChunkEnd::Downloading),
            Found::Nothing => Some(ChunkEnd::CaughtUp),
        })
    }

    /// Moves the record that is ready into `chunk`, and says whether it ends its batch.
    #[inline(always)]
    fn take_into(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if chunk.is_empty() {
            chunk.truncations = self.truncations;
        }
        let record = self.take(false)?;
        let (position, ends_batch) = (record.position, record.ends_batch);
        chunk.push(record).map(|()| ends_batch).inspect_err(|_| self.move_to(position))
    }
}

#[inline]
fn is_full(chunk: &Chunk, (max_records, max_bytes): Bounds) -> bool {
    chunk.len() >= max_records || chunk.record_bytes() >= max_bytes
}
