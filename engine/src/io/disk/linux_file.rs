//! A real file.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags, PosixFadviseAdvice};
use nix::sys::resource::{Resource, getrlimit};

use super::linux_descriptor::Descriptor;
use super::{Buffer, File, Holder, Lock, Metadata, linux_lock};
use crate::io::futex::SharedPage;
use crate::io::lock;
use crate::io::stat::{self, Stat, stat};

/// How often to look again where the file cannot be slept on.
const POLL: Duration = Duration::from_millis(20);

pub struct LinuxFile {
    descriptor: Descriptor,
    direct: bool,
    locked: AtomicBool,
    first_page: Mutex<Option<Arc<SharedPage>>>,
}

impl LinuxFile {
    pub fn new(descriptor: Descriptor, direct: bool) -> Self {
        Self { descriptor, direct, locked: AtomicBool::new(false), first_page: Mutex::default() }
    }

    pub fn with<T>(&self, call: impl FnOnce(&fs::File) -> io::Result<T>) -> io::Result<T> {
        self.descriptor.with(call)
    }

    /// From now on every call fails with [`crate::Error::Closed`].
    pub fn close(&self) {
        self.descriptor.if_open(|file| self.unlock_all(file));
        self.descriptor.close();
        *lock(&self.first_page) = None;
    }

    /// Closing is not enough: a child between `posix_spawn` and `exec` has a copy, and no fork
    /// handler has closed it.
    fn unlock_all(&self, file: &fs::File) {
        if self.locked.load(Relaxed) {
            linux_lock::unlock_all(file);
        }
    }

    fn first_page(&self) -> Option<Arc<SharedPage>> {
        let mut page = lock(&self.first_page);
        if page.is_none() {
            *page = self.with(|file| SharedPage::map(file.as_fd())).ok().map(Arc::new);
        }
        page.clone()
    }

    /// Reserves space on a file system without `fallocate`.
    fn fill_with_zeros(&self, bytes: u64) -> io::Result<()> {
        let zeros = Buffer::new(1 << 20)?;
        for offset in (self.metadata()?.bytes.next_multiple_of(4096)..bytes).step_by(zeros.len()) {
            self.write_all_at(&zeros[..zeros.len().min((bytes - offset) as usize)], offset)?;
        }
        Ok(())
    }
}

impl File for LinuxFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let read = |file: &fs::File| file.read_at(&mut buffer[filled..], offset + filled as u64);
            match self.descriptor.with_unless_lost(read, |_| Ok(0)) {
                Ok(0) => break,
                // Only the file's end is unaligned, and a direct read from there would be refused.
                Ok(count) if self.direct && !count.is_multiple_of(4096) => return Ok(filled + count),
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.with(|file| file.write_at(bytes, offset))
    }

    fn sync(&self) -> io::Result<()> {
        self.with(fs::File::sync_data)
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        // Asking the kernel would raise SIGXFSZ, which kills the host.
        if bytes > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            return Err(Errno::EFBIG.into());
        }
        loop {
            match self.with(|file| Ok(fcntl::fallocate(file, FallocateFlags::empty(), 0, bytes as i64)))? {
                Err(Errno::EINTR) => {}
                Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => return self.fill_with_zeros(bytes),
                result => return Ok(result?),
            }
        }
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        self.with(|file| file.set_len(bytes))
    }

    fn metadata(&self) -> io::Result<Metadata> {
        Ok(metadata(self.descriptor.with_unless_lost(stat, Ok)?, self.direct))
    }

    fn links(&self) -> io::Result<u64> {
        self.descriptor.with_unless_lost(stat::links, |stat| Ok(stat.links))
    }

    fn avoid_read_ahead(&self) {
        let _ =
            self.with(|file| Ok(fcntl::posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM)?));
    }

    fn unlock(&self, lock: Lock) {
        self.descriptor.if_open(|file| linux_lock::unlock(file, lock));
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.locked.store(true, Relaxed);
        self.descriptor.with_unless_lost(|file| linux_lock::try_lock(file, lock), |_| Ok(false))
    }

    fn holder(&self, lock: Lock) -> io::Result<Option<Holder>> {
        self.descriptor.with_unless_lost(|file| linux_lock::holder(file, lock), |_| Ok(None))
    }

    fn wait(&self, offset: usize, seen: u32, timeout: Option<Duration>) {
        if !self.first_page().is_some_and(|page| page.wait(offset, seen, timeout)) {
            std::thread::sleep(timeout.map_or(POLL, |timeout| timeout.min(POLL)));
        }
    }

    fn wake_all(&self, offset: usize) {
        if let Some(page) = self.first_page() {
            page.wake(offset, i32::MAX as u32);
        }
    }

    fn wake_one(&self, offset: usize) {
        if let Some(page) = self.first_page() {
            page.wake(offset, 1);
        }
    }

    fn fd(&self) -> Option<RawFd> {
        self.with(|file| Ok(file.as_raw_fd())).ok()
    }

    fn release(&self, name: &str) {
        // A descriptor that stays open costs nothing else.
        let _ = self.descriptor.release(name, |file| self.unlock_all(file));
    }
}

impl Drop for LinuxFile {
    fn drop(&mut self) {
        // Queued writes keep this value alive, so the lock holds until they have landed.
        self.descriptor.if_open(|file| self.unlock_all(file));
    }
}

pub fn metadata(stat: Stat, direct: bool) -> Metadata {
    Metadata {
        bytes: stat.bytes,
        links: stat.links,
        direct,
        // Inode numbers are used again, and device numbers change from one start to the next.
        identity: stat.inode.rotate_left(32) ^ stat.born_ns.unwrap_or(0) as u64,
        born_ns: stat.born_ns,
        modified_ns: Some(stat.modified_ns),
    }
}
