//! A thread of the program: it appends in every way that there is, and notes the answers in the ledger.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fastrand::Rng;
use firmlog::{Batch, Error, Result, interruptible};

use super::World;
use super::ledger::{Entry, HEADER_BYTES, source};
use super::tasks::block_on;
use crate::disk::lock;

/// No run takes this long by either clock.
const LONG_TIMEOUT: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy)]
enum Way {
    Append,
    /// With a Ctrl-C that is noticed at the first chance.
    AppendInterrupted,
    AppendAsync,
    Submit,
    TrySubmit,
}

pub struct Caller<'a> {
    pub world: &'a World,
    pub number: usize,
    pub rng: Rng,
}

impl Caller<'_> {
    pub fn run(&mut self) {
        // A program with one habit leaves a task asleep that another kind of call would have woken.
        let habit = self.rng.bool().then(|| self.way());
        for _ in 0..self.rng.usize(1..=if self.world.plan.has_ids { 16 } else { 8 }) {
            let way = habit.unwrap_or_else(|| self.way());
            self.send(way);
            match self.rng.u8(..8) {
                0 => self.sync(),
                1 | 2 => self.wait(),
                3 => self.pause(),
                _ => {}
            }
        }
    }

    /// Long enough for the log to go idle, unless other callers keep it busy.
    fn pause(&mut self) {
        if self.world.plan.ticks > 0 {
            self.world.tick(&mut self.rng);
        }
    }

    fn way(&mut self) -> Way {
        use Way::*;
        let ways = [Append, Append, Append, AppendInterrupted, AppendAsync, Submit, Submit, TrySubmit];
        ways[self.rng.usize(..ways.len())]
    }

    fn record_bytes(&mut self) -> Vec<usize> {
        let (records, most_bytes) = match self.rng.u8(..8) {
            0..3 => (1, 200),
            3..5 => (self.rng.usize(1..=4), 3_000),
            _ => (self.rng.usize(1..=3), self.world.plan.most_record_bytes),
        };
        (0..records).map(|_| self.rng.usize(HEADER_BYTES..most_bytes)).collect()
    }

    fn send(&mut self, way: Way) {
        let (World { log, ledger, .. }, source) = (self.world, source(self.number));
        let (record_bytes, has_id) = (self.record_bytes(), self.world.plan.has_ids && self.rng.u8(..8) > 0);
        let has_mark = !has_id && self.rng.u8(..3) == 0;
        let (number, records, end) = {
            let mut ledger = lock(ledger);
            // The original may be anywhere on its way, or may have been refused.
            let mut originals =
                (0..ledger.entries.len()).filter(|&batch| has_id && ledger.entries[batch].has_id);
            let original = if self.rng.bool() {
                originals.next_back()
            } else {
                self.rng.choice(Vec::from_iter(originals))
            };
            let number = original.filter(|_| self.rng.u8(..3) == 0).unwrap_or_else(|| {
                let caller = self.number;
                ledger.entries.push(Entry {
                    caller,
                    record_bytes,
                    has_mark,
                    has_id,
                    positions: None,
                    is_refused: false,
                });
                ledger.entries.len() - 1
            });
            (number, ledger.records(number), ledger.end())
        };
        let expected = (!has_id && self.rng.u8(..8) == 0).then_some(end);
        let (batch, id, is_repeat) = (Batch::new(&records), number.to_le_bytes(), AtomicBool::new(false));
        let batch = if has_id { batch.id(&id).flag_repeat(&is_repeat) } else { batch };
        let batch = if has_mark { batch.mark(&source, number as u64) } else { batch };
        let batch = if let Some(position) = expected { batch.expect_position(position) } else { batch };
        let answer = match way {
            Way::Append => log.append_batch(batch),
            Way::AppendInterrupted => interruptible(|| true, || log.append_batch(batch)),
            Way::AppendAsync => block_on(log.append_batch_async(batch)),
            Way::Submit => log.submit_batch(batch),
            Way::TrySubmit => log.try_submit_batch(batch),
        };
        match (answer, way) {
            (Ok(positions), _) => {
                assert!(
                    expected.is_none_or(|expected| expected == positions.start),
                    "a condition was ignored"
                );
                let told = lock(ledger).entries[number].positions.replace(positions.clone());
                assert!(told.is_none_or(|told| told == positions), "one id was given two places");
                lock(&self.world.counts).repeats += u64::from(is_repeat.into_inner());
                if !matches!(way, Way::Submit | Way::TrySubmit) {
                    self.world.acknowledge(&[number]);
                }
            }
            (Err(Error::Interrupted), Way::AppendInterrupted) => lock(&self.world.counts).interrupts += 1,
            (Err(error @ Error::OutcomeUnknown { .. }), _) => self.world.expect_cause_for(&error),
            (Err(error), _) => {
                lock(ledger).entries[number].is_refused = !has_id;
                match (error, way) {
                    (Error::Again, Way::TrySubmit) => {}
                    (Error::Conflict { .. }, _) if expected.is_some() => {}
                    (error, _) => self.world.expect_cause_for(&error),
                }
            }
        }
    }

    fn sync(&mut self) {
        let admitted = lock(&self.world.ledger).admitted();
        self.conclude(self.world.log.sync(), &admitted);
    }

    /// Waits for some batch, which may be another caller's.
    fn wait(&mut self) {
        let Some(batch) = self.rng.choice(lock(&self.world.ledger).admitted().into_iter().rev().take(3))
        else {
            return;
        };
        let positions = lock(&self.world.ledger).entries[batch].positions.clone().expect("it was admitted");
        let timeout = [None, Some(Duration::ZERO), Some(LONG_TIMEOUT)][self.rng.usize(..3)];
        match self.world.log.wait(self.rng.u64(positions), timeout) {
            Err(Error::Timeout) if timeout == Some(Duration::ZERO) => {}
            answer => self.conclude(answer, &[batch]),
        }
    }

    fn conclude(&self, answer: Result<()>, batches: &[usize]) {
        match answer {
            Ok(()) => self.world.acknowledge(batches),
            Err(error) => self.world.expect_cause_for(&error),
        }
    }
}
