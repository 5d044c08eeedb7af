//! A log with many segments and consumers, and the work that is timed on it.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use firmlog::{Batch, ConsumerOptions, Log, Mode, Options, Retention, limits};

const RECORD: [u8; 100] = [b'x'; 100];
/// A batch of this many is larger than the smallest segment, so each gets one to itself.
const SEGMENT_RECORDS: u64 = 660;

pub struct Subject {
    dir: PathBuf,
    consumers: u64,
}

impl Subject {
    /// The consumers are spread over the newer half, where their holds leave passes something to remove.
    pub fn build(dir: PathBuf, segments: u64, consumers: u64) -> Result<Self> {
        let log = Options::new().segment_bytes(limits::MIN_SEGMENT_BYTES).open(&dir)?;
        let records = vec![RECORD; SEGMENT_RECORDS as usize];
        for _ in 0..segments {
            log.append_batch(Batch::new(&records))?;
        }
        let half = log.next_position()? / 2;
        for index in 0..consumers {
            // A bookmark at a segment's start would be the cheapest to measure.
            let start = half + half * index / consumers + index * 37 % SEGMENT_RECORDS;
            let options = ConsumerOptions::new().start(start.min(2 * half)).hold(index % 10 == 0);
            log.consumer(&format!("consumer-{index}"), options)?;
        }
        keep_all_but(&log, 0)?;
        let built = log.status()?.segments;
        ensure!(built == segments, "the log has {built} segments, not {segments}");
        log.close()?;
        Ok(Self { dir, consumers })
    }

    /// A log that an earlier run has built.
    pub fn existing(dir: PathBuf) -> Result<Self> {
        let consumers = fs::read_dir(dir.join("consumers"))?.count() as u64;
        Ok(Self { dir, consumers })
    }

    /// Reads the names in the log's two folders, and neither sorts nor examines them. Also says how many there are.
    pub fn list(&self) -> Result<(Duration, usize)> {
        let (start, mut names) = (Instant::now(), Vec::new());
        for folder in [self.dir.clone(), self.dir.join("consumers")] {
            for entry in fs::read_dir(folder)? {
                names.push(entry?.file_name());
            }
        }
        Ok((start.elapsed(), names.len()))
    }

    /// Opens the log and takes its status, as the command does.
    pub fn status(&self) -> Result<Duration> {
        let start = Instant::now();
        let status = Options::new().mode(Mode::Read).open(&self.dir)?.status()?;
        let time = start.elapsed();
        let lags = status.consumers.iter().filter(|consumer| consumer.lag.is_some()).count() as u64;
        ensure!(lags == self.consumers && status.damage.is_empty(), "{lags} lags, and {:?}", status.damage);
        Ok(time)
    }

    /// One pass on a new handle, which removes that many segments.
    pub fn pass(&self, segments: u64) -> Result<Duration> {
        let log = Options::new().mode(Mode::Maintain).open(&self.dir)?;
        keep_all_but(&log, segments * SEGMENT_RECORDS)?;
        let start = Instant::now();
        let removed = log.apply_retention(false)?.removed_records;
        let time = start.elapsed();
        ensure!(removed == segments * SEGMENT_RECORDS, "the pass removed {removed} records");
        Ok(time)
    }

    pub fn writer(&self, segment_bytes: u64) -> Result<Log> {
        let log = Options::new().segment_bytes(segment_bytes).open(&self.dir)?;
        log.append(&RECORD)?;
        Ok(log)
    }
}

/// Every bound is set, so that a pass has to work each out. The count is the one that cuts.
fn keep_all_but(log: &Log, records: u64) -> Result<()> {
    let kept = log.next_position()? - log.earliest_position()? - records;
    let mut policy = Retention::new(None);
    policy.max_records = Some(kept);
    policy.max_bytes = Some(kept * RECORD.len() as u64);
    policy.max_age = Some(Duration::from_secs(30 * 86_400));
    Ok(log.set_retention(policy)?)
}

/// The time of each durable append during `span`.
pub fn appends(log: &Log, span: Duration) -> Result<Vec<Duration>> {
    let (end, mut times) = (Instant::now() + span, Vec::new());
    loop {
        let start = Instant::now();
        log.append(&RECORD)?;
        times.push(start.elapsed());
        if start >= end {
            return Ok(times);
        }
    }
}

/// The same while a thread runs passes without a pause, and how many it ran.
pub fn appends_beside_passes(log: &Log, span: Duration) -> Result<(Vec<Duration>, u64)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let passes = scope.spawn(|| {
            let mut passes = 0;
            while !done.load(Relaxed) {
                log.apply_retention(false)?;
                passes += 1;
            }
            anyhow::Ok(passes)
        });
        let times = appends(log, span);
        done.store(true, Relaxed);
        Ok((times?, passes.join().expect("a pass does not panic")?))
    })
}
