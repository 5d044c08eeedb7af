//! Hands records to the log, and keeps count of which are durable.

use std::io::Write;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use firmlog::{Batch, Clock, Error, Log};
use jiff::Timestamp;
use nix::poll::PollFlags;

use super::archived::Archived;
use crate::failure::{Failure, Result};
use crate::formats::Records;
use crate::terminal::{self, Interrupt, Output, counted};

/// Large enough to hide the cost of a batch, and small enough to stay in the processor's cache.
const MAX_READ_BYTES: u64 = 256 << 10;

pub struct Writer {
    log: Log,
    first_position: u64,
    acknowledged_end: u64,
    /// One past the last record that is known to be durable.
    durable_end: u64,
    submitted_end: u64,
    /// Present if a record counts only once it is archived.
    archived: Option<Archived>,
    read_bytes: usize,
    /// Where positions are printed, if they are.
    output: Option<Output>,
    output_closed: bool,
    /// The age bound on timestamps, until a warning about it has been given.
    max_timestamp_age: Option<Duration>,
}

impl Writer {
    pub fn new(log: Log, print_positions: bool, wait_archived: bool) -> Result<Self> {
        let (position, policy) = (log.next_position()?, log.retention()?);
        Ok(Self {
            first_position: position,
            acknowledged_end: position,
            durable_end: position,
            submitted_end: position,
            archived: wait_archived.then(|| Archived::new(position)),
            read_bytes: read_bytes_for(log.segment_bytes()?),
            output: print_positions.then(Output::new),
            output_closed: false,
            max_timestamp_age: policy
                .filter(|policy| policy.clock == Clock::Writer)
                .and_then(|policy| policy.max_age),
            log,
        })
    }

    /// How much input makes a good batch.
    pub fn read_bytes(&self) -> usize {
        self.read_bytes
    }

    /// Whether positions were asked for and nobody reads them any more.
    pub fn output_closed(&self) -> bool {
        self.output_closed
    }

    pub fn durable_records(&self) -> u64 {
        self.durable_end - self.first_position
    }

    /// Durable records that still wait for the archive.
    pub fn unarchived_records(&self) -> u64 {
        self.archived.as_ref().map_or(0, |archived| self.durable_end - archived.end())
    }

    /// One is readable when it is time to call [`Writer::on_advance`].
    pub fn fds(&self) -> Result<[BorrowedFd<'_>; 2]> {
        let commit = self.log.fd()?;
        Ok([commit, if self.archived.is_some() { self.log.archive_fd()? } else { commit }])
    }

    /// Queues the records. The log commits them while more are read.
    pub fn submit(&mut self, records: &Records<'_>) -> Result<()> {
        let mut batch = Batch::new(&records.data);
        if records.timestamps.iter().any(|&ns| ns != firmlog::NO_TIMESTAMP) {
            batch = batch.timestamps(&records.timestamps);
            self.warn_of_expired(&records.timestamps);
        }
        self.submitted_end = self.log.submit_batch(batch)?.end;
        Ok(())
    }

    /// Acknowledges what has become durable or archived, and fails if the log has stopped.
    pub fn on_advance(&mut self) -> Result<()> {
        // Resetting first means that a commit from here on wakes the caller again.
        let _ = nix::unistd::read(self.log.fd()?, &mut [0; 8]);
        self.acknowledge()?;
        if self.durable_end == self.submitted_end {
            return Ok(());
        }
        match self.log.wait(self.submitted_end - 1, Some(Duration::ZERO)) {
            Ok(()) | Err(Error::Timeout) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Waits for all that was submitted, acknowledges it and closes the log. A signal ends the wait for
    /// the archive, but not that for the drive.
    pub fn finish(&mut self, interrupt: &Interrupt) -> Result<()> {
        let synced = self.log.sync().map_err(Failure::from);
        let acknowledged = self.acknowledge().and_then(|()| self.await_archive(interrupt));
        let closed = self.log.close().map_err(Failure::from);
        synced.and(acknowledged).and(closed)
    }

    /// What became of the input, for a run that ends early.
    pub fn summary(&self) -> String {
        let appended = match self.durable_records() {
            0 if self.submitted_end == self.durable_end => return "nothing was appended".into(),
            0 => "no record is known to be durable".into(),
            1 => format!("appended 1 record before that, at position {}", self.first_position),
            records => format!(
                "appended {records} records before that, at positions {} to {}",
                self.first_position,
                self.durable_end - 1
            ),
        };
        let appended = match self.unarchived_records() {
            0 => appended,
            records => format!("{appended}, the last {records} of them not known to be archived"),
        };
        match self.submitted_end - self.durable_end {
            0 => appended,
            records => format!("{appended}, and the next {} may be in the log", counted(records, "record")),
        }
    }

    /// Whoever backfills is at this terminal, and may never look at the status.
    fn warn_of_expired(&mut self, timestamps: &[i64]) {
        let Some(age) = self.max_timestamp_age else { return };
        let oldest_ns = Timestamp::now().as_nanosecond() - age.as_nanos() as i128;
        if timestamps.iter().any(|&ns| ns != firmlog::NO_TIMESTAMP && i128::from(ns) < oldest_ns) {
            self.max_timestamp_age = None;
            terminal::note(format!(
                "records expire as they land: their timestamps are more than {} old, so any pass may remove \
                 them; to keep a backfill, set the retention with --clock arrival",
                terminal::duration(age)
            ));
        }
    }

    fn await_archive(&mut self, interrupt: &Interrupt) -> Result<()> {
        while self.unarchived_records() > 0 && !interrupt.came() {
            let events = [interrupt.as_fd(), self.log.archive_fd()?].map(|fd| (fd, PollFlags::POLLIN));
            terminal::wait_for(events, None)?;
            self.acknowledge()?;
        }
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.durable_end = self.log.next_position()?.min(self.submitted_end);
        let end = match &mut self.archived {
            Some(archived) => archived.advance(&self.log, self.durable_end)?,
            None => self.durable_end,
        };
        let positions = std::mem::replace(&mut self.acknowledged_end, end)..end;
        // After a failure the output stays taken, so the printed positions never have a gap.
        let Some(mut output) = self.output.take() else { return Ok(()) };
        match print_positions(&mut output, positions) {
            Ok(()) => self.output = Some(output),
            Err(Failure::OutputClosed) => self.output_closed = true,
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}

/// A batch never spans segments, so a large one would make small segments larger than was asked.
pub fn read_bytes_for(segment_bytes: u64) -> usize {
    (segment_bytes / 8).min(MAX_READ_BYTES) as usize
}

fn print_positions(output: &mut Output, positions: Range<u64>) -> Result<()> {
    let mut digits = itoa::Buffer::new();
    for position in positions {
        output.put(|out| {
            out.write_all(digits.format(position).as_bytes())?;
            out.write_all(b"\n")
        })?;
    }
    output.flush()
}
