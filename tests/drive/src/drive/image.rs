//! A drive's bytes, sparse and cheap to copy.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub const BLOCK_BYTES: usize = 4096;
const ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

#[derive(Clone, Default)]
pub struct Image(HashMap<usize, Arc<[u8; BLOCK_BYTES]>>);

impl Image {
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        for (block, within) in pieces(offset, len) {
            bytes.extend_from_slice(&self.0.get(&block).map_or(&ZEROS, |block| &**block)[within]);
        }
        bytes
    }

    /// Whether the range reaches into a block that is not all zeros.
    pub fn touches(&self, offset: usize, len: usize) -> bool {
        pieces(offset, len).any(|(block, _)| self.0.contains_key(&block))
    }

    pub fn write(&mut self, offset: usize, mut bytes: &[u8]) {
        for (block, within) in pieces(offset, bytes.len()) {
            let piece = bytes.split_off(..within.len()).expect("the pieces add up");
            if piece == ZEROS {
                self.0.remove(&block);
            } else {
                Arc::make_mut(self.0.entry(block).or_insert_with(|| Arc::new(ZEROS)))[within]
                    .copy_from_slice(piece);
            }
        }
    }
}

/// The blocks that a range touches, each with the part of it that is meant.
fn pieces(offset: usize, len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let end = offset + len;
    (offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)).map(move |block| {
        let start = block * BLOCK_BYTES;
        (block, offset.saturating_sub(start)..(end - start).min(BLOCK_BYTES))
    })
}
