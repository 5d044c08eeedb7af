//! The way to the drive. Whoever has the one [`Output`] is the only thread that writes records.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use super::encode::encoder::Encoder;
use super::encode::stage::{Backlog, Sink};
use super::zeroing::{MOST_PIECE_BYTES, Zeroing};
use crate::core::store::file::LogFile;
use crate::core::store::folder::Folder;
use crate::core::store::live::LivePublisher;
use crate::core::store::presence::CHECK_INTERVAL;
use crate::core::upkeep::prepare::{MapLock, SegmentFile};
use crate::format::commit::{Commit, SLOT_BYTES};
use crate::format::{BLOCK_BYTES, LogPoint, Offset, names};
use crate::io::disk::{Buffer, Lock, Queue, Write};
use crate::io::sync::{Mutex, lock};
use crate::{Error, IoStatus, Result};

/// Each further attempt takes a reader who has locked the new file within microseconds.
const SIGN_ATTEMPTS: usize = 8;

pub struct Output {
    folder: Arc<Folder>,
    queue: Box<dyn Queue>,
    /// It carries the writer's sign. Declared after the queue, so that it is dropped when nothing can write any more.
    /// Whoever confirms records borrows it.
    pub live: Arc<Mutex<LivePublisher>>,
    /// When `live` was last seen to have its name. `None` until the sign is shown.
    live_checked: Option<Instant>,
    io: IoStatus,
    /// The commit record that is being written, or was written last.
    image: Vec<u8>,
    writes: Vec<Write>,
    slot: Option<Buffer>,
    zeroing: Zeroing,
    zeros: Option<Buffer>,
    /// Chunks that have been written.
    pub spent: Vec<Buffer>,
    /// The first write that failed. The commit that it belongs to is never synced.
    failure: Option<io::Error>,
}

/// Where a commit's writes go.
pub struct Cut {
    target: Target,
    slot: Offset,
    /// Blocks ahead of the frames, to be written with zeros.
    zeros: Range<Offset>,
    pub bytes: usize,
    pub end: LogPoint,
    pub end_offset: Offset,
    /// The confirmed position that it stores, in a tentative log.
    pub confirmed: u64,
}

#[derive(Clone)]
pub struct Target {
    file: LogFile,
    may_use_ring: bool,
    map_lock: MapLock,
}

impl Target {
    pub fn of(segment: &SegmentFile) -> Self {
        Self {
            file: segment.file.clone(),
            may_use_ring: segment.may_use_ring,
            map_lock: segment.map_lock.clone(),
        }
    }
}

impl Output {
    pub fn new(folder: Arc<Folder>, queue: Box<dyn Queue>, io: IoStatus) -> Result<Self> {
        Ok(Self {
            queue,
            live: Arc::new(Mutex::new(LivePublisher::open(&*folder.disk)?)),
            live_checked: None,
            io,
            image: Vec::new(),
            writes: Vec::new(),
            slot: Some(folder.buffer(SLOT_BYTES)?),
            zeroing: Zeroing::default(),
            // Never written to, so it takes no memory.
            zeros: Some(folder.buffer(MOST_PIECE_BYTES)?),
            spent: Vec::new(),
            failure: None,
            folder,
        })
    }

    /// Makes `last`, which is durable, the notice that [`Output::show_sign`] publishes.
    pub fn show(&mut self, last: &Commit) {
        self.image.clear();
        last.encode(&mut self.image);
    }

    /// Takes the last commit's records out of the live state, once their segment is sealed.
    pub fn withdraw(&mut self) -> Result<()> {
        self.image.clear();
        lock(&self.live).publish(&[])
    }

    /// Like [`Output::withdraw`], after a truncation.
    pub fn withdraw_at(&mut self, confirmed: u64) -> Result<()> {
        lock(&self.live).set_confirmed(confirmed);
        self.withdraw()
    }

    /// Tells readers that a writer is alive, and that they can believe its notices.
    pub fn show_sign(&mut self) -> Result<()> {
        let mut live = lock(&self.live);
        for _ in 0..SIGN_ATTEMPTS {
            // The notice is true before the sign says to believe it. Followers that looked in between
            // need a second wake-up.
            live.set_io_status(&self.io).and_then(|()| live.publish(&self.image))?;
            if live.is_current()? && live.try_sign(Lock::Live)? {
                self.live_checked = Some(Instant::now());
                return live.publish(&self.image);
            }
            // The file was removed, or a reader has a shared lock on it. That reader may keep the old one.
            self.folder.remove(names::LIVE)?;
            let old = std::mem::replace(&mut *live, LivePublisher::open(&*self.folder.disk)?);
            old.wake_all();
            live.inherit(&*self.folder.disk, &old)?;
        }
        let holder = "a reader that keeps locking its live state".to_owned();
        Err(Error::Locked { path: self.folder.disk.path().to_owned(), holder, pid: None })
    }

    /// Closes the ring until the next commit.
    pub fn close_ring(&mut self) {
        self.queue.release();
    }

    /// Takes everything that has been encoded, `bytes` in all, as the next commit.
    pub fn cut(
        &mut self,
        encoder: &mut Encoder,
        file: &mut SegmentFile,
        backlog: &mut Backlog,
        bytes: usize,
    ) -> Cut {
        let target = Target::of(file);
        let commit = encoder.cut(backlog, &mut self.image);
        self.writes.append(&mut backlog.full);
        let zeros = self.zeroing.next_piece(file, commit.end_offset.block_start(), bytes);
        Cut {
            target,
            slot: commit.slot_offset(),
            zeros,
            bytes,
            end: commit.end,
            end_offset: commit.end_offset,
            confirmed: commit.tentative.map_or(0, |tentative| tentative.confirmed),
        }
    }

    /// Writes the commit's blocks and its slot in one submission, syncs, and tells the readers. Returns how long
    /// the sync took.
    pub fn commit(&mut self, cut: &Cut) -> Result<Duration> {
        let copy = self.folder.frame_cache.copy_commit(&self.image, &self.writes);
        let zeros = self.zeros.take_if(|_| !cut.zeros.is_empty());
        let zeros = zeros.map(|buffer| Write {
            buffer,
            len: cut.zeros.end - cut.zeros.start,
            offset: cut.zeros.start.0,
        });
        let mut slot = self.slot.take().expect("the last commit gave it back");
        let len = self.image.len().next_multiple_of(BLOCK_BYTES);
        slot[..self.image.len()].copy_from_slice(&self.image);
        slot[self.image.len()..len].fill(0);

        let mut writes = std::mem::take(&mut self.writes);
        for write in writes.drain(..).chain(zeros).chain([Write { buffer: slot, len, offset: cut.slot.0 }]) {
            self.push(&cut.target, write);
        }
        // A sync covers only writes that have completed.
        while let Some(buffer) = self.pop() {
            self.spent.push(buffer);
        }
        (self.writes, self.slot) = (writes, self.spent.pop());
        if !cut.zeros.is_empty() {
            self.zeros = self.spent.pop();
        }

        if let Some(error) = self.failure.take() {
            return Err(cut.target.file.failed("write to", error));
        }
        let started = Instant::now();
        cut.target.map_lock.hold(|| cut.target.file.sync())?;
        let sync_time = started.elapsed();
        // If another thread's sync has failed meanwhile, the drive may have dropped this commit's writes with it.
        self.folder.check_running()?;
        self.folder.synced.store(cut.end.position, Release);
        self.publish()?;
        copy.into_iter().for_each(|frames| self.folder.frame_cache.feed(frames));
        Ok(sync_time)
    }

    fn publish(&mut self) -> Result<()> {
        if self.live_checked.is_some_and(|checked| checked.elapsed() > CHECK_INTERVAL) {
            self.live_checked = Some(Instant::now());
            // Without space for a new file, readers have to make do with what the slots prove.
            let is_current = lock(&self.live).is_current()?;
            if !is_current && self.show_sign().is_ok() {
                return Ok(());
            }
        }
        lock(&self.live).publish(&self.image)
    }

    /// Without its lock, a ring write could land after the next writer has recovered the file.
    fn push(&mut self, target: &Target, write: Write) {
        if target.may_use_ring {
            return self.queue.push(&target.file.file, write);
        }
        let result = target.file.file.write_all_at(&write.buffer[..write.len], write.offset);
        self.failure = self.failure.take().or(result.err());
        self.spent.push(write.buffer);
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
    pub target: Target,
    pub spare: &'a mut Vec<Buffer>,
}

impl Sink for Stream<'_> {
    fn exchange(&mut self, chunk: &mut Buffer, len: usize, offset: Offset) {
        if self.output.failure.is_some() {
            return;
        }
        let buffer = std::mem::replace(chunk, self.spare.pop().expect("one chunk is always left"));
        self.output.push(&self.target, Write { buffer, len, offset: offset.0 });
        self.output.queue.start();
        if self.spare.is_empty() {
            self.spare.extend(self.output.pop().or_else(|| self.output.spent.pop()));
        }
    }
}
