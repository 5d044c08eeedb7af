//! The two back ends.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use firmlog::Io;
use firmlog::disk::{Buffer, File, Queue, Write};

use super::content::Block;
use super::kernel::Opening;
use super::{BLOCK_BYTES, Machine, Step, lock};

/// Writes complete as late as they may: when they are popped. Until then no read sees them and no
/// sync covers them, but a power cut may find them begun, and they outlive a killed process.
pub struct Ring {
    machine: Machine,
    entries: VecDeque<Entry>,
}

struct Entry {
    write: Write,
    opening: Opening,
    flight: io::Result<u64>,
    /// A write in flight keeps its file open, and so its locks held.
    _file: Arc<dyn File>,
}

impl Ring {
    pub fn new(machine: Machine) -> Self {
        Self { machine, entries: VecDeque::new() }
    }

    fn launch(&self, opening: Opening, bytes: &[u8], offset: u64) -> io::Result<u64> {
        assert!(opening.direct, "only direct writes are queued");
        opening.assert_writable();
        opening.assert_aligned(bytes, offset);
        let (mut kernel, _) = self.machine.step(opening.pid, Step::Submit)?;
        kernel.drive.grow(opening.inode, offset as usize + bytes.len())?;
        let blocks = bytes.chunks(BLOCK_BYTES).map(Block::new).collect();
        Ok(kernel.launch(opening, offset as usize / BLOCK_BYTES, blocks))
    }

    fn complete(&self, opening: Opening, flight: u64) -> io::Result<()> {
        let (mut kernel, fault) = self.machine.step(opening.pid, Step::Write)?;
        let flight = kernel.take_flight(flight);
        kernel.complete(flight, fault)
    }
}

impl Queue for Ring {
    fn backend(&self) -> Io {
        Io::Uring
    }

    fn push(&mut self, file: &Arc<dyn File>, write: Write) {
        let opening = lock(&self.machine.0.openings)[&Arc::as_ptr(file).addr()];
        let flight = self.launch(opening, &write.buffer[..write.len], write.offset);
        self.entries.push_back(Entry { write, opening, flight, _file: file.clone() });
    }

    fn start(&mut self) {}

    fn pop(&mut self) -> Option<(Buffer, io::Result<()>)> {
        let entry = self.entries.pop_front()?;
        Some((entry.write.buffer, entry.flight.and_then(|flight| self.complete(entry.opening, flight))))
    }
}

/// Each write completes as it is pushed.
#[derive(Default)]
pub struct PlainQueue(VecDeque<(Buffer, io::Result<()>)>);

impl Queue for PlainQueue {
    fn backend(&self) -> Io {
        Io::Sync
    }

    fn push(&mut self, file: &Arc<dyn File>, write: Write) {
        let result = file.write_all_at(&write.buffer[..write.len], write.offset);
        self.0.push_back((write.buffer, result));
    }

    fn start(&mut self) {}

    fn pop(&mut self) -> Option<(Buffer, io::Result<()>)> {
        self.0.pop_front()
    }
}
