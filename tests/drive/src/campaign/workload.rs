//! Threads that use one log in every way at once, until the drive fails under them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use firmlog::{Batch, ConsumerOptions, Error, Log, Result, Trim};

use super::ledger::Ledger;

/// One for each appender.
pub const SOURCES: [&str; 4] = ["north", "east", "south", "west"];

/// Marks must rise, across handles too.
static NEXT_MARK: AtomicU64 = AtomicU64::new(0);

pub struct Workload<'a> {
    pub log: &'a Log,
    pub ledger: &'a Mutex<Ledger>,
    /// How many batches each appender tries at most.
    pub batches: u32,
    pub trims: bool,
}

impl Workload<'_> {
    /// Returns the errors that ended the threads.
    pub fn run(&self, rng: &mut Rng) -> Vec<Error> {
        let done = &AtomicBool::new(false);
        thread::scope(|scope| {
            let appenders: Vec<_> = SOURCES[..rng.usize(1..=SOURCES.len())]
                .iter()
                .map(|source| (source, rng.fork()))
                .map(|(source, mut rng)| scope.spawn(move || self.append(source, &mut rng)))
                .collect();
            // A bookmark's syncs flush the whole drive, which could hide one that the writer forgot.
            let keeps_bookmark = rng.u8(..4) == 0;
            let mut others = vec![scope.spawn(move || self.follow(done, keeps_bookmark))];
            if self.trims {
                let mut rng = rng.fork();
                others.push(scope.spawn(move || self.keep_trimming(done, &mut rng)));
            }
            let mut ends: Vec<_> = appenders.into_iter().map(|thread| thread.join()).collect();
            done.store(true, Relaxed);
            ends.extend(others.into_iter().map(|thread| thread.join()));
            ends.into_iter().filter_map(|end| end.expect("no thread panics").err()).collect()
        })
    }

    /// Leaves between nothing and a few segments.
    pub fn trim(&self, rng: &mut Rng) -> Result<()> {
        let before = {
            let mut ledger = self.ledger();
            let kept = if rng.u8(..6) == 0 { 0 } else { rng.u64(..100) };
            let before = ledger.promised_end.saturating_sub(kept);
            ledger.trim_limit = ledger.trim_limit.max(before);
            before
        };
        let report = self.log.trim(Trim::new().before(before).exact(rng.bool()))?;
        self.ledger().trimmed_to = report.earliest_position;
        Ok(())
    }

    fn append(&self, source: &'static str, rng: &mut Rng) -> Result<()> {
        // Storing ids flushes the whole drive now and then, which could hide a sync that the writer forgot.
        let has_ids = self.log.id().0[0].is_multiple_of(2);
        for _ in 0..self.batches {
            let count = if rng.bool() { 1 } else { rng.usize(2..12) };
            let records: Vec<_> = (0..count).map(|_| record(rng)).collect();
            let mark = rng.bool().then(|| (source, NEXT_MARK.fetch_add(1, Relaxed)));
            let id = (has_ids && rng.bool()).then(|| rng.u64(..).to_le_bytes());
            let plain = id.as_ref().map_or(Batch::new(&records), |id| Batch::new(&records).id(id));
            let batch = mark.map_or(plain, |(source, value)| plain.mark(source, value));
            let queued = rng.u8(..3) == 0;
            let outcome = if queued { self.log.submit_batch(batch) } else { self.log.append_batch(batch) };
            if let Ok(positions) | Err(Error::OutcomeUnknown { positions, .. }) = &outcome {
                self.ledger().placed(positions.start, &records, mark, id);
            }
            let end = outcome?.end;
            match (queued, rng.u8(..4)) {
                (false, _) => {}
                (true, 0) => self.log.wait(end - 1, None)?,
                (true, 1) => self.log.sync()?,
                (true, _) => continue,
            }
            self.ledger().promised(end);
        }
        Ok(())
    }

    fn follow(&self, done: &AtomicBool, keeps_bookmark: bool) -> Result<()> {
        let consumer =
            keeps_bookmark.then(|| self.log.consumer("follower", ConsumerOptions::new())).transpose()?;
        let mut reader = self.log.read(None)?;
        while !done.load(Relaxed) {
            match reader.next_record() {
                Ok(Some(record)) => self.ledger().saw(&record),
                Ok(None) => {
                    if let Some(consumer) = &consumer {
                        consumer.commit(reader.position())?;
                        self.ledger().committed = Some(reader.position());
                    }
                    drop(reader.wait(Some(Duration::from_millis(5))));
                }
                Err(Error::Trimmed { .. }) => reader = self.log.read(None)?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn keep_trimming(&self, done: &AtomicBool, rng: &mut Rng) -> Result<()> {
        while !done.load(Relaxed) {
            thread::sleep(Duration::from_micros(rng.u64(..20_000)));
            self.trim(rng)?;
        }
        Ok(())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }
}

/// Mostly within a block; at times several blocks, more than a segment, or enough to be streamed.
fn record(rng: &mut Rng) -> Vec<u8> {
    let max_bytes = match rng.u32(..1000) {
        0 => 2 << 20,
        1..10 => 100 << 10,
        10..200 => 12 << 10,
        _ => 400,
    };
    let mut data = vec![0; rng.usize(..max_bytes)];
    rng.fill(&mut data);
    data
}
