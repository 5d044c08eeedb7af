//! The aligned memory in which frames wait for their commit.

use crc32c::crc32c_append;

use crate::Result;
use crate::core::store::folder::Folder;
use crate::format::{BLOCK_BYTES, Offset};
use crate::io::buffer::HUGE_PAGE_BYTES;
use crate::io::disk::{Buffer, Write};

/// A quiet log touches a page or two of these.
pub const QUIET_CHUNK_BYTES: usize = 256 << 10;
/// After this much without a pause, each chunk is a huge page, which reaches the drive in one piece.
const BUSY_BYTES: usize = 8 << 20;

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
        if bytes.len() < self.chunk.len() - self.len {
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
        while let Some(part) = bytes.split_off(..self.chunk.len() - self.len) {
            self.chunk[self.len..].copy_from_slice(part);
            self.len = self.chunk.len();
            self.checksum();
            self.hand_over(self.len, sink);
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
    /// How much has been committed since the log was last idle.
    recent_bytes: usize,
}

impl Backlog {
    /// Gets the memory to encode `bytes` and cut them, while failing still leaves nothing half done.
    #[inline]
    pub fn reserve(&mut self, folder: &Folder, bytes: usize) -> Result<()> {
        let chunk_bytes = self.chunk_bytes();
        if self.spare.first().is_some_and(|chunk| chunk.len() != chunk_bytes) {
            // Swapped all at once, since what is queued already counts on two spare chunks.
            self.spare = vec![folder.buffer(chunk_bytes)?, folder.buffer(chunk_bytes)?];
        }
        while self.spare.len() < bytes / chunk_bytes + 2 {
            self.spare.push(folder.buffer(chunk_bytes)?);
        }
        Ok(())
    }

    /// Takes back the chunks of a commit of `bytes`, up to what two full groups use.
    pub fn recycle(&mut self, chunks: &mut Vec<Buffer>, bytes: usize) {
        self.recent_bytes = self.recent_bytes.saturating_add(bytes);
        let chunk_bytes = self.chunk_bytes();
        let room = (2 * crate::limits::QUEUE_BYTES / chunk_bytes).saturating_sub(self.spare.len());
        self.spare.extend(chunks.drain(..).filter(|chunk| chunk.len() == chunk_bytes).take(room));
    }

    /// Gives up the memory of a busy spell. Nothing is queued.
    pub fn rest(&mut self, folder: &Folder, stage: &mut Stage) {
        *self = Self::default();
        if let Ok(chunk) = folder.buffer(QUIET_CHUNK_BYTES) {
            *stage = Stage::new(chunk, stage.end(), &stage.chunk[..stage.len]);
        }
    }

    fn chunk_bytes(&self) -> usize {
        if self.recent_bytes < BUSY_BYTES { QUIET_CHUNK_BYTES } else { HUGE_PAGE_BYTES }
    }
}

impl Sink for Backlog {
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset) {
        let buffer = std::mem::replace(chunk, self.spare.pop().expect("chunks are reserved before encoding"));
        self.full.push(Write { buffer, len, offset: offset.0 });
    }
}
