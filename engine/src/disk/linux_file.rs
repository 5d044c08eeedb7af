//! A real file.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags, FcntlArg};
use nix::sys::resource::{Resource, getrlimit};

use super::{Buffer, File, Lock, Metadata};
use crate::sys::fork::PrivateFile;
use crate::sys::futex::SharedPage;

/// How often to look again where the file cannot be slept on.
const POLL: Duration = Duration::from_millis(20);

pub struct LinuxFile {
    file: PrivateFile,
    direct: bool,
    locked: AtomicBool,
    first_page: OnceLock<Option<SharedPage>>,
}

impl LinuxFile {
    pub fn new(file: PrivateFile, direct: bool) -> Self {
        Self { file, direct, locked: AtomicBool::new(false), first_page: OnceLock::new() }
    }

    fn first_page(&self) -> Option<&SharedPage> {
        self.first_page.get_or_init(|| SharedPage::map(self.file.as_fd()).ok()).as_ref()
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

fn byte_range(kind: i32, start: i64, len: i64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start, l_len: len, l_pid: 0 }
}

/// Each lock is a byte range of its own. Its length is the holder's process id, which the kernel
/// does not report for locks that belong to an open file.
fn lock_range(lock: Lock, len: u32) -> libc::flock {
    let (kind, lock) = match lock {
        Lock::NoMaintenance => (libc::F_RDLCK, Lock::Maintenance),
        _ => (libc::F_WRLCK, lock),
    };
    byte_range(kind, (lock as i64) << 32, len.into())
}

impl File for LinuxFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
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
        self.file.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        // Asking the kernel would raise SIGXFSZ, which kills the host.
        if bytes > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            return Err(Errno::EFBIG.into());
        }
        loop {
            match fcntl::fallocate(&*self.file, FallocateFlags::empty(), 0, bytes as i64) {
                Err(Errno::EINTR) => {}
                Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => return self.fill_with_zeros(bytes),
                result => return Ok(result?),
            }
        }
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)
    }

    fn metadata(&self) -> io::Result<Metadata> {
        let metadata = self.file.metadata()?;
        // Inode numbers are used again, and device numbers change from one start to the next.
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let identity = metadata.ino().rotate_left(32) ^ born.map_or(0, |born| born.as_nanos() as u64);
        Ok(Metadata { bytes: metadata.len(), links: metadata.nlink(), direct: self.direct, identity })
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.locked.store(true, Relaxed);
        match fcntl::fcntl(&*self.file, FcntlArg::F_OFD_SETLK(&lock_range(lock, std::process::id()))) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN | Errno::EACCES | Errno::EINTR) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    fn holder(&self, lock: Lock) -> io::Result<Option<u32>> {
        let mut range = lock_range(lock, 1);
        fcntl::fcntl(&*self.file, FcntlArg::F_OFD_GETLK(&mut range))?;
        Ok((i32::from(range.l_type) != libc::F_UNLCK).then_some(range.l_len as u32))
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

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}

impl Drop for LinuxFile {
    fn drop(&mut self) {
        // Closing is not enough: a child between `posix_spawn` and `exec` has a copy, and no fork
        // handler has closed it. Queued writes keep this value alive, so the fence holds.
        if *self.locked.get_mut() && self.file.owner.is_current() {
            let _ = fcntl::fcntl(&*self.file, FcntlArg::F_OFD_SETLK(&byte_range(libc::F_UNLCK, 0, 0)));
        }
    }
}
