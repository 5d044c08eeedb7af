//! A *block*: a run of records that is read forwards and copied, so that it can be given out in reverse.

use std::ops::Range;

use super::chunk::Chunk;
use super::filter::{Filter, RECORD_WEIGHT_BYTES, weight_bytes};
use super::source::{Fetch, Source};
use crate::Result;

/// How large a block should be.
const BLOCK_BYTES: u64 = 4 << 20;
/// Reading stops here, in a block whose records are much larger than expected.
const MAX_BLOCK_BYTES: usize = 8 << 20;

pub struct Block {
    pub positions: Range<u64>,
    /// Those that the filter takes.
    pub records: Chunk,
    /// The weight of all records that were read, and of those that the filter dropped.
    pub read_bytes: usize,
    pub dropped_bytes: usize,
}

#[derive(PartialEq, Eq)]
pub enum Filled {
    Wholly,
    /// The next record is being downloaded.
    Partly,
    TooLarge,
}

impl Block {
    pub fn new() -> Self {
        Self { positions: 0..0, records: Chunk::new(0), read_bytes: 0, dropped_bytes: 0 }
    }

    /// Empties it, and keeps its memory.
    pub fn restart(&mut self, positions: Range<u64>) {
        self.records.restart(positions.start);
        (self.positions, self.read_bytes, self.dropped_bytes) = (positions, 0, 0);
    }

    /// Reads on from where `source` is, up to the block's end.
    pub fn fill(&mut self, source: &mut Source, filter: &Filter, fetch: Fetch) -> Result<Filled> {
        let takes_all = filter.is_empty();
        while source.position < self.positions.end {
            if self.read_bytes > MAX_BLOCK_BYTES {
                return Ok(Filled::TooLarge);
            }
            if !source.advance(fetch)? {
                return Ok(Filled::Partly);
            }
            let record = source.take(false)?;
            self.read_bytes += weight_bytes(&record);
            if takes_all {
                self.records.push(record)?;
                source.copy_at_hand(&mut self.records, self.positions.end, MAX_BLOCK_BYTES)?;
                self.read_bytes = self.records.record_bytes() + self.records.len() * RECORD_WEIGHT_BYTES;
            } else if filter.takes(&record) {
                self.records.push(record)?;
            } else {
                self.dropped_bytes += weight_bytes(&record);
            }
        }
        Ok(Filled::Wholly)
    }

    /// How many records the next block should have, going by this one, which is filled.
    pub fn fitting_records(&self) -> u64 {
        let records = self.positions.end - self.positions.start;
        (records * BLOCK_BYTES / self.read_bytes as u64).clamp(1, 8 * records)
    }
}
