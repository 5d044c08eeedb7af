//! The part of the machine that decides when the upkeep writes zeros ahead of the records.
//!
//! Writing a block for the first time makes the next sync commit file system metadata too, which can triple a
//! small commit's time. With zeros ahead, only one commit in many pays for that.

use super::Space;
use crate::format::BLOCK_BYTES;

/// For larger commits, writing every block twice costs more than their share of the metadata.
const LARGEST_COMMIT_BYTES: usize = 64 << 10;
/// The sync of one commit flushes a whole piece. Larger pieces would cost less in all, and hold that commit up longer.
const COMMITS_PER_PIECE: usize = 64;
const LEAST_PIECE_BYTES: usize = 128 << 10;
const MOST_PIECE_BYTES: usize = 1 << 20;

/// Blocks to write with zeros, in bytes of frames. No batch may reach `start` until that is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Zeroing {
    /// A running mean of the commits' sizes. It is zero until there has been one.
    commit_bytes: usize,
}

impl Zeroing {
    pub fn note_commit(&mut self, bytes: usize) {
        self.commit_bytes = match (self.commit_bytes, bytes) {
            (known, 0) | (0, known) => known,
            (mean, bytes) => (3 * mean + bytes).div_ceil(4),
        };
    }

    /// What to write next, so that at least one piece stays ahead of the records.
    #[inline]
    pub fn next_piece(self, space: Space) -> Option<Piece> {
        let bytes = (COMMITS_PER_PIECE * self.commit_bytes).clamp(LEAST_PIECE_BYTES, MOST_PIECE_BYTES);
        // The block in which the records end is not written until it is full.
        let start = space.written.max(space.used - space.used % BLOCK_BYTES);
        let end = (start + bytes).next_multiple_of(BLOCK_BYTES).min(space.reserved);
        let is_due = (1..=LARGEST_COMMIT_BYTES).contains(&self.commit_bytes) && start < space.used + bytes;
        (is_due && start < end).then_some(Piece { start, end })
    }
}
