//! Hands records to the log, and keeps count of which are durable.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use firmlog::{Batch, Clock, Error, Log, Options};
use jiff::Timestamp;

use crate::failure::{Failure, Result};
use crate::formats::Records;
use crate::terminal::{self, Output, counted};

/// Large enough to hide the cost of a batch, and small enough to stay in the processor's cache.
const MAX_READ_BYTES: u64 = 256 << 10;

pub struct Writer {
    log: Log,
    first_position: u64,
    /// One past the last record that is known to be durable.
    durable_end: u64,
    submitted_end: u64,
    read_bytes: usize,
    /// Where positions are printed, if they are.
    output: Option<Output>,
    output_closed: bool,
    /// The age bound on timestamps, until a warning about it has been given.
    max_timestamp_age: Option<Duration>,
}

impl Writer {
    pub fn open(dir: &Path, options: &Options, print_positions: bool) -> Result<Self> {
        let log = options.open(dir)?;
        let status = log.status()?;
        let policy = status.retention.map(|retention| retention.policy);
        Ok(Self {
            log,
            first_position: status.next_position,
            durable_end: status.next_position,
            submitted_end: status.next_position,
            read_bytes: read_bytes_for(status.segment_bytes),
            output: print_positions.then(Output::new),
            output_closed: false,
            max_timestamp_age: policy
                .filter(|policy| policy.clock == Clock::Writer)
                .and_then(|policy| policy.max_age),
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

    /// Readable when it is time to call [`Writer::on_commit`].
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        Ok(self.log.fd()?)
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

    /// Acknowledges what has become durable, and fails if the log has stopped.
    pub fn on_commit(&mut self) -> Result<()> {
        // Resetting first means that a commit from here on wakes the caller again.
        let _ = nix::unistd::read(self.fd()?, &mut [0; 8]);
        self.acknowledge()?;
        if self.durable_end == self.submitted_end {
            return Ok(());
        }
        match self.log.wait(self.submitted_end - 1, Some(Duration::ZERO)) {
            Ok(()) | Err(Error::Timeout) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Waits for all that was submitted, acknowledges it and closes the log.
    pub fn finish(&mut self) -> Result<()> {
        let synced = self.log.sync().map_err(Failure::from);
        let acknowledged = self.acknowledge();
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

    fn acknowledge(&mut self) -> Result<()> {
        let positions = self.durable_end..self.log.next_position()?.min(self.submitted_end);
        self.durable_end = positions.end;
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
            out.extend_from_slice(digits.format(position).as_bytes());
            out.push(b'\n');
        })?;
    }
    output.flush()
}
