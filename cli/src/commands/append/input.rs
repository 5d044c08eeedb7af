//! The bytes that `append` has read and not yet made records of.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};

use crate::failure::{Failure, Result};
use crate::formats::{Decoder, Records};
use crate::terminal;

/// The most that Linux grants by default. A producer can then run ahead while a batch is submitted.
const PIPE_BYTES: i32 = 1 << 20;

pub struct Input {
    file: File,
    name: String,
    /// Known only for a regular file.
    total_bytes: Option<u64>,
    read_bytes: u64,
    decoder: Decoder,
    /// Starts with `pending_bytes` of an unfinished record. The decoder's limits bound its growth.
    buffer: Vec<u8>,
    pending_bytes: usize,
    at_end: bool,
}

impl Input {
    /// No path, or `-`, is standard input.
    pub fn open(path: Option<&Path>, decoder: Decoder) -> Result<Self> {
        let (name, file) = match path.filter(|path| *path != Path::new("-")) {
            Some(path) => (format!("{path:?}"), File::open(path)),
            None => ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        };
        let file = file.map_err(|error| Failure::other(format!("cannot open {name}: {error}")))?;
        let total_bytes = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        // This fails harmlessly on anything but a pipe.
        let _ = fcntl(&file, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Self {
            file,
            name,
            total_bytes,
            read_bytes: 0,
            decoder,
            buffer: Vec::new(),
            pending_bytes: 0,
            at_end: false,
        })
    }

    /// Reads once, and gives the records that this completes to `take`, even if a bad one follows them.
    pub fn read(&mut self, max_bytes: usize, take: impl FnOnce(&Records<'_>) -> Result<()>) -> Result<()> {
        let room = self.pending_bytes..self.pending_bytes + max_bytes;
        self.grow_to(room.end)?;
        let new_bytes = match self.file.read(&mut self.buffer[room]) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
                return Ok(());
            }
            Err(error) => return Err(Failure::other(format!("cannot read {}: {error}", self.name))),
        };
        self.at_end = new_bytes == 0;
        self.read_bytes += new_bytes as u64;

        let end = self.pending_bytes + new_bytes;
        let (mut rest, mut records) = (&self.buffer[..end], Records::default());
        let decoded = self.decoder.decode(&mut rest, self.at_end, &mut records);
        if !records.data.is_empty() {
            take(&records)?;
        }
        self.pending_bytes = rest.len();
        if self.pending_bytes < end {
            self.buffer.copy_within(end - self.pending_bytes..end, 0);
        }
        decoded.map_err(|complaint| Failure::other(format!("{}: {complaint}", self.name)))
    }

    /// The buffer grows by an eighth. Doubling would ask for 128 MiB to refuse a record of 64 MiB and a byte.
    fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.buffer.capacity()
            && self.buffer.try_reserve_exact(bytes + bytes / 8 - self.buffer.len()).is_err()
        {
            // What was submitted still has to be made durable, which takes memory too.
            self.buffer = Vec::new();
            return Err(Failure::other(format!(
                "{}: there is not enough memory to read on after {} of one record; check --format, or allow \
                 the command more memory",
                self.name,
                terminal::size(std::mem::take(&mut self.pending_bytes) as u64)
            )));
        }
        self.buffer.resize(self.buffer.len().max(bytes), 0);
        Ok(())
    }

    pub fn at_end(&self) -> bool {
        self.at_end
    }

    pub fn is_regular_file(&self) -> bool {
        self.total_bytes.is_some()
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// How much was read, in words.
    pub fn progress(&self) -> String {
        let read = terminal::size(self.read_bytes);
        match self.total_bytes {
            Some(total_bytes) => format!("read {read} of {}", terminal::size(total_bytes)),
            None => format!("read {read}"),
        }
    }
}

impl AsFd for Input {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
