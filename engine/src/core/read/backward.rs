//! Reading in reverse. Frames can only be walked forwards, so the reader goes back a [`Block`] at a time. Blocks
//! start small, so that the newest few records cost little.

use std::ops::Range;

use super::block::{Block, Filled};
use super::blocks_ahead::BlocksAhead;
use super::filter::{Effort, Filter};
use super::reader::Found;
use super::source::{Fetch, Piece, Source};
use crate::{Error, Record, Result};

const FIRST_BLOCK_RECORDS: u64 = 64;
/// After a block of this weight, the read is long enough to be worth threads.
const LONG_READ_BYTES: usize = 256 << 10;

pub struct Backward {
    /// The lowest position to give.
    floor: u64,
    /// Everything from this position on has been given, or is in `block`.
    upper: u64,
    block: Block,
    /// How many records at the front of `block` are yet to be given.
    left: usize,
    /// Whether the source is in the middle of `block`.
    is_filling: bool,
    /// From here to `upper`, all records are in one file.
    piece_start: u64,
    block_records: u64,
    ahead: Option<BlocksAhead>,
    /// The gap that ends at `upper`, once it has been met.
    pub gap: Option<Range<u64>>,
}

impl Backward {
    pub fn new(positions: Range<u64>) -> Self {
        Self {
            floor: positions.start,
            upper: positions.end,
            block: Block::new(),
            left: 0,
            is_filling: false,
            piece_start: u64::MAX,
            block_records: FIRST_BLOCK_RECORDS,
            ahead: None,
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
        if self.has_record(source) { Ok(Found::Ready) } else { self.read_on(source, filter, effort, fetch) }
    }

    #[inline(always)]
    pub fn has_record(&self, source: &Source) -> bool {
        self.next_in_block().is_some_and(|position| !source.has_lost(position))
    }

    /// The record that `advance` has made ready, where there is no gap.
    #[inline(always)]
    pub fn take(&mut self) -> Record<'_> {
        self.left -= 1;
        self.block.records.get(self.left).expect("a record is ready")
    }

    pub fn pass_gap(&mut self) {
        self.upper = self.gap.take().map_or(self.upper, |gap| gap.start);
    }

    #[inline]
    fn next_in_block(&self) -> Option<u64> {
        Some(self.block.records.position_column()[self.left.checked_sub(1)?])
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
                self.ahead = None;
                return Ok(Found::Nothing);
            }
            if effort.is_due_for_pause() {
                return Ok(Found::Searching);
            }
            if let Some(ahead) = &mut self.ahead {
                if ahead.next(&mut self.block) {
                    self.finish_block(effort);
                } else {
                    self.ahead = None;
                }
            } else if !self.read_own_block(source, filter, effort, fetch)? {
                return Ok(Found::Nothing);
            }
        }
        if self.left > 0 && !self.has_record(source) {
            return self.read_on(source, filter, effort, fetch);
        }
        Ok(Found::Ready)
    }

    /// Takes one step towards the next block, on this thread. False while a record is being downloaded.
    fn read_own_block(
        &mut self,
        source: &mut Source,
        filter: &Filter,
        effort: &mut Effort,
        fetch: Fetch,
    ) -> Result<bool> {
        if !self.is_filling {
            if self.piece_start >= self.upper {
                return self.find_piece(source, fetch);
            }
            let start = self.upper.saturating_sub(self.block_records);
            self.begin_block(source, start.max(self.piece_start).max(self.floor));
        }
        match self.block.fill(source, filter, fetch) {
            Ok(Filled::Partly) => return Ok(false),
            Ok(Filled::Wholly) => {
                self.finish_block(effort);
                if self.block.read_bytes >= LONG_READ_BYTES {
                    self.ahead = BlocksAhead::start(source, filter, &self.block, self.floor);
                }
            }
            // The older records are dropped, and read again in their turn.
            Ok(Filled::TooLarge) => {
                effort.add(self.block.dropped_bytes);
                self.begin_block(source, source.position);
            }
            Err(error) => self.go_on_behind(error, source)?,
        }
        Ok(true)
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
        self.block.restart(start..self.upper);
        self.is_filling = true;
        source.seek(start);
    }

    fn finish_block(&mut self, effort: &mut Effort) {
        effort.add(self.block.dropped_bytes);
        (self.upper, self.left) = (self.block.positions.start, self.block.records.len());
        (self.is_filling, self.block_records) = (false, self.block.fitting_records());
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
