//! The aligned memory in which frames wait for their commit.

use crc32c::crc32c_append;

use crate::Result;
use crate::disk::{Buffer, Write};
use crate::format::{BLOCK_BYTES, Offset};
use crate::store::folder::Folder;

pub const CHUNK_BYTES: usize = 256 << 10;

/// Takes whole blocks away to be written.
pub trait Sink {
    /// Takes the first `len` bytes of `chunk`, bound for `offset`, and leaves another chunk in its place.
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset);
}

/// The chunk that is being filled. It mirrors the file from the block boundary `start` on.
pub struct Stage {
    chunk: Buffer,
    start: Offset,
    len: usize,
    /// The running checksum covers everything before `checked`.
    checksum: u32,
    checked: usize,
}

impl Stage {
    pub fn new(mut chunk: Buffer, end: Offset, tail: &[u8]) -> Self {
        chunk[..tail.len()].copy_from_slice(tail);
        Self { chunk, start: end.block_start(), len: tail.len(), checksum: 0, checked: tail.len() }
    }

    #[inline]
    pub fn end(&self) -> Offset {
        self.start + self.len
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8], sink: &mut dyn Sink) {
        if bytes.len() < CHUNK_BYTES - self.len {
            self.chunk[self.len..self.len + bytes.len()].copy_from_slice(bytes);
            self.len += bytes.len();
        } else {
            self.put_across_chunks(bytes, sink);
        }
    }

    #[inline]
    pub fn start_checksum(&mut self) {
        (self.checksum, self.checked) = (0, self.len);
    }

    /// Of all that was put since `start_checksum`. It reads the copy, because the caller's bytes
    /// may be changing under a foreign runtime.
    #[inline]
    pub fn checksum(&mut self) -> u32 {
        self.checksum = crc32c_append(self.checksum, &self.chunk[self.checked..self.len]);
        self.checked = self.len;
        self.checksum
    }

    /// Hands over the whole blocks, and returns the partial one that stays.
    pub fn cut(&mut self, sink: &mut dyn Sink) -> &[u8] {
        let whole = self.len - self.len % BLOCK_BYTES;
        if whole > 0 {
            let (mut tail, tail_len) = ([0; BLOCK_BYTES], self.len - whole);
            tail[..tail_len].copy_from_slice(&self.chunk[whole..self.len]);
            self.hand_over(whole, sink);
            self.put(&tail[..tail_len], sink);
        }
        &self.chunk[..self.len]
    }

    #[cold]
    fn put_across_chunks(&mut self, mut bytes: &[u8], sink: &mut dyn Sink) {
        while let Some(part) = bytes.split_off(..CHUNK_BYTES - self.len) {
            self.chunk[self.len..].copy_from_slice(part);
            self.len = CHUNK_BYTES;
            self.checksum();
            self.hand_over(CHUNK_BYTES, sink);
        }
        self.put(bytes, sink);
    }

    fn hand_over(&mut self, len: usize, sink: &mut dyn Sink) {
        sink.exchange(&mut self.chunk, len, self.start);
        (self.start, self.len, self.checked) = (self.start + len, 0, 0);
    }
}

/// Chunks that wait for the next commit, and empty ones to go on with.
#[derive(Default)]
pub struct Backlog {
    pub full: Vec<Write>,
    pub spare: Vec<Buffer>,
}

impl Backlog {
    /// Gets the memory to encode `bytes` and cut them, while failing still leaves nothing half done.
    #[inline]
    pub fn reserve(&mut self, folder: &Folder, bytes: usize) -> Result<()> {
        while self.spare.len() < bytes / CHUNK_BYTES + 2 {
            self.spare.push(folder.buffer(CHUNK_BYTES)?);
        }
        Ok(())
    }

    /// Takes written chunks back, up to what two full groups use.
    pub fn recycle(&mut self, chunks: &mut Vec<Buffer>) {
        let room = (2 * crate::limits::QUEUE_BYTES / CHUNK_BYTES).saturating_sub(self.spare.len());
        self.spare.extend(chunks.drain(..).take(room));
    }
}

impl Sink for Backlog {
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset) {
        let buffer = std::mem::replace(chunk, self.spare.pop().expect("chunks are reserved before encoding"));
        self.full.push(Write { buffer, len, offset: offset.0 });
    }
}
