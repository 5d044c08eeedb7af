//! The way to the drive. Whoever holds the one [`Output`] is the only thread that writes.

use std::io;

use super::encoder::Encoder;
use super::stage::{Backlog, Sink};
use crate::Result;
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::live::LivePublisher;
use crate::format::commit::SLOT_BYTES;
use crate::format::{BLOCK_BYTES, Offset};
use crate::io::disk::{Buffer, Queue, Write};

/// Writing a block for the first time makes the sync commit file system metadata too, which doubles
/// a small commit's time. So one in many writes zeros ahead for those that follow. For a commit
/// of this size that would cost more than it saves.
const BULK_COMMIT_BYTES: usize = 512 << 10;
/// Longer steps would share that cost among more commits, and hold up the one that pays for longer.
const COMMITS_PER_ZEROING: usize = 40;
const MIN_ZEROS_BYTES: usize = 64 << 10;
const MAX_ZEROS_BYTES: usize = 4 << 20;

pub struct Output {
    queue: Box<dyn Queue>,
    pub head: Option<HeadFile>,
    pub live: LivePublisher,
    /// The control file, which carries the writer's locks. Declared after the queue and the head,
    /// so that it is dropped when nothing can write any more.
    pub locks: LogFile,
    /// How much this writer has committed. Preallocation grows with it, so a quiet log stays small.
    pub committed_bytes: usize,
    /// The commit record that is being written, or was written last.
    pub image: Vec<u8>,
    writes: Vec<Write>,
    slot: Option<Buffer>,
    zeros: Option<Buffer>,
    /// Chunks that have been written.
    pub spent: Vec<Buffer>,
    /// The first write that failed. The commit that it belongs to is never synced.
    failure: Option<io::Error>,
}

pub struct HeadFile {
    pub named: LogFile,
    /// Blocks before this have been written at least once.
    pub written: Offset,
}

/// Where a commit's writes go.
pub struct Cut {
    slot: Offset,
    bytes: usize,
    home_end: Offset,
    allocated: Offset,
}

impl Output {
    pub fn new(folder: &Folder, queue: Box<dyn Queue>, live: LivePublisher, locks: LogFile) -> Result<Self> {
        Ok(Self {
            queue,
            head: None,
            live,
            locks,
            committed_bytes: 0,
            image: Vec::new(),
            writes: Vec::new(),
            slot: Some(folder.buffer(SLOT_BYTES)?),
            // Never written to, so it takes no memory.
            zeros: Some(folder.buffer(MAX_ZEROS_BYTES)?),
            spent: Vec::new(),
            failure: None,
        })
    }

    /// Takes everything that has been encoded, `bytes` in all, as the next commit.
    pub fn cut(&mut self, encoder: &mut Encoder, backlog: &mut Backlog, bytes: usize) -> Cut {
        let allocated = encoder.allocated;
        let commit = encoder.cut(backlog, &mut self.image);
        self.writes.append(&mut backlog.full);
        Cut { slot: commit.slot_offset(), bytes, home_end: commit.end_offset.block_start(), allocated }
    }

    /// Writes the commit's blocks and its slot in one submission, syncs, and tells the readers.
    pub fn commit(&mut self, cut: Cut) -> Result<()> {
        let zeros = self.zeros_ahead(&cut);
        let zeroing = zeros.is_some();
        let mut slot = self.slot.take().expect("the last commit gave it back");
        let len = self.image.len().next_multiple_of(BLOCK_BYTES);
        slot[..self.image.len()].copy_from_slice(&self.image);
        slot[self.image.len()..len].fill(0);

        let head = self.head.as_ref().expect("there is a commit only where there is a head");
        for write in
            self.writes.drain(..).chain(zeros).chain([Write { buffer: slot, len, offset: cut.slot.0 }])
        {
            self.queue.push(&head.named.file, write);
        }
        // A sync covers only writes that have completed.
        while let Some(buffer) = self.pop() {
            self.spent.push(buffer);
        }
        self.slot = self.spent.pop();
        if zeroing {
            self.zeros = self.spent.pop();
        }
        self.committed_bytes += cut.bytes;

        let head = &self.head.as_ref().expect("as above").named;
        if let Some(error) = self.failure.take() {
            return Err(head.failed("write to", error));
        }
        head.sync()?;
        self.live.publish(&self.image)
    }

    fn zeros_ahead(&mut self, cut: &Cut) -> Option<Write> {
        let head = self.head.as_mut().filter(|head| cut.home_end > head.written)?;
        let wanted = if cut.bytes < BULK_COMMIT_BYTES {
            let step = (COMMITS_PER_ZEROING * cut.bytes).clamp(BULK_COMMIT_BYTES, MAX_ZEROS_BYTES);
            self.committed_bytes.clamp(MIN_ZEROS_BYTES, step)
        } else {
            0
        };
        head.written = (cut.home_end + wanted).min(cut.allocated).block_start();
        let len = head.written - cut.home_end;
        Some(Write { buffer: self.zeros.take_if(|_| len > 0)?, len, offset: cut.home_end.0 })
    }

    fn pop(&mut self) -> Option<Buffer> {
        let (buffer, result) = self.queue.pop()?;
        self.failure = self.failure.take().or(result.err());
        Some(buffer)
    }
}

/// Writes a large batch while it is being encoded, so that copying overlaps the drive's work and a
/// few chunks serve a batch of any size. The commit that follows waits for these writes.
pub struct Stream<'a> {
    pub output: &'a mut Output,
    pub spare: &'a mut Vec<Buffer>,
}

impl Sink for Stream<'_> {
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset) {
        if self.output.failure.is_some() {
            return;
        }
        let buffer = std::mem::replace(chunk, self.spare.pop().expect("one chunk is always left"));
        let head = self.output.head.as_ref().expect("a batch goes in only where there is a head");
        self.output.queue.push(&head.named.file, Write { buffer, len, offset: offset.0 });
        self.output.queue.start();
        if self.spare.is_empty() {
            self.spare.extend(self.output.pop());
        }
    }
}
