//! Standard output, with a large buffer and a closed pipe told apart from a failure.

use std::io::{self, Stdout};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::PollFlags;
use serde::Serialize;

use super::wait_for;
use crate::failure::{Failure, Result};

const BUFFER_BYTES: usize = 128 << 10;

/// Nothing is flushed on drop, where a failure could not be reported.
pub struct Output {
    stdout: Stdout,
    buffer: Vec<u8>,
    /// `None` once a write has failed.
    written_bytes: Option<u64>,
}

impl Output {
    pub fn new() -> Self {
        Self { stdout: io::stdout(), buffer: Vec::new(), written_bytes: Some(0) }
    }

    /// Lets `render` add to the buffer, and writes the buffer out once it is full.
    pub fn put(&mut self, render: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        render(&mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let outcome = self.write_all(&self.buffer);
        self.written_bytes =
            self.written_bytes.filter(|_| outcome.is_ok()).map(|bytes| bytes + self.buffer.len() as u64);
        self.buffer.clear();
        outcome
    }

    /// How much has been put, if all of that has been written.
    pub fn flushed_bytes(&self) -> Option<u64> {
        self.written_bytes.filter(|_| self.buffer.is_empty())
    }

    fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            match nix::unistd::write(self, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::EPIPE) => return Err(Failure::OutputClosed),
                // Another program that shares the descriptor may have made it non-blocking.
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    wait_for([(self.as_fd(), PollFlags::POLLOUT)], None)?;
                }
                Err(errno) => {
                    return Err(Failure::other(format!("cannot write to standard output: {}", errno.desc())));
                }
            }
        }
        Ok(())
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stdout.as_fd()
    }
}

/// Prints a whole report.
pub fn print(report: impl AsRef<[u8]>) -> Result<()> {
    Output::new().write_all(report.as_ref())
}

/// Prints a report as one line of JSON.
pub fn print_json(report: &impl Serialize) -> Result<()> {
    print(serde_json::to_string(report).expect("reports have only text for keys") + "\n")
}
