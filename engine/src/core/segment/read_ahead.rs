//! A thread that keeps the drive busy while a sequential reader checks and hands out records.
//! Direct reads get no such help from the kernel.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use crate::core::store::file::LogFile;
use crate::format::{BLOCK_BYTES, Offset};
use crate::io::disk::Buffer;
use crate::io::thread;

pub const READ_BYTES: usize = 2 << 20;
/// Room before the bytes that were read, for the start of a frame that the last read cut in two.
pub const HEADROOM_BYTES: usize = READ_BYTES - BLOCK_BYTES;
/// The last block is for the commit's tail, and the sum is a number of huge pages.
pub const BUFFER_BYTES: usize = HEADROOM_BYTES + READ_BYTES + BLOCK_BYTES;
/// With a second request waiting, the drive does not idle while the reader wakes up.
const DEPTH: usize = 2;

#[derive(Default)]
pub struct ReadAhead {
    worker: Option<Worker>,
    /// What the worker has been asked for, in order.
    pending: VecDeque<(Offset, Offset)>,
    spare: Vec<Buffer>,
}

struct Worker {
    requests: Sender<(LogFile, Offset, Offset, Buffer)>,
    results: Receiver<(Buffer, bool)>,
    thread: JoinHandle<()>,
}

impl ReadAhead {
    /// Asks for the next pieces of `from..limit`. Fails where there is no thread or memory for it.
    pub fn request(&mut self, file: &LogFile, from: Offset, limit: Offset) -> io::Result<()> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => none.insert(Worker::spawn()?),
        };
        let mut from = self.pending.back().map_or(from, |&(_, end)| end);
        while self.pending.len() < DEPTH && from < limit {
            let end = (from + READ_BYTES).min(limit);
            let buffer = self.spare.pop().map_or_else(|| Buffer::lendable(BUFFER_BYTES), Ok)?;
            worker.requests.send((file.clone(), from, end, buffer)).map_err(|_| io::ErrorKind::BrokenPipe)?;
            self.pending.push_back((from, end));
            from = end;
        }
        Ok(())
    }

    /// The piece that starts at `from`, and its end. After a failed read there is none: the reader
    /// then meets the error itself, if it really needs those bytes.
    pub fn take(&mut self, from: Offset) -> Option<(Buffer, Offset)> {
        while let Some((start, end)) = self.pending.pop_front() {
            match self.worker.as_ref()?.results.recv().ok()? {
                (buffer, true) if start == from => return Some((buffer, end)),
                (buffer, _) => self.recycle(buffer),
            }
        }
        None
    }

    pub fn cancel(&mut self) {
        // No piece starts among the slots, so this waits for them all.
        self.take(Offset(0));
    }

    pub fn recycle(&mut self, buffer: Buffer) {
        if buffer.len() == BUFFER_BYTES && self.spare.len() < DEPTH {
            self.spare.push(buffer);
        }
    }
}

impl Worker {
    fn spawn() -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel::<(LogFile, Offset, Offset, Buffer)>();
        let (outbox, results) = mpsc::channel();
        let thread = thread::spawn("firmlog-read", move || {
            for (file, from, end, mut buffer) in inbox {
                let read = file.read(&mut buffer[HEADROOM_BYTES..HEADROOM_BYTES + (end - from)], from.0);
                if outbox.send((buffer, read.is_ok())).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { requests, results, thread })
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        if let Some(Worker { requests, results, thread }) = self.worker.take() {
            drop((requests, results));
            thread::join(thread);
        }
    }
}
