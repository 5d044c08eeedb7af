//! Keeps handles and their locks from leaking into forked children.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use super::descriptor::with_standard_taken;
use super::lock;
use crate::{Error, Result};

/// How many forks lie between the first process and this one.
static DEPTH: AtomicU64 = AtomicU64::new(0);
/// Every open [`PrivateFile`].
static PRIVATE: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// Holds `PRIVATE` across a fork, so that the child finds the list complete.
    static FORKING: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
}

/// Tells the process that made something from its children, without a system call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Process(u64);

impl Process {
    pub fn current() -> Self {
        watch_for_forks();
        Self(DEPTH.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == DEPTH.load(Relaxed)
    }

    /// Comes before any mutex: in a child, the thread that held it is gone.
    #[inline]
    pub fn check(self) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(Error::Forked) }
    }
}

/// A value of which a forked child gets its own, because the threads that used its parent's are gone.
pub struct PerProcess<T>([OnceLock<T>; 8]);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; 8])
    }

    /// `None` after eight forks in a row without an `exec`.
    pub fn get(&self) -> Option<&T> {
        Some(self.0.get(Process::current().0 as usize)?.get_or_init(T::default))
    }
}

fn watch_for_forks() {
    // Not a `Once`, which a fork in its middle would leave locked in the child. Two threads that
    // race here register twice, and the handlers bear that.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Relaxed) {
        // SAFETY: the handlers are plain functions that neither unwind nor need arguments.
        let code = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        WATCHING.store(code == 0, Relaxed);
    }
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.set(held.take().or_else(|| Some(lock(&PRIVATE)))));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

extern "C" fn in_child() {
    DEPTH.fetch_add(1, Relaxed);
    if let Ok(Some(mut private)) = FORKING.try_with(Cell::take) {
        for fd in private.drain(..) {
            // SAFETY: its `PrivateFile` sees the new depth, and never uses or closes it again.
            unsafe { libc::close(fd) };
        }
    }
}

/// Runs `open` while no other thread of the library opens a descriptor, and no thread forks.
pub(super) fn while_no_other_opens<T>(open: impl FnOnce(&mut Vec<RawFd>) -> T) -> T {
    watch_for_forks();
    open(&mut lock(&PRIVATE))
}

/// A file that a forked child closes at once. A child shares its parent's locks, and would keep
/// them alive after the parent's death.
pub struct PrivateFile {
    file: ManuallyDrop<File>,
    pub owner: Process,
}

impl PrivateFile {
    pub fn open(open: impl FnOnce() -> io::Result<OwnedFd>) -> io::Result<Self> {
        while_no_other_opens(|private| {
            let file = File::from(with_standard_taken(open)?);
            private.push(file.as_raw_fd());
            Ok(Self { file: ManuallyDrop::new(file), owner: Process::current() })
        })
    }
}

impl Deref for PrivateFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for PrivateFile {
    fn drop(&mut self) {
        if self.owner.is_current() {
            lock(&PRIVATE).retain(|&fd| fd != self.file.as_raw_fd());
            // SAFETY: this is the only drop of the field, and nothing uses it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
