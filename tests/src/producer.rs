//! A producer that retries everything in doubt under its id, and the check that each of its records is there once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use firmlog::{Batch, Log, Options, Result, limits};

use crate::{payload, tag_of};

/// How many batches a lane sends before it waits for them.
const IN_FLIGHT: u64 = 4;

/// Options under which the ids move from segments to the list and on to tables all the time.
pub fn restless(options: Options) -> Options {
    options.segment_bytes(limits::MIN_SEGMENT_BYTES).tiny_id_list()
}

/// One thread's stream of numbered batches. The batch with one number always has the same records and the same id.
#[derive(Clone, Copy)]
pub struct Lane(pub u64);

/// What a lane has heard about a batch that is durable.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    pub lane: u64,
    pub number: u64,
    pub position: u64,
    pub is_repeat: bool,
}

impl Lane {
    /// Sends the batches of `numbers`, until the log fails.
    pub fn send(self, log: &Log, numbers: std::ops::Range<u64>, mut tell: impl FnMut(Answer)) -> Result<()> {
        for first in numbers.clone().step_by(IN_FLIGHT as usize) {
            let mut answers = Vec::new();
            for number in first..numbers.end.min(first + IN_FLIGHT) {
                let (records, id, is_repeat) =
                    (self.records(number), format!("{}/{number}", self.0), AtomicBool::new(false));
                let batch = Batch::new(&records).id(id.as_bytes()).flag_repeat(&is_repeat);
                let positions = if self.0 == 0 { log.append_batch(batch) } else { log.submit_batch(batch) }?;
                assert_eq!(positions.end - positions.start, records.len() as u64);
                answers.push(Answer {
                    lane: self.0,
                    number,
                    position: positions.start,
                    is_repeat: is_repeat.load(Relaxed),
                });
            }
            log.sync()?;
            answers.into_iter().for_each(&mut tell);
        }
        Ok(())
    }

    fn records(self, number: u64) -> Vec<Vec<u8>> {
        let record =
            |index| payload(self.0 << 48 | number << 8 | index, 16 + (number * 7919 % 3000) as usize);
        (0..=number % 3).map(record).collect()
    }
}

/// All that the lanes have heard.
#[derive(Default)]
pub struct Answers {
    /// For each lane, the positions of its batches up to the first in doubt.
    lanes: HashMap<u64, Vec<u64>>,
    /// How many batches were in the log although nobody had heard of that.
    pub saved_from_doubling: u64,
}

impl Answers {
    /// Where a lane starts after a crash: some way before its first batch in doubt.
    pub fn restart(&self, lane: u64) -> u64 {
        self.end(lane).saturating_sub(self.end(lane) % 40)
    }

    /// Sends all that is in doubt once more, and asserts that the log has every record once, where it was said to be.
    /// Returns the number of records.
    pub fn finish(&mut self, log: &Log, lanes: u64) -> u64 {
        for lane in 0..lanes {
            Lane(lane).send(log, 0..self.end(lane) + 2 * IN_FLIGHT, |answer| self.note(answer)).unwrap();
        }
        let mut expected = HashMap::new();
        for (&lane, positions) in &self.lanes {
            for (number, &first) in (0..).zip(positions) {
                expected
                    .extend((first..).zip(Lane(lane).records(number).iter().map(|record| tag_of(record))));
            }
        }
        let (mut reader, mut records) = (log.read(None).unwrap(), 0);
        while let Some(record) = reader.next_record().unwrap() {
            assert_eq!(
                expected.remove(&record.position),
                Some(tag_of(record.data)),
                "position {} has a double",
                record.position
            );
            records += 1;
        }
        assert!(expected.is_empty(), "records are lost: {expected:x?}");
        records
    }

    pub fn note(&mut self, answer: Answer) {
        let positions = self.lanes.entry(answer.lane).or_default();
        match positions.get(answer.number as usize) {
            Some(&known) => {
                assert!(answer.position == known && answer.is_repeat, "{answer:?} was at {known} before")
            }
            None => {
                assert_eq!(answer.number, positions.len() as u64);
                positions.push(answer.position);
                self.saved_from_doubling += u64::from(answer.is_repeat);
            }
        }
    }

    fn end(&self, lane: u64) -> u64 {
        self.lanes.get(&lane).map_or(0, |positions| positions.len() as u64)
    }
}
