//! The drive's limit: the same bytes through direct I/O, without framing or checksums.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;
use std::{io, thread};

use memmap2::{Advice, MmapMut};

use super::shape::Shape;
use super::turn::{self, Pace, Turn};
use crate::commands::doctor::Probe;
use crate::failure::{Failure, Result};

const BLOCK_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The most that one call reads or writes.
const CHUNK_BYTES: usize = 4 << 20;
const MOST_FILE_BYTES: u64 = 64 << 20;

/// A file whose blocks were all written before, so that a flush has no metadata to carry.
pub struct BareDrive {
    probe: Probe,
    file_bytes: usize,
    /// Where the next write goes. Writes go round and round in the file.
    offset: usize,
    writes: u64,
    /// One for each of the two reads that are in flight at once.
    buffers: [Buffer; 2],
}

impl BareDrive {
    pub fn lay_out(dir: &Path, most_bytes: u64) -> Result<Self> {
        let lay_out = || {
            let file_bytes = (most_bytes.min(MOST_FILE_BYTES) as usize).next_multiple_of(CHUNK_BYTES);
            let buffers = [Buffer::of_noise()?, Buffer::of_noise()?];
            let mut drive = Self { probe: Probe::create(dir)?, file_bytes, offset: 0, writes: 0, buffers };
            drive.commit(file_bytes)?;
            Ok(drive)
        };
        lay_out().map_err(failure)
    }

    pub fn append(&mut self, shape: Shape, turn: Turn) -> Result<Pace> {
        let began = Instant::now();
        let commits = turn.repeat(began, || self.commit(shape.commit_bytes())).map_err(failure)?.len();
        Ok(Pace { records: (commits * shape.commit_records()) as u64, elapsed: began.elapsed() })
    }

    fn commit(&mut self, bytes: usize) -> io::Result<()> {
        let mut left_bytes = bytes.next_multiple_of(BLOCK_BYTES);
        while left_bytes > 0 {
            let chunk = &mut self.buffers[0].bytes()[..left_bytes.min(CHUNK_BYTES)];
            // Every block differs from what it replaces, so no layer can skip the write.
            self.writes += 1;
            chunk
                .chunks_mut(BLOCK_BYTES)
                .for_each(|block| block[..8].copy_from_slice(&self.writes.to_le_bytes()));
            if self.offset + chunk.len() > self.file_bytes {
                self.offset = 0;
            }
            self.probe.file().write_all_at(chunk, self.offset as u64)?;
            self.offset += chunk.len();
            left_bytes -= chunk.len();
        }
        self.probe.file().sync_data()
    }

    /// Reads as many bytes as the records have. Two threads share that, so the drive never waits for a request.
    pub fn read(&mut self, records: u64, record_bytes: usize) -> Result<Pace> {
        let bytes = (records as usize * record_bytes).next_multiple_of(BLOCK_BYTES);
        let (file, file_bytes) = (self.probe.file(), self.file_bytes);
        let read_every_other = |buffer: &mut Buffer, first| {
            (first..bytes).step_by(2 * CHUNK_BYTES).try_for_each(|at: usize| {
                file.read_exact_at(
                    &mut buffer.bytes()[..CHUNK_BYTES.min(bytes - at)],
                    (at % file_bytes) as u64,
                )
            })
        };
        let ([own, other], began) = (&mut self.buffers, Instant::now());
        thread::scope(|scope| {
            let helper = turn::spawn(scope, || read_every_other(other, CHUNK_BYTES))?;
            read_every_other(own, 0).and(turn::join(helper)).map_err(failure)
        })?;
        Ok(Pace { records, elapsed: began.elapsed() })
    }
}

/// A chunk of memory in huge pages, as a log's large buffers are. Scattered pages split a request into many
/// pieces, which can make a drive look five times slower than it is.
struct Buffer {
    memory: MmapMut,
    aligned: Range<usize>,
}

impl Buffer {
    /// No layer can compress noise.
    fn of_noise() -> io::Result<Self> {
        let memory = MmapMut::map_anon(CHUNK_BYTES + HUGE_PAGE_BYTES)?;
        // A kernel without huge pages has none for the log either.
        let _ = memory.advise(Advice::HugePage);
        let start = memory.as_ptr().align_offset(HUGE_PAGE_BYTES);
        let mut buffer = Self { memory, aligned: start..start + CHUNK_BYTES };
        fastrand::fill(buffer.bytes());
        Ok(buffer)
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.aligned.clone()]
    }
}

fn failure(error: io::Error) -> Failure {
    Failure::other(format!("cannot measure the bare drive: {error}"))
}
