//! An open file.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use firmlog::disk::{File, Holder, Lock, Metadata};

use super::content::Block;
use super::kernel::{Flight, Opening};
use super::{BLOCK_BYTES, Fault, Machine, Step, errno, lock};

pub struct OpenFile {
    machine: Machine,
    opening: Opening,
}

impl OpenFile {
    pub fn open(machine: Machine, opening: Opening) -> Arc<Self> {
        let file = Arc::new(Self { machine, opening });
        lock(&file.machine.0.openings).insert(Arc::as_ptr(&file).addr(), opening);
        file
    }

    fn write_cached(&self, bytes: &[u8], offset: usize) -> io::Result<usize> {
        let (mut kernel, fault) = self.machine.step(self.opening.pid, Step::CachedWrite)?;
        if fault == Some(Fault::FailedWrite) {
            return Err(errno(libc::EIO));
        }
        kernel.drive.grow(self.opening.inode, offset + bytes.len())?;
        kernel.drive.content_mut(self.opening.inode).write(bytes, offset);
        Ok(bytes.len())
    }

    fn write_direct(&self, mut bytes: &[u8], offset: usize) -> io::Result<usize> {
        let (mut kernel, fault) = self.machine.step(self.opening.pid, Step::Write)?;
        if kernel.short_writes && fault.is_none() && kernel.rng.u8(..4) == 0 {
            bytes = &bytes[..kernel.rng.usize(..=bytes.len() / BLOCK_BYTES) * BLOCK_BYTES];
            if bytes.is_empty() {
                return Err(errno(libc::EINTR));
            }
        }
        // A write that is to fail does so on a full disk too, and not as a harmless lack of space.
        let failed = |full| if fault == Some(Fault::FailedWrite) { errno(libc::EIO) } else { full };
        kernel.drive.grow(self.opening.inode, offset + bytes.len()).map_err(failed)?;
        let blocks = bytes.chunks(BLOCK_BYTES).map(Block::new).collect();
        let flight = Flight { id: 0, opening: self.opening, first_block: offset / BLOCK_BYTES, blocks };
        kernel.complete(flight, fault).map(|()| bytes.len())
    }
}

impl Opening {
    /// A panic, since an error here could pass for one that the simulation caused.
    pub fn assert_aligned(&self, memory: &[u8], offset: u64) {
        let bits = memory.as_ptr().addr() | memory.len() | offset as usize;
        assert!(
            !self.direct || memory.is_empty() || bits.is_multiple_of(BLOCK_BYTES),
            "direct I/O of {} bytes at {offset}, with memory at {memory:p}, is not aligned",
            memory.len()
        );
    }

    pub fn assert_writable(&self) {
        assert!(self.writable, "the file was opened for reading");
    }
}

impl File for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.opening.assert_aligned(buffer, offset);
        self.machine.count_read();
        let mut kernel = self.machine.enter(self.opening.pid)?;
        let blocks = offset as usize / BLOCK_BYTES..(offset as usize + buffer.len()).div_ceil(BLOCK_BYTES);
        if kernel
            .unreadable
            .iter()
            .any(|(inode, block)| *inode == self.opening.inode && blocks.contains(block))
        {
            return Err(errno(libc::EIO));
        }
        let count = kernel.drive.content(self.opening.inode).read(buffer, offset as usize);
        kernel.bytes_read += count as u64;
        Ok(count)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.opening.assert_writable();
        self.opening.assert_aligned(bytes, offset);
        match self.opening.direct {
            true => self.write_direct(bytes, offset as usize),
            false => self.write_cached(bytes, offset as usize),
        }
    }

    fn sync(&self) -> io::Result<()> {
        let (mut kernel, fault) = self.machine.step(self.opening.pid, Step::Sync)?;
        let content = kernel.drive.content_mut(self.opening.inode);
        if fault == Some(Fault::FailedSync) {
            content.fail_sync();
            return Err(errno(libc::EIO));
        }
        content.sync();
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.opening.assert_writable();
        self.machine.step(self.opening.pid, Step::Resize)?.0.drive.grow(self.opening.inode, bytes as usize)
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        self.opening.assert_writable();
        self.machine
            .step(self.opening.pid, Step::Resize)?
            .0
            .drive
            .truncate(self.opening.inode, bytes as usize)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let Opening { pid, inode, direct, .. } = self.opening;
        let drive = &self.machine.enter(pid)?.drive;
        Ok(Metadata {
            bytes: drive.content(inode).len() as u64,
            links: drive.folder.links(inode) as u64,
            identity: inode,
            direct,
            ..Metadata::default()
        })
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        if !matches!(lock, Lock::NoChange | Lock::NoTrim | Lock::Trim) {
            self.opening.assert_writable();
        }
        Ok(self.machine.enter(self.opening.pid)?.try_lock(self.opening, lock))
    }

    fn unlock(&self, lock: Lock) {
        if let Ok(mut kernel) = self.machine.enter(self.opening.pid) {
            kernel.unlock(self.opening, lock);
        }
    }

    fn holder(&self, lock: Lock) -> io::Result<Option<Holder>> {
        Ok(self
            .machine
            .enter(self.opening.pid)?
            .holder(self.opening, lock)
            .map(|pid| Holder { pid: Some(pid) }))
    }

    /// Returning early is allowed, so nobody needs waking.
    fn wait(&self, _offset: usize, _seen: u32, _timeout: Option<Duration>) {
        std::thread::yield_now();
    }

    fn wake_all(&self, _offset: usize) {}

    fn fd(&self) -> Option<RawFd> {
        None
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        lock(&self.machine.0.openings).remove(&std::ptr::from_ref(self).addr());
        self.machine.kernel().close(self.opening);
    }
}
