//! Page-aligned memory for direct I/O.

#![allow(unsafe_code)]

use std::io;
use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use nix::sys::mman::{self, MapFlags, MmapAdvise, ProtFlags};

use super::fork::Process;

pub const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeroed pages of their own. They take memory only once touched, and running out is an error
/// where the allocator would abort the host.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    owner: Process,
}

// SAFETY: the pages belong to this value alone, like those of a `Box<[u8]>`.
unsafe impl Send for Buffer {}
// SAFETY: as above; a shared reference only reads.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// A buffer that a forked child does not inherit.
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let buffer = Self::lendable(len)?;
        // SAFETY: the range is our own mapping, and the advice does not change it in this process.
        unsafe { mman::madvise(buffer.start.cast(), len, MmapAdvise::MADV_DONTFORK) }?;
        Ok(buffer)
    }

    /// A buffer whose bytes are lent to the host, which may still look at them after a fork.
    /// Nothing else shares its pages, so a fork during a direct read cannot split them.
    pub(crate) fn lendable(len: usize) -> io::Result<Self> {
        let length = NonZeroUsize::new(len).expect("buffers are never empty");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mman::mmap_anonymous(None, length, access, MapFlags::MAP_PRIVATE) }?;
        if len.is_multiple_of(HUGE_PAGE_BYTES) {
            // Contiguous memory makes a request of a few pieces instead of one for each 4 KiB.
            // SAFETY: the advice is about our own mapping, and changes none of its bytes.
            let _ = unsafe { mman::madvise(start, len, MmapAdvise::MADV_HUGEPAGE) };
        }
        Ok(Self { start: start.cast(), len, owner: Process::current() })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes stay mapped until drop.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the access exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // In a forked child this address may belong to someone else by now.
        if self.owner.is_current() {
            // SAFETY: the mapping is ours, and no borrow of it outlives `self`.
            let _ = unsafe { mman::munmap(self.start.cast(), self.len) };
        }
    }
}
