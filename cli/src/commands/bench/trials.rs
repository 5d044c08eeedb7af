//! The trials. In each, a log and the bare drive take short turns, so that a drive whose speed drifts treats
//! both alike.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use firmlog::{Log, Mode, Options};

use super::bare_drive::BareDrive;
use super::log_turns;
use super::report::{Latency, Report, Trial};
use super::shape::Shape;
use super::turn::{Pace, Pair, Turn};
use crate::failure::{Failure, Result};
use crate::terminal::Interrupt;

const TURN_TIME: Duration = Duration::from_millis(40);
/// Turns are made shorter where the time or the size would be used up in fewer than this.
const FEWEST_TURNS: u32 = 8;
/// Starting a reader costs little beside reading this much.
const REPLAY_TURN_BYTES: usize = 128 << 20;
/// Batches are picked from this much noise, which is at least as large as any batch.
const NOISE_BYTES: usize = 1 << 20;

pub struct Trials<'a> {
    pub dir: &'a Path,
    pub time: Duration,
    pub bytes: u64,
    pub interrupt: &'a Interrupt,
    pub stage: Mutex<String>,
}

impl Trials<'_> {
    pub fn stage(&self) -> String {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn begin(&self, stage: &str) {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage.into();
    }

    fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.came() { Err(Failure::other("interrupted")) } else { Ok(()) }
    }

    pub fn run(&self, threads: usize, record_bytes: Option<usize>) -> Result<Report> {
        self.begin("the bare drive");
        let mut drive = BareDrive::lay_out(self.dir, self.bytes)?;
        let path = self.dir.join("log");
        let io = Log::open(&path)?.status()?.io;
        let mut trials = Vec::new();
        for (name, threads) in [("single", 1), ("threads", threads)] {
            let shape = Shape::singles(threads, record_bytes);
            trials.push(self.append(&path, &mut drive, name, shape.singles_title(), shape)?);
            fs::remove_dir_all(&path)
                .map_err(|error| Failure::other(format!("cannot remove {path:?}: {error}")))?;
        }
        let shape = Shape::batches(record_bytes);
        let batches = self.append(&path, &mut drive, "batches", shape.batches_title(), shape)?;
        let replay = self.replay(&path, &mut drive, batches.records, shape.record_bytes)?;
        trials.extend([batches, replay]);
        Ok(Report { backend: io.backend.to_string(), direct: io.direct, trials })
    }

    fn append(
        &self,
        path: &Path,
        drive: &mut BareDrive,
        name: &'static str,
        title: String,
        shape: Shape,
    ) -> Result<Trial> {
        self.begin(&title);
        let mut noise = vec![0; NOISE_BYTES];
        fastrand::fill(&mut noise);
        let records: Vec<_> = noise.chunks_exact(shape.record_bytes).collect();
        // Waking and ending many threads takes milliseconds, so their turns are longer.
        let time = (TURN_TIME * (1 + shape.threads as u32 / 128)).min(self.time / FEWEST_TURNS);
        let calls_for = |bytes: u64| bytes / shape.commit_bytes() as u64;
        let most_calls = calls_for(self.bytes).div_ceil(FEWEST_TURNS.into());

        let log = Log::open(path)?;
        let (mut pairs, mut latencies, mut total) = (Vec::new(), Vec::new(), Pace::default());
        while total.elapsed < self.time {
            self.check_interrupt()?;
            let calls = most_calls.min(calls_for(self.bytes - total.records * shape.record_bytes as u64));
            if calls == 0 {
                break;
            }
            let (pace, times) = log_turns::append(&log, shape, &records, Turn { time, calls })?;
            pairs.push(Pair { log: pace, drive: drive.append(shape, Turn { time, calls })? });
            latencies.extend(times);
            total = [total, pace].into_iter().sum();
        }
        log.close()?;
        Ok(Trial::new(name, title, total.records, shape.record_bytes, &pairs, Some(Latency::of(latencies))))
    }

    /// Reads the whole log at least once, and then again until there are enough turns or the time is up.
    fn replay(&self, path: &Path, drive: &mut BareDrive, records: u64, record_bytes: usize) -> Result<Trial> {
        self.begin("replay");
        let log = Options::new().mode(Mode::Read).open(path)?;
        let turn_records = records.div_ceil(records.div_ceil((REPLAY_TURN_BYTES / record_bytes) as u64));
        let (mut pairs, mut elapsed) = (Vec::new(), Duration::ZERO);
        while pairs.len() < 2 * FEWEST_TURNS as usize && elapsed < self.time {
            for first in (0..records).step_by(turn_records as usize) {
                self.check_interrupt()?;
                let pace = log_turns::replay(&log, first..records.min(first + turn_records))?;
                pairs.push(Pair { log: pace, drive: drive.read(pace.records, record_bytes)? });
                elapsed += pace.elapsed;
            }
        }
        Ok(Trial::new("replay", "replay of the batches".into(), records, record_bytes, &pairs, None))
    }
}
