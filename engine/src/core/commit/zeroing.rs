//! Deciding when a commit writes zeros ahead of its records, and how many.
//!
//! Writing a block for the first time makes the next sync commit file system metadata too, which can triple a
//! small commit's time. With zeros ahead, only one commit in many pays for that.
//!
//! The zeros travel with a commit and not in the background, because they change the file's map of blocks.
//! [`SegmentFile::map_lock`] says why that must not happen during a sync.

use std::ops::Range;

use crate::core::upkeep::prepare::SegmentFile;
use crate::format::Offset;

/// For larger commits, writing every block twice costs about as much as their metadata, and makes some of them slow.
const LARGEST_COMMIT_BYTES: usize = 80 << 10;
/// Larger pieces would cost less in all, and hold up the commit that writes them for longer.
const COMMITS_PER_PIECE: usize = 64;
const LEAST_PIECE_BYTES: usize = 128 << 10;
pub const MOST_PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Zeroing {
    /// A running mean of the commits' sizes.
    commit_bytes: usize,
}

impl Zeroing {
    /// The blocks to write with zeros beside a commit of `bytes`, whose full blocks end at `end`. Mostly there are none.
    pub fn next_piece(&mut self, file: &mut SegmentFile, end: Offset, bytes: usize) -> Range<Offset> {
        self.commit_bytes = (3 * self.commit_bytes + bytes).div_ceil(4);
        if end <= file.written {
            return end..end;
        }
        let piece_bytes = match self.commit_bytes {
            mean if mean > LARGEST_COMMIT_BYTES => 0,
            mean => (COMMITS_PER_PIECE * mean).clamp(LEAST_PIECE_BYTES, MOST_PIECE_BYTES),
        };
        file.written = (end + piece_bytes).min(file.reserved).block_start();
        end..file.written
    }
}
