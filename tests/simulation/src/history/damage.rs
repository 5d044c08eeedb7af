//! Flipped bits and misdirected writes. The log gives the right records, or an error that names the place.

use std::ops::Range;
use std::sync::Arc;

use firmlog::{Error, Log, Options};

use super::read::read_up_to;
use super::world::World;
use crate::{Fault, Loss};

impl World {
    /// Ends the history, since the model does not know which records damage takes.
    pub fn suffer_damage(&mut self) {
        self.machine.set_free_bytes(None);
        self.recover();
        self.others.clear();
        // Damage to the last commit before a crash may pass for a torn write.
        let is_closed = self.rng.u8(..4) > 0;
        if is_closed && self.rng.bool() {
            self.close_with_misdirected_write();
        } else {
            if is_closed {
                self.close_writer()
            } else {
                self.cut_power()
            }
            let (name, offset) = self.machine.flip_random_bit();
            self.note(format!("flip a bit of {name} at {offset}"));
            self.counts.damages += 1;
        }

        let log = self.open_damaged();
        let end = log.next_position().expect("a damaged log has an end");
        assert!(!is_closed || end >= self.model.durable_end(), "damage made the log end at {end}");
        self.model.saw_earliest(log.earliest_position().expect("a damaged log has a start"));
        let (damaged, gaps) = self.read_around_damage(&log, end);
        assert_eq!(gaps, [], "there are gaps that nobody accepted");
        assert_eq!(log.scrub().expect("scrub runs").damaged, damaged, "scrub and a reader disagree");
        assert_eq!(log.append(b"after the damage").expect("appends go on"), end);
        if is_closed {
            self.retry_after_damage(&log);
        }
        if !damaged.is_empty() {
            self.counts.losses += 1;
            self.accept_loss(log, end, &damaged);
        }
    }

    fn close_with_misdirected_write(&mut self) {
        let writer = self.writer.take().expect("the log was recovered");
        self.machine.arm(self.rng.u64(..40), Fault::MisdirectedWrite);
        for _ in 0..8 {
            let mut batch = self.workload.batch(&self.model, self.machine.now_ns(), &mut self.rng);
            (batch.mark, batch.timestamps, batch.keys) = (None, None, None);
            if !batch.records.is_empty() {
                writer.log.append_batch(firmlog::Batch::new(&batch.records)).expect("appends go on");
                self.model.submit(Arc::new(batch));
                self.model.acknowledge_all();
            }
        }
        match writer.log.close() {
            // If the root's write went astray, the stored root can name a segment that has been trimmed since.
            Err(Error::Stopped { cause })
                if self.machine.has_fault_struck() && matches!(*cause, Error::Corrupt { .. }) => {}
            closed => closed.expect("the log closes"),
        }
        if let Some((fault, _)) = self.machine.disarm() {
            self.note("a write was misdirected");
            self.count(fault);
        }
    }

    /// The loss is accepted whole or not at all, whenever the power fails.
    fn accept_loss(&mut self, log: Log, end: u64, damaged: &[Range<u64>]) {
        let planned = log.accept_loss(0..end, true).expect("a dry run works");
        assert_eq!(planned.gaps, damaged);
        let first_read = log.get(damaged[0].start);
        let is_compressed =
            matches!(first_read, Err(Error::Corrupt { cause, .. }) if cause.contains("compressed"));
        self.machine.arm(self.rng.u64(..30), Fault::PowerCut(Loss::Random));
        let accepted = log.accept_loss(0..end, false);
        match self.machine.disarm() {
            Some((fault, _)) => self.count(fault),
            None => {
                assert_eq!(accepted.as_ref().expect("the loss is accepted").gaps, damaged);
                self.cut_power();
            }
        }
        let (still_damaged, gaps) = self.read_around_damage(&self.open_damaged(), end);
        let is_accepted = gaps == damaged && still_damaged.is_empty();
        let is_untouched = still_damaged == damaged && gaps.is_empty() && accepted.is_err();
        // The cut can give a segment's name back to the intact file that its damaged, compressed copy had replaced.
        let is_healed = is_compressed && still_damaged.is_empty() && gaps.is_empty() && accepted.is_err();
        assert!(
            is_accepted || is_untouched || is_healed,
            "{damaged:?} became {still_damaged:?} and the gaps {gaps:?}"
        );
    }

    fn open_damaged(&self) -> Log {
        self.machine.set_call_budget(1_000_000);
        self.machine.spawn().open(&Options::new()).expect("one fault leaves a log that opens")
    }

    /// Returns the damaged positions and the gaps before `end`. All others are as the model has them.
    fn read_around_damage(&mut self, log: &Log, end: u64) -> (Vec<Range<u64>>, Vec<Range<u64>>) {
        let (mut damaged, mut gaps) = (Vec::new(), Vec::new());
        let mut reader = log.read(None).expect("a reader starts").until(end);
        while let Err(error) = read_up_to(usize::MAX, &mut reader, &mut self.model) {
            self.note(format!("  {error}"));
            match error {
                Error::Gap { positions } => extend(&mut gaps, positions),
                Error::Corrupt { path, positions, .. } => {
                    let name = path.to_string_lossy();
                    assert!(name.ends_with(".flog") || name.contains("/firmlog.next."), "it names {path:?}");
                    assert!(positions.contains(&reader.position()), "it names the wrong positions");
                    extend(&mut damaged, reader.position()..positions.end);
                    reader = log.read(Some(positions.end)).expect("reading goes on behind damage").until(end);
                }
                error => panic!("damage gave an error that names no place: {error}"),
            }
        }
        assert_eq!(reader.position(), end, "the reader stopped early without a word");
        self.get_around_damage(log, end, &damaged, &gaps);
        self.reverse_around_damage(log, end, &damaged, &gaps);
        (damaged, gaps)
    }
}

fn extend(ranges: &mut Vec<Range<u64>>, range: Range<u64>) {
    match ranges.last_mut() {
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
