//! Keeps the library's descriptors off 0, 1 and 2. A daemon may have closed those, and whatever it
//! still prints would then land in a segment.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;

use super::fork::while_no_other_opens;

/// Runs `open`, which makes a descriptor, while the three standard ones are taken.
pub fn above_standard<T>(open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    while_no_other_opens(|_| with_standard_taken(open))
}

/// Moving the descriptor afterwards would leave a moment in which another thread can print into it.
pub(super) fn with_standard_taken<T>(open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // Reads and writes on such a descriptor fail as they do on a closed one.
    let placeholder = || fcntl::open("/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok();
    let is_standard = |fd: &OwnedFd| fd.as_raw_fd() <= libc::STDERR_FILENO;
    let _placeholders: Vec<_> = std::iter::from_fn(placeholder).take_while(is_standard).collect();
    open()
}

/// A short path that leads to an open file, for calls that take no descriptor.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}
