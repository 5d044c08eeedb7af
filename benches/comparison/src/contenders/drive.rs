//! The bare drive: one thread, `O_DIRECT`, no framing and no checksums.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};

use super::{Appender, Plan, Store, cycling};
use crate::payload::{Payload, Shape};

const BLOCK_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 4 << 20;

/// Noise in whole blocks. It lies in huge pages, as firmlog's large buffers do, because scattered memory splits a
/// request into many pieces and makes the drive look slower than it is.
struct Blocks {
    memory: MmapMut,
    aligned: Range<usize>,
}

impl Blocks {
    fn new(bytes: usize) -> Self {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let memory = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES)
            .expect("there is memory");
        // A kernel without huge pages has none for firmlog either.
        let _ = memory.advise(Advice::HugePage);
        let start = memory.as_ptr().align_offset(HUGE_PAGE_BYTES);
        let mut blocks = Self { memory, aligned: start..start + bytes };
        fastrand::fill(blocks.bytes());
        blocks
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.aligned.clone()]
    }
}

fn open_file(dir: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).custom_flags(nix::libc::O_DIRECT);
    options.open(dir.join("blocks")).context("cannot open a file with O_DIRECT")
}

pub struct Drive {
    file: File,
    /// Writes go round and round in this much, which was written before.
    written_bytes: Option<u64>,
}

impl Drive {
    pub fn open(dir: &Path, plan: Plan) -> Result<Self> {
        let file = open_file(dir)?;
        let written_bytes = plan.room_bytes.map(|bytes| bytes.next_multiple_of(CHUNK_BYTES as u64));
        let mut chunk = Blocks::new(CHUNK_BYTES);
        for offset in (0..written_bytes.unwrap_or(0)).step_by(CHUNK_BYTES) {
            file.write_all_at(chunk.bytes(), offset)?;
        }
        file.sync_all()?;
        Ok(Self { file, written_bytes })
    }
}

impl Store for Drive {
    fn appender<'a>(&'a self, _thread: usize, payload: &'a Payload) -> Appender<'a> {
        let batches: Vec<_> = payload.batches().iter().take(64).map(|batch| batch.concat()).collect();
        let write_bytes = batches[0].len().next_multiple_of(BLOCK_BYTES);
        let mut blocks = Blocks::new(batches.len() * write_bytes);
        for (place, batch) in blocks.bytes().chunks_mut(write_bytes).zip(&batches) {
            place[..batch.len()].copy_from_slice(batch);
        }
        let mut offset = 0;
        cycling((0..batches.len()).collect(), move |&mut number| {
            let bytes = &blocks.bytes()[number * write_bytes..][..write_bytes];
            if self.written_bytes.is_some_and(|end| offset + bytes.len() as u64 > end) {
                offset = 0;
            }
            self.file.write_all_at(bytes, offset)?;
            offset += bytes.len() as u64;
            Ok(self.file.sync_data()?)
        })
    }
}

pub fn replay(dir: &Path, records: u64, mut visit: impl FnMut(&[u8])) -> Result<()> {
    let record_bytes = Shape::PREPARED.record_bytes;
    let (file, total_bytes) = (open_file(dir)?, records as usize * record_bytes);
    let mut chunk = Blocks::new(CHUNK_BYTES);
    for offset in (0..total_bytes).step_by(CHUNK_BYTES) {
        let bytes = &mut chunk.bytes()[..CHUNK_BYTES.min(total_bytes - offset)];
        file.read_exact_at(bytes, offset as u64)?;
        bytes.chunks(record_bytes).for_each(&mut visit);
    }
    Ok(())
}

pub struct BlockReader {
    file: File,
    block: Blocks,
}

impl BlockReader {
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self { file: open_file(dir)?, block: Blocks::new(BLOCK_BYTES) })
    }

    /// Reads the one block that holds these bytes.
    pub fn read(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let within = offset % BLOCK_BYTES as u64;
        self.file.read_exact_at(self.block.bytes(), offset - within)?;
        Ok(&self.block.bytes()[within as usize..][..len])
    }
}
