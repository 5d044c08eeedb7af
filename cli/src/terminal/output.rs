//! Standard output, with a large buffer and a closed pipe told apart from a failure.

use std::io::{self, BufWriter, Stdout, Write};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;

use crate::failure::{Failure, Result};

/// The buffer is written out after the item that fills it this far.
const FLUSH_BYTES: usize = 128 << 10;

/// Nothing is flushed on drop, where a failure could not be reported.
pub struct Output(BufWriter<Descriptor>);

/// Standard output without a buffer.
pub struct Descriptor {
    stdout: Stdout,
    /// `None` once a write has failed, or the output was dropped. Nothing is written after that.
    written_bytes: Option<u64>,
}

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(2 * FLUSH_BYTES, Descriptor::new()))
    }

    /// Lets `render` write one item, such as a record. A large item goes past the buffer.
    pub fn put(&mut self, render: impl FnOnce(&mut BufWriter<Descriptor>) -> io::Result<()>) -> Result<()> {
        let written_before = self.0.get_ref().written_bytes;
        render(&mut self.0).map_err(failure)?;
        // A bookmark moves only while the buffer is empty, so an item that is partly out is finished.
        let is_partly_out = self.0.get_ref().written_bytes != written_before;
        if is_partly_out || self.0.buffer().len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    /// After a failure it does nothing, since that failure has been returned already.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush().map_err(failure)
    }

    /// How much has been put, if all of that has been written.
    pub fn flushed_bytes(&self) -> Option<u64> {
        self.0.get_ref().written_bytes.filter(|_| self.0.buffer().is_empty())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.0.get_mut().written_bytes = None;
    }
}

impl Descriptor {
    fn new() -> Self {
        Self { stdout: io::stdout(), written_bytes: Some(0) }
    }
}

impl Write for Descriptor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(written_before) = self.written_bytes.take() else { return Ok(bytes.len()) };
        loop {
            match nix::unistd::write(&self.stdout, bytes) {
                Ok(written) => {
                    self.written_bytes = Some(written_before + written as u64);
                    return Ok(written);
                }
                // Another program that shares the descriptor may have made it non-blocking.
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    match poll(&mut [PollFd::new(self.stdout.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)
                    {
                        Ok(_) | Err(Errno::EINTR) => {}
                        Err(errno) => return Err(errno.into()),
                    }
                }
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failure(error: io::Error) -> Failure {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EPIPE) => Failure::OutputClosed,
        Some(errno) => Failure::other(format!("cannot write to standard output: {}", errno.desc())),
        None => Failure::other(format!("cannot write to standard output: {error}")),
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().stdout.as_fd()
    }
}

/// Prints a whole report.
pub fn print(report: impl AsRef<[u8]>) -> Result<()> {
    Descriptor::new().write_all(report.as_ref()).map_err(failure)
}

/// Prints a report as one line of JSON.
pub fn print_json(report: &impl Serialize) -> Result<()> {
    print(serde_json::to_string(report).expect("reports have only text for keys") + "\n")
}
