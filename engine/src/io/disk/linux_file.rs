//! A real file.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags};
use nix::sys::resource::{Resource, getrlimit};

use super::{Buffer, File, Holder, Lock, Metadata, linux_lock};
use crate::Error;
use crate::io::fork::PrivateFile;
use crate::io::futex::SharedPage;
use crate::io::lock;
use crate::io::stat::stat;

/// How often to look again where the file cannot be slept on.
const POLL: Duration = Duration::from_millis(20);

pub struct LinuxFile {
    /// Absent once its folder is closed.
    file: RwLock<Option<PrivateFile>>,
    direct: bool,
    locked: AtomicBool,
    first_page: Mutex<Option<Arc<SharedPage>>>,
}

impl LinuxFile {
    pub fn new(file: PrivateFile, direct: bool) -> Self {
        Self { file: Some(file).into(), direct, locked: AtomicBool::new(false), first_page: Mutex::default() }
    }

    /// Runs `call` while the descriptor cannot be closed.
    pub fn with<T>(&self, call: impl FnOnce(&fs::File) -> io::Result<T>) -> io::Result<T> {
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        call(file.as_ref().ok_or_else(|| io::Error::other(Error::Closed))?)
    }

    /// From now on every call fails with [`Error::Closed`].
    pub fn close(&self) {
        self.unlock();
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = None;
        *lock(&self.first_page) = None;
    }

    /// Closing is not enough: a child between `posix_spawn` and `exec` has a copy, and no fork
    /// handler has closed it.
    fn unlock(&self) {
        if self.locked.load(Relaxed)
            && let Some(file) = &*self.file.read().unwrap_or_else(PoisonError::into_inner)
            && file.owner.is_current()
        {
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
            match self.with(|file| file.read_at(&mut buffer[filled..], offset + filled as u64)) {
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
        let stat = self.with(stat)?;
        Ok(Metadata {
            bytes: stat.bytes,
            links: stat.links,
            direct: self.direct,
            // Inode numbers are used again, and device numbers change from one start to the next.
            identity: stat.inode.rotate_left(32) ^ stat.born_ns.unwrap_or(0) as u64,
            born_ns: stat.born_ns,
            modified_ns: Some(stat.modified_ns),
        })
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.locked.store(true, Relaxed);
        self.with(|file| linux_lock::try_lock(file, lock))
    }

    fn holder(&self, lock: Lock) -> io::Result<Option<Holder>> {
        self.with(|file| linux_lock::holder(file, lock))
    }

    fn wait(&self, offset: usize, seen: u32, timeout: Option<Duration>) {
        if !self.first_page().is_some_and(|page| page.wait(offset, seen, timeout)) {
            std::thread::sleep(timeout.map_or(POLL, |timeout| timeout.min(POLL)));
        }
    }

    fn wake_all(&self, offset: usize) {
        if let Some(page) = self.first_page() {
            page.wake_all(offset);
        }
    }

    fn fd(&self) -> Option<RawFd> {
        self.with(|file| Ok(file.as_raw_fd())).ok()
    }
}

impl Drop for LinuxFile {
    fn drop(&mut self) {
        // Queued writes keep this value alive, so the fence holds until they have landed.
        self.unlock();
    }
}
