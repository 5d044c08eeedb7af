//! Keeps count of which of a run's records are in the archive.

use std::time::Duration;

use firmlog::{Error, Log};

use crate::archiving::FoldWatch;
use crate::failure::Result;

#[derive(Default)]
pub struct Archived {
    end: u64,
    watch: FoldWatch,
}

impl Archived {
    /// One past the last record that is known to be archived.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Asks for a fold up to `durable_end`, and returns the new end without waiting for it. Call it again
    /// when [`Log::archive_fd`] is readable.
    pub fn advance(&mut self, log: &Log, durable_end: u64) -> Result<u64> {
        let _ = nix::unistd::read(log.archive_fd()?, &mut [0; 8]);
        // Under a steady input the newest record is never there yet, so what is there counts first.
        for end in [log.archived_position()?.min(durable_end), durable_end] {
            if end > self.end {
                match log.wait_archived(end - 1, Some(Duration::ZERO)) {
                    Ok(()) => self.end = end,
                    Err(Error::Timeout) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        // Whatever makes this fail also fails the wait for any record that is left.
        if let Ok(Some(archive)) = log.archive_status() {
            self.watch.tell_changes(&archive);
        }
        Ok(self.end)
    }
}
