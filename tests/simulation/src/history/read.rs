//! Everything that only looks. Any of it may have to recover the log first.

use std::time::Duration;

use firmlog::{Clock, Error, Log, Reader, Result};

use super::handles::{Handle, RECOVERY_STEPS};
use super::world::World;
use crate::model::{Model, SOURCES};

impl World {
    pub fn look(&mut self) {
        if let Some(handle) = self.any_handle(|_| true) {
            self.look_through(&handle);
        }
    }

    pub fn read_everything(&mut self) {
        if let Some(handle) = self.any_handle(|_| true) {
            self.read_through(&handle);
        }
    }

    /// Checks the ends, the marks, the policy and the bookmarks.
    pub fn look_through(&mut self, handle: &Handle) {
        let Some(status) = self.ask(handle, RECOVERY_STEPS, Log::status) else { return };
        assert!(status.damage.is_empty(), "an undamaged log reports {:?}", status.damage);
        let sees_everything = self.sees_everything(handle);
        let end = status.next_position + if sees_everything { 0 } else { status.unproven_records };
        self.check_nothing_lost(end);
        self.model.saw_end(status.next_position);
        self.model.saw_earliest(status.earliest_position);
        self.check_policy(&status);
        self.check_bookmarks(&status, sees_everything);
        for source in SOURCES {
            let value = status.marks.iter().find(|mark| mark.0 == source).map(|mark| mark.1);
            assert!(
                !sees_everything || value >= self.model.durable_mark(source),
                "the mark {source} went back"
            );
            self.model.saw_mark(source, value);
        }
    }

    /// Checks every record.
    pub fn read_through(&mut self, handle: &Handle) {
        let Some(mut reader) = self.ask(handle, RECOVERY_STEPS, |log| log.read(None)) else { return };
        self.model.saw_earliest(reader.position());
        read_up_to(usize::MAX, &mut reader, &mut self.model).expect("an undamaged log is readable");
        self.model.saw_end(reader.position());
        if self.sees_everything(handle) {
            self.check_nothing_lost(reader.position());
        }
    }

    /// Moves a reader along that lives through appends, trims, and changes of writer.
    pub fn follow(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        let Some(mut reader) = handle.follower.take().or_else(|| self.start_follower(&handle)) else {
            return;
        };
        // Whatever recovery is due happens here, where it may be interrupted.
        if self.ask(&handle, RECOVERY_STEPS, Log::next_position).is_none() {
            return;
        }
        let most = self.rng.usize(1..300);
        let waited = if handle.stopped.get() { Ok(true) } else { reader.wait(Some(Duration::ZERO)) };
        match waited.and_then(|ready| read_up_to(if ready { most } else { 0 }, &mut reader, &mut self.model))
        {
            Ok(count) if count < most && self.sees_everything(&handle) => {
                self.check_nothing_lost(reader.position())
            }
            Ok(_) => {}
            Err(error) => return self.check_trimmed(reader.position(), error),
        }
        handle.follower.replace(Some(reader));
    }

    pub fn position_at(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        let when_ns = self.model.arrival_at(self.machine.now_ns()) - self.rng.i64(0..60_000_000);
        let clock = if self.rng.bool() { Clock::Arrival } else { Clock::Writer };
        let find = |log: &Log| {
            Ok((log.position_at(when_ns, clock)?, log.earliest_position()?..log.next_position()?))
        };
        if let Some((found, positions)) = self.ask(&handle, RECOVERY_STEPS, find) {
            self.model.saw_end(positions.end);
            assert_eq!(found, self.model.position_at(positions, when_ns, clock), "by the {clock} clock");
        }
    }

    /// No crash may look like damage.
    pub fn scrub(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        if let Some(report) = self.ask(&handle, 8, Log::scrub) {
            assert!(
                report.damaged.is_empty(),
                "scrub finds damage where there is none: {:?}",
                report.findings
            );
            // Without a writer, what a crash tore may not have been mended yet.
            let is_mended = self.writer.as_ref().is_some_and(|writer| !writer.stopped.get());
            // A bookmark's torn copy waits for its next change.
            let is_torn_bookmark = |finding: &Error| self.model.keeping.may_be_torn(&finding.to_string());
            assert!(
                !is_mended || report.findings.iter().all(is_torn_bookmark),
                "scrub takes a crash for damage: {:?}",
                report.findings
            );
        }
    }

    fn start_follower(&mut self, handle: &Handle) -> Option<Reader> {
        let end = if self.sees_everything(handle) { self.model.durable_end() } else { 0 };
        let earliest = self.model.earliest_at_least();
        let position = self.rng.u64(earliest.saturating_sub(1)..=end.max(earliest));
        match self.call_on(handle, RECOVERY_STEPS, |log| log.read(Some(position)))? {
            Ok(reader) => {
                assert!(position >= earliest, "position {position} was trimmed, and can be read");
                return Some(reader);
            }
            Err(Error::Stopped { .. }) => {}
            Err(error) => self.check_trimmed(position, error),
        }
        None
    }

    pub fn check_trimmed(&mut self, wanted: u64, error: Error) {
        let Error::Trimmed { position, earliest_position } = error else { panic!("a read failed: {error}") };
        assert!(position == wanted && position < earliest_position, "reading {wanted}: {error}");
        self.model.saw_earliest(earliest_position);
    }

    fn check_nothing_lost(&self, end: u64) {
        let durable_end = self.model.durable_end();
        assert!(
            end >= durable_end,
            "positions {:?} were acknowledged or seen, and are gone",
            end..durable_end
        );
    }
}

/// Holds each record to the model, and returns how many there were.
pub fn read_up_to(most: usize, reader: &mut Reader, model: &mut Model) -> Result<usize> {
    for count in 0..most {
        let position = reader.position();
        let Some(record) = reader.next_record()? else { return Ok(count) };
        assert_eq!(record.position, position, "the reader skipped");
        model.saw_record(&record);
    }
    Ok(most)
}
