//! Reading in reverse. Frames can only be walked forwards, so a *block* of records is read forwards and copied,
//! and then given out from its end. Blocks start small, so that the newest few records cost little.

use std::ops::Range;

use super::chunk::Chunk;
use super::filter::{Effort, Filter, weight_bytes};
use super::reader::Found;
use super::source::{Fetch, Piece, Source};
use crate::{Error, Record, Result};

const FIRST_BLOCK_RECORDS: u64 = 64;
/// How large a block should be, going by the records of the one before it.
const BLOCK_BYTES: u64 = 2 << 20;
/// A block whose records are much larger than expected drops its older ones, which are then read again.
const MAX_BLOCK_BYTES: usize = 8 << 20;

pub struct Backward {
    /// The lowest position to give.
    floor: u64,
    /// Everything from this position on has been given, or is in `block`.
    upper: u64,
    block: Chunk,
    /// How many records at the front of `block` are yet to be given.
    left: usize,
    /// Where the block starts that the source is in the middle of.
    filling_from: Option<u64>,
    /// The weight of what the source has given for that block.
    read_bytes: usize,
    /// From here to `upper`, all records are in one file.
    piece_start: u64,
    block_records: u64,
    /// The gap that ends at `upper`, once it has been met.
    pub gap: Option<Range<u64>>,
}

impl Backward {
    pub fn new(positions: Range<u64>) -> Self {
        Self {
            floor: positions.start,
            upper: positions.end,
            block: Chunk::new(0),
            left: 0,
            filling_from: None,
            read_bytes: 0,
            piece_start: u64::MAX,
            block_records: FIRST_BLOCK_RECORDS,
            gap: None,
        }
    }

    /// The positions that have been neither given nor passed over.
    pub fn unread(&self) -> Range<u64> {
        self.floor..self.next_in_block().map_or(self.upper, |position| position + 1)
    }

    pub fn seek_below(&mut self, upper: u64) {
        *self = Self::new(self.floor..upper);
    }

    #[inline]
    pub fn advance(
        &mut self,
        source: &mut Source,
        filter: &Filter,
        effort: &mut Effort,
        fetch: Fetch,
    ) -> Result<Found> {
        match self.next_in_block() {
            Some(position) if !source.has_lost(position) => Ok(Found::Ready),
            _ => self.read_on(source, filter, effort, fetch),
        }
    }

    /// The record that `advance` has made ready, where there is no gap.
    #[inline(always)]
    pub fn take(&mut self) -> Record<'_> {
        self.left -= 1;
        self.block.get(self.left).expect("a record is ready")
    }

    pub fn pass_gap(&mut self) {
        self.upper = self.gap.take().map_or(self.upper, |gap| gap.start);
    }

    #[inline]
    fn next_in_block(&self) -> Option<u64> {
        Some(self.block.position_column()[self.left.checked_sub(1)?])
    }

    #[cold]
    fn read_on(
        &mut self,
        source: &mut Source,
        filter: &Filter,
        effort: &mut Effort,
        fetch: Fetch,
    ) -> Result<Found> {
        if self.left > 0 {
            // A trim has removed the block's next record, and the source will say so.
            self.seek_below(self.unread().end);
        }
        while self.left == 0 && self.gap.is_none() {
            if self.upper <= self.floor {
                return Ok(Found::Nothing);
            }
            if effort.is_due_for_pause() {
                return Ok(Found::Searching);
            }
            let has_gone_on = match self.filling_from {
                None if self.piece_start >= self.upper => self.find_piece(source, fetch)?,
                None => {
                    let start = self.upper.saturating_sub(self.block_records);
                    self.begin_block(source, start.max(self.piece_start).max(self.floor));
                    true
                }
                Some(_) => match self.fill(source, filter, effort, fetch) {
                    Err(error) => self.go_on_behind(error, source).map(|()| true)?,
                    Ok(has_gone_on) => has_gone_on,
                },
            };
            if !has_gone_on {
                return Ok(Found::Nothing);
            }
        }
        Ok(Found::Ready)
    }

    /// Learns what lies just below `upper`. False while that is being downloaded.
    fn find_piece(&mut self, source: &mut Source, fetch: Fetch) -> Result<bool> {
        source.seek(self.upper - 1);
        if !source.advance(fetch)? {
            return Ok(false);
        }
        match source.piece() {
            Piece::RecordsFrom(start) => self.piece_start = start,
            Piece::Gap(gap) => self.gap = Some(gap.start.max(self.floor)..self.upper),
        }
        Ok(true)
    }

    fn begin_block(&mut self, source: &mut Source, start: u64) {
        self.block.restart(start);
        (self.filling_from, self.read_bytes) = (Some(start), 0);
        source.seek(start);
    }

    /// Reads on towards `upper`. False while a record is being downloaded.
    fn fill(
        &mut self,
        source: &mut Source,
        filter: &Filter,
        effort: &mut Effort,
        fetch: Fetch,
    ) -> Result<bool> {
        while source.position < self.upper {
            if self.read_bytes > MAX_BLOCK_BYTES {
                self.begin_block(source, source.position);
                return Ok(true);
            }
            if !source.advance(fetch)? {
                return Ok(false);
            }
            let record = source.take(false)?;
            self.read_bytes += weight_bytes(&record);
            if filter.takes(&record) {
                self.block.push(record)?;
            } else {
                effort.add(weight_bytes(&record));
            }
        }
        let start = self.filling_from.take().expect("a block was begun");
        let fitting_records = (self.upper - start) * BLOCK_BYTES / self.read_bytes as u64;
        self.block_records = fitting_records.clamp(1, 8 * self.block_records);
        (self.upper, self.left) = (start, self.block.len());
        Ok(true)
    }

    /// The records behind an error within a block come first, so the block starts anew there. If there are
    /// none, it is the error's turn.
    fn go_on_behind(&mut self, error: Error, source: &mut Source) -> Result<()> {
        let behind = match &error {
            Error::Corrupt { positions, .. } | Error::Gap { positions } => positions.end,
            Error::Trimmed { earliest_position, .. } => *earliest_position,
            _ => 0,
        };
        if (source.position + 1..self.upper).contains(&behind) {
            self.begin_block(source, behind);
            return Ok(());
        }
        self.seek_below(self.upper);
        match error {
            // `find_piece` learns where the gap starts.
            Error::Gap { .. } => Ok(()),
            Error::Trimmed { earliest_position, .. } => {
                Err(Error::Trimmed { position: self.upper - 1, earliest_position })
            }
            error => Err(error),
        }
    }
}
