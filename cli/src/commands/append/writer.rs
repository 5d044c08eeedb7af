//! Hands records to the log, and keeps count of which are durable.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use firmlog::{Batch, Clock, Error, Log};
use jiff::Timestamp;
use nix::poll::PollFlags;

use super::archived::Archived;
use super::positions::Positions;
use crate::failure::{Failure, Result};
use crate::formats::Records;
use crate::terminal::{self, Interrupt, counted};
use crate::wording;

/// Large enough to hide the cost of a batch, and small enough to stay in the processor's cache.
const MAX_READ_BYTES: u64 = 256 << 10;

pub struct Writer {
    log: Log,
    is_shared: bool,
    first_position: u64,
    /// How many records from that position on are those of other processes.
    foreign_records: u64,
    /// How many records the host of a shared log has left in doubt.
    doubtful_records: u64,
    /// One past the last record that is known to be durable.
    durable_end: u64,
    submitted_end: u64,
    /// Records of the input that were not written, because the log had seen their ids.
    repeats: u64,
    /// One past the highest position that a repeat has, of those that are known to be durable.
    repeated_end: u64,
    /// Present if a record counts only once it is archived.
    archived: Option<Archived>,
    read_bytes: usize,
    positions: Positions,
    /// The age bound on timestamps, until a warning about it has been given.
    max_timestamp_age: Option<Duration>,
}

impl Writer {
    pub fn new(log: Log, is_shared: bool, print_positions: bool, wait_archived: bool) -> Result<Self> {
        let (position, policy) = (log.next_position()?, log.retention()?);
        Ok(Self {
            is_shared,
            first_position: position,
            foreign_records: 0,
            doubtful_records: 0,
            durable_end: position,
            submitted_end: position,
            repeats: 0,
            repeated_end: 0,
            archived: wait_archived.then(Archived::default),
            read_bytes: read_bytes_for(log.segment_bytes()?),
            positions: Positions::new(print_positions),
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
        self.positions.output_closed()
    }

    /// False while too many positions wait to be printed.
    pub fn takes_input(&self) -> bool {
        !self.positions.is_full()
    }

    pub fn durable_records(&self) -> u64 {
        self.durable_end - self.first_position - self.foreign_records
    }

    /// Whether a durable record of the input, or the original of a repeat, still waits for the archive.
    pub fn awaits_archive(&self) -> bool {
        self.archived.as_ref().is_some_and(|archived| archived.end() < self.durable_input_end())
    }

    /// One past the highest durable position that a record of the input has.
    fn durable_input_end(&self) -> u64 {
        self.repeated_end.max(if self.durable_records() > 0 { self.durable_end } else { 0 })
    }

    /// One is readable when it is time to call [`Writer::on_advance`].
    pub fn fds(&self) -> Result<[BorrowedFd<'_>; 2]> {
        let commit = self.log.fd()?;
        Ok([commit, if self.archived.is_some() { self.log.archive_fd()? } else { commit }])
    }

    /// Queues the records. The log commits them while more are read.
    pub fn submit(&mut self, records: &Records<'_>) -> Result<()> {
        let keys: Vec<_> = records.keys.iter().map(Option::as_deref).collect();
        let data: Vec<_> = records.data.iter().map(|record| &record[..]).collect();
        let batches = batches(records, &data, &keys);
        if self.is_shared {
            return self.append_shared(batches).and(self.acknowledge());
        }
        let repeats_before = self.repeats;
        for (batch, timestamps, records) in batches {
            let is_repeat = AtomicBool::new(false);
            let first = self.log.submit_batch(batch.flag_repeat(&is_repeat))?.start;
            self.count(first..first + records, is_repeat.into_inner(), timestamps);
            self.positions.push(first..first + records);
        }
        // A repeat causes no commit, so no event would come to have its position printed.
        if self.repeats > repeats_before { self.acknowledge() } else { Ok(()) }
    }

    /// The death of a shared log's host can move records that are not durable. So this waits for their commit.
    fn append_shared<'a>(&mut self, batches: impl Iterator<Item = Rows<'a>>) -> Result<()> {
        let queue = self.log.append_queue()?;
        let pushed: Vec<_> =
            batches.map(|(batch, timestamps, records)| (queue.push(batch), timestamps, records)).collect();
        let synced = queue.drain().and_then(|()| self.log.sync());
        // The batches behind one that has failed may go in. They are counted, but printed positions have no gap.
        let mut failure = None;
        for (ticket, timestamps, records) in pushed {
            let outcome = ticket.outcome();
            if matches!(outcome, None | Some(Err(Error::OutcomeUnknown { .. }))) {
                self.doubtful_records += records;
            }
            match outcome.unwrap_or_else(|| synced.clone().and(Err(Error::Timeout))) {
                Ok(Range { start, .. }) => {
                    self.count_durable(start..start + records, ticket.is_repeat(), timestamps);
                    if failure.is_none() {
                        self.positions.push(start..start + records);
                    }
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Ok(failure.map_or(synced, Err)?)
    }

    /// Other processes may have appended since this one's last batch.
    fn count_durable(&mut self, positions: Range<u64>, is_repeat: bool, timestamps: &[i64]) {
        match (is_repeat, self.durable_records()) {
            (true, _) => {}
            (false, 0) => self.first_position = positions.start,
            (false, _) => self.foreign_records += positions.start - self.durable_end,
        }
        self.count(positions, is_repeat, timestamps);
        self.durable_end = self.submitted_end;
    }

    /// Another program may have used a repeat's id for several records, but its line gets one position.
    fn count(&mut self, positions: Range<u64>, is_repeat: bool, timestamps: &[i64]) {
        if !is_repeat {
            self.submitted_end = positions.end;
            self.warn_of_expired(timestamps);
        } else {
            self.repeats += 1;
            if positions.start < self.first_position || self.is_shared {
                self.repeated_end = self.repeated_end.max(positions.end);
            }
        }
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
    /// the archive and the compression, but not the wait for the drive.
    pub fn finish(&mut self, compresses: bool, interrupt: &Interrupt) -> Result<()> {
        let synced = self.log.sync().map_err(Failure::from);
        let acknowledged = self.acknowledge().and_then(|()| self.await_archive(interrupt));
        if compresses && synced.is_ok() && !interrupt.came() {
            self.compress(interrupt);
        }
        let closed = self.log.close().map_err(Failure::from);
        synced.and(acknowledged).and(closed)
    }

    /// What became of a whole input, if it had repeats.
    pub fn repeats_report(&self) -> Option<String> {
        Some(format!("appended {}; {}", counted(self.durable_records(), "record"), self.skipped_repeats()?))
    }

    /// What became of the input, for a run that ends early.
    pub fn summary(&self) -> String {
        [self.appended()].into_iter().chain(self.skipped_repeats()).collect::<Vec<_>>().join("; ")
    }

    fn skipped_repeats(&self) -> Option<String> {
        (self.repeats > 0)
            .then(|| format!("skipped {} of ids that the log has seen", counted(self.repeats, "repeat")))
    }

    fn appended(&self) -> String {
        let doubtful_records = self.submitted_end - self.durable_end + self.doubtful_records;
        let appended = match self.durable_records() {
            0 if doubtful_records == 0 => return "nothing was appended".into(),
            0 => "no record is known to be durable".into(),
            1 => format!("appended 1 record before that, at position {}", self.first_position),
            records => format!(
                "appended {records} records before that, {} positions {} to {}",
                if self.foreign_records > 0 { "among" } else { "at" },
                self.first_position,
                self.durable_end - 1
            ),
        };
        let archived_end = self.archived.as_ref().map_or(self.durable_end, Archived::end);
        let appended = match (self.durable_end.saturating_sub(archived_end)).min(self.durable_records()) {
            0 => appended,
            records => format!("{appended}, the last {records} of them not known to be archived"),
        };
        match doubtful_records {
            0 => appended,
            records => format!("{appended}, and the next {} may be in the log", counted(records, "record")),
        }
    }

    /// Whoever backfills is at this terminal, and may never look at the status.
    fn warn_of_expired(&mut self, timestamps: &[i64]) {
        let Some(age) = self.max_timestamp_age.filter(|_| !timestamps.is_empty()) else { return };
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

    /// A failure is only a warning: every record is durable, and another exit status would have them sent again.
    fn compress(&self, interrupt: &Interrupt) {
        if let Err(error) = interrupt.during(|| self.log.compress()) {
            terminal::note(format!(
                "the records are durable, but not all are compressed: {}; to go on: firmlog set DIR --compression zstd",
                wording::of(&error)
            ));
        }
    }

    fn await_archive(&mut self, interrupt: &Interrupt) -> Result<()> {
        while self.awaits_archive() && !interrupt.came() {
            let events = [interrupt.as_fd(), self.log.archive_fd()?].map(|fd| (fd, PollFlags::POLLIN));
            terminal::wait_for(events, None)?;
            self.acknowledge()?;
        }
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.durable_end = self.log.next_position()?.min(self.submitted_end);
        let durable_end = self.durable_input_end();
        let end = match &mut self.archived {
            Some(archived) => archived.advance(&self.log, durable_end)?,
            None => durable_end,
        };
        self.positions.print_below(end)
    }
}

/// A batch, its timestamps and the number of its records.
type Rows<'a> = (Batch<'a, &'a [u8]>, &'a [i64], u64);

/// An id names a whole batch, so with ids each record is a batch of its own. The batches still share their syncs.
fn batches<'a>(
    records: &'a Records<'_>,
    data: &'a [&'a [u8]],
    keys: &'a [Option<&'a [u8]>],
) -> impl Iterator<Item = Rows<'a>> {
    let (count, each) = if records.ids.is_empty() { (1, data.len()) } else { (data.len(), 1) };
    (0..count).map(move |first| {
        let rows = first..first + each;
        let timestamps = records.timestamps.get(rows.clone()).unwrap_or_default();
        let mut batch = Batch::new(&data[rows.clone()]);
        if timestamps.iter().any(|&ns| ns != firmlog::NO_TIMESTAMP) {
            batch = batch.timestamps(timestamps);
        }
        if let Some(keys) = keys.get(rows).filter(|keys| keys.iter().any(Option::is_some)) {
            batch = batch.keys(keys);
        }
        (records.ids.get(first).map_or(batch, |id| batch.id(id)), timestamps, each as u64)
    })
}

/// A batch never spans segments, so a large one would make small segments larger than was asked.
pub fn read_bytes_for(segment_bytes: u64) -> usize {
    (segment_bytes / 8).min(MAX_READ_BYTES) as usize
}
