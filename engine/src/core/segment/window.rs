//! A sliding view of a segment's bytes: home blocks from the drive, then the tail from the commit.
//! It shows a compressed segment as it was before.

use std::cell::Cell;
use std::io;

use super::Segment;
use super::blocks::{BadBlock, Blocks};
use super::read_ahead::{self, ReadAhead};
use crate::Result;
use crate::format::block::DECODED_BYTES;
use crate::format::commit::FRAMES_START;
use crate::format::compressed::block_with;
use crate::format::{BLOCK_BYTES, Offset};
use crate::io::disk::Buffer;

const FIRST_READ_BYTES: usize = 2 * BLOCK_BYTES;
/// A point read may touch three compressed blocks, and the tail.
const SMALLEST_BUFFER_BYTES: usize = 3 * DECODED_BYTES + BLOCK_BYTES;
/// The most that the reader's own thread decodes beyond what it needs.
const COMPRESSED_READ_BYTES: usize = 2 * DECODED_BYTES;
/// Compressed blocks are decoded ahead once so many bytes were read in order. Reading in reverse stays below that.
const REPLAY_BYTES: usize = 4 << 20;
/// An error names one bad block, so a long run of them need not be remembered.
const MAX_BAD_BLOCKS: usize = 64;

thread_local! {
    /// The last small buffer that this thread dropped. A new one costs a page fault for every block read.
    static SMALL_BUFFER: Cell<Option<Buffer>> = const { Cell::new(None) };
}

pub struct Window {
    buffer: Option<Buffer>,
    /// The bytes from `start` to `end` are in the buffer, `lead` bytes in. Both are block-aligned.
    lead: usize,
    start: Offset,
    end: Offset,
    /// Doubles while the reading is sequential, so one record costs little and a replay few requests.
    read_bytes: usize,
    max_read_bytes: usize,
    /// How much has been read in order.
    run_bytes: usize,
    /// The same, as of the last segment's end. A run goes on at the start of the next one.
    last_run_bytes: usize,
    /// `None` where threads are not to be had.
    ahead: Option<ReadAhead>,
    /// The last block that the drive refused, and that reads as zeros here.
    pub unreadable: Option<Offset>,
    /// The last compressed blocks that could not be decoded.
    bad_blocks: Vec<BadBlock>,
    /// A read error is passed on instead.
    strict: bool,
    /// Counts trips to the drive.
    pub fills: u64,
}

impl Window {
    pub fn new(read_ahead: bool) -> Self {
        Self {
            buffer: None,
            lead: 0,
            start: Offset(0),
            end: Offset(0),
            read_bytes: FIRST_READ_BYTES,
            max_read_bytes: read_ahead::READ_BYTES,
            run_bytes: 0,
            last_run_bytes: 0,
            ahead: read_ahead.then(ReadAhead::default),
            unreadable: None,
            bad_blocks: Vec::new(),
            strict: false,
            fills: 0,
        }
    }

    /// For recovery, which must not take a passing read error for a torn write.
    pub fn strict() -> Self {
        let mut window = Self::new(false);
        window.strict = true;
        window
    }

    /// For work beside a writer, whose commits may have to wait for a long read.
    pub fn with_reads_up_to(bytes: usize) -> Self {
        let mut window = Self::new(false);
        window.max_read_bytes = bytes;
        window
    }

    /// The first bad block that it has met among those that end after `at`.
    #[inline]
    pub fn bad_block_from(&self, at: Offset) -> Option<&BadBlock> {
        self.bad_blocks.iter().filter(|bad| bad.decoded.end > at).min_by_key(|bad| bad.decoded.end)
    }

    /// Forgets what it holds, which belongs to another segment.
    pub fn clear(&mut self) {
        self.bad_blocks.clear();
        self.unreadable = None;
        (self.start, self.end) = (Offset(0), Offset(0));
        if let Some(ahead) = &mut self.ahead {
            ahead.cancel();
        }
    }

    /// Makes reads start small again, because the next one is somewhere else.
    pub fn shorten_reads(&mut self) {
        self.read_bytes = FIRST_READ_BYTES;
    }

    /// Says how much the next read should fetch at least.
    pub fn expect(&mut self, bytes: usize) {
        self.read_bytes = self.read_bytes.max(bytes.next_multiple_of(BLOCK_BYTES)).min(self.max_read_bytes);
    }

    /// The `len` bytes at `at`, which lie before the commit's end.
    #[inline]
    pub fn get(&mut self, segment: &Segment, at: Offset, len: usize) -> Result<&[u8]> {
        if at < self.start || at + len > self.end {
            self.fill(segment, at, at + len)?;
        }
        Ok(self.held(at, at + len))
    }

    /// Part of what the last `get` returned.
    #[inline]
    pub fn held(&self, from: Offset, to: Offset) -> &[u8] {
        let buffer = self.buffer.as_ref().expect("`get` came first");
        &buffer[self.lead + (from - self.start)..self.lead + (to - self.start)]
    }

    #[cold]
    fn fill(&mut self, segment: &Segment, from: Offset, to: Offset) -> Result<()> {
        assert!(to <= segment.commit.end_offset);
        self.fills += 1;
        let start = from.block_start();
        let home_end = segment.commit.end_offset.block_start();
        let sequential = self.start <= start && start <= self.end.block_start();
        let start = if sequential || start == home_end { start } else { unit_start(segment, start) };
        let kept = if sequential { self.end.block_start() - start } else { 0 };
        let kept_at = if sequential { self.lead + (start - self.start) } else { 0 };
        if sequential && start + kept < home_end {
            self.expect(2 * self.read_bytes);
        }
        if !sequential {
            self.run_bytes = if start == FRAMES_START { std::mem::take(&mut self.last_run_bytes) } else { 0 };
        }
        let (read_bytes, is_replay) = match segment.commit.compressed {
            // Every byte costs its decoding, so little is read that may not be needed.
            Some(_) => (self.run_bytes.min(COMPRESSED_READ_BYTES), self.run_bytes >= REPLAY_BYTES),
            None => (self.read_bytes, sequential && self.read_bytes == read_ahead::READ_BYTES),
        };
        // A failed read must not leave the old bounds over new bytes.
        (self.start, self.end) = (Offset(0), Offset(0));

        let needed_end = to.block_end().min(home_end);
        let mut end = match self.take_read_ahead(kept_at, kept, start + kept, needed_end) {
            Some(end) => end,
            None => {
                let end = unit_end(segment, (start + kept + read_bytes).max(needed_end)).min(home_end);
                self.read(segment, kept_at, kept, start, end)?;
                end
            }
        };
        self.run_bytes += end - (start + kept);
        if end == home_end {
            let (at, tail) = (self.lead + (end - start), &segment.commit.tail);
            self.buffer.as_mut().expect("it was just filled")[at..at + tail.len()].copy_from_slice(tail);
            (end, self.last_run_bytes) = (segment.commit.end_offset, self.run_bytes);
        } else if is_replay
            && to - from <= read_ahead::HEADROOM_BYTES
            && let Some(ahead) = &mut self.ahead
            && ahead.request(segment, end, home_end).is_err()
        {
            self.ahead = None;
        }
        (self.start, self.end) = (start, end);
        Ok(())
    }

    /// Moves into the buffer that was read ahead from `from`, taking the kept bytes along.
    fn take_read_ahead(
        &mut self,
        kept_at: usize,
        kept: usize,
        from: Offset,
        needed_end: Offset,
    ) -> Option<Offset> {
        let ahead = self.ahead.as_mut()?;
        let (mut buffer, end) = ahead.take(from)?;
        let Some(lead) = read_ahead::HEADROOM_BYTES.checked_sub(kept).filter(|_| end >= needed_end) else {
            ahead.recycle(buffer);
            return None;
        };
        let old = self.buffer.take().expect("reading ahead follows a read");
        buffer[lead..lead + kept].copy_from_slice(&old[kept_at..kept_at + kept]);
        ahead.recycle(old);
        (self.buffer, self.lead) = (Some(buffer), lead);
        Some(end)
    }

    /// Moves the kept bytes to the buffer's front, and reads the rest of `start..end` behind them.
    fn read(
        &mut self,
        segment: &Segment,
        kept_at: usize,
        kept: usize,
        start: Offset,
        end: Offset,
    ) -> Result<()> {
        let bytes = end - start + BLOCK_BYTES;
        let buffer = match self.buffer.take() {
            // One huge record must not pin its memory for the reader's whole life.
            Some(mut buffer) if (bytes..=read_ahead::BUFFER_BYTES.max(4 * bytes)).contains(&buffer.len()) => {
                buffer.copy_within(kept_at..kept_at + kept, 0);
                buffer
            }
            old => {
                let mut buffer =
                    new_buffer(bytes).map_err(|error| segment.file.failed("get memory for", error))?;
                if let Some(old) = old {
                    buffer[..kept].copy_from_slice(&old[kept_at..kept_at + kept]);
                }
                buffer
            }
        };
        self.lead = 0;
        let blocks = &mut self.buffer.insert(buffer)[kept..end - start];
        if let Some(compressed) = Blocks::of(&segment.file, &segment.commit) {
            self.bad_blocks.extend(compressed.read(blocks, start + kept)?);
            self.bad_blocks.drain(..self.bad_blocks.len().saturating_sub(MAX_BAD_BLOCKS));
            return Ok(());
        }
        if self.strict {
            return segment.file.read(blocks, (start + kept).0);
        }
        self.unreadable =
            segment.file.read_what_remains(blocks, (start + kept).0)?.map(Offset).or(self.unreadable);
        Ok(())
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take_if(|buffer| buffer.len() == SMALLEST_BUFFER_BYTES) {
            let _ = SMALL_BUFFER.try_with(|kept| kept.set(Some(buffer)));
        }
    }
}

/// A compressed block is decoded as a whole, so reads start and end with one.
fn unit_start(segment: &Segment, at: Offset) -> Offset {
    if segment.commit.compressed.is_some() { FRAMES_START + block_with(at) * DECODED_BYTES } else { at }
}

fn unit_end(segment: &Segment, at: Offset) -> Offset {
    let start = unit_start(segment, at);
    if start < at { start + DECODED_BYTES } else { at }
}

fn new_buffer(bytes: usize) -> io::Result<Buffer> {
    if bytes > SMALLEST_BUFFER_BYTES {
        return Buffer::lendable(bytes.max(read_ahead::BUFFER_BYTES));
    }
    SMALL_BUFFER
        .try_with(Cell::take)
        .ok()
        .flatten()
        .map_or_else(|| Buffer::lendable(SMALLEST_BUFFER_BYTES), Ok)
}
