//! Sleeping on a word of memory, within this process or across processes.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::mman::{self, MapFlags, ProtFlags};

use super::fork::Process;

/// Returns the errno of a failed call.
fn futex(word: *const u32, operation: i32, value: u32, timeout: Option<Duration>) -> Option<i32> {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: waiting and waking only read the word and the timeout, and the kernel checks both addresses.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, operation, value, timeout) };
    (result < 0).then(nix::errno::Errno::last_raw)
}

/// Sleeps while the low half of `word`, which other processes have too, is `seen`. May return early.
pub fn wait_shared(word: &AtomicU64, seen: u32, timeout: Option<Duration>) {
    futex(low_half(word), libc::FUTEX_WAIT, seen, timeout);
}

pub fn wake_shared(word: &AtomicU64) {
    futex(low_half(word), libc::FUTEX_WAKE, i32::MAX as u32, None);
}

fn low_half(word: &AtomicU64) -> *const u32 {
    word.as_ptr().cast::<u32>().wrapping_add(cfg!(target_endian = "big").into())
}

/// Wakes threads without making them queue for a mutex, as a condition variable would.
#[derive(Default)]
pub struct Bell {
    rings: AtomicU32,
    sleepers: AtomicU32,
}

impl Bell {
    /// Read this before checking the condition, and pass it to [`Bell::wait`].
    pub fn rings(&self) -> u32 {
        self.rings.load(SeqCst)
    }

    /// Sleeps unless the bell has rung since. May return early.
    pub fn wait(&self, rings: u32, timeout: Option<Duration>) {
        self.sleepers.fetch_add(1, SeqCst);
        futex(self.rings.as_ptr(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, rings, timeout);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    pub fn ring_one(&self) {
        self.ring(1);
    }

    pub fn ring_all(&self) {
        self.ring(i32::MAX as u32);
    }

    fn ring(&self, count: u32) {
        self.rings.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            futex(self.rings.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, count, None);
        }
    }
}

/// The first two blocks of a file, mapped only to give their words an address. Nothing but the kernel
/// touches it, so a shortened or failing file cannot raise `SIGBUS` in the host.
pub struct SharedPage {
    start: NonNull<c_void>,
    owner: Process,
}

// SAFETY: the pointer is never dereferenced.
unsafe impl Send for SharedPage {}
// SAFETY: as above.
unsafe impl Sync for SharedPage {}

impl SharedPage {
    const BYTES: NonZeroUsize = NonZeroUsize::new(8192).unwrap();

    pub fn map(file: BorrowedFd<'_>) -> io::Result<Self> {
        // SAFETY: a new read-only mapping at an address of the kernel's choice overlaps nothing.
        let start =
            unsafe { mman::mmap(None, Self::BYTES, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, file, 0) }?;
        let page = Self { start, owner: Process::current() };
        // A mapping keeps its file open, so in a forked child it would keep the parent's locks alive.
        // SAFETY: the range is the mapping just made, and a child never uses or unmaps it.
        unsafe { mman::madvise(start, Self::BYTES.get(), mman::MmapAdvise::MADV_DONTFORK) }?;
        Ok(page)
    }

    /// Sleeps while the word at `offset` is `seen`. May return early. False if it cannot be read.
    pub fn wait(&self, offset: usize, seen: u32, timeout: Option<Duration>) -> bool {
        futex(self.word(offset), libc::FUTEX_WAIT, seen.to_le(), timeout) != Some(libc::EFAULT)
    }

    pub fn wake(&self, offset: usize, count: u32) {
        futex(self.word(offset), libc::FUTEX_WAKE, count, None);
    }

    fn word(&self, offset: usize) -> *const u32 {
        assert!(offset < Self::BYTES.get() && offset.is_multiple_of(4));
        self.start.as_ptr().wrapping_byte_add(offset).cast()
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        if self.owner.is_current() {
            // SAFETY: the mapping is ours, and a waiter would still be borrowing `self`.
            let _ = unsafe { mman::munmap(self.start, Self::BYTES.get()) };
        }
    }
}
