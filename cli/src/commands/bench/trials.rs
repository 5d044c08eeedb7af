//! The measurements. Each is taken on a new log, and then with the same bytes on the bare drive.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io, panic};

use firmlog::{Batch, Log, Mode, Options};

use super::report::{Latency, Report, Trial};
use crate::commands::doctor::Probe;
use crate::failure::{Failure, Result};
use crate::terminal::{Interrupt, counted};

const BLOCK_BYTES: usize = 4096;
/// The bare drive's file is laid out and read in pieces of this size.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Shape {
    threads: usize,
    batch_records: usize,
    record_bytes: usize,
}

const SINGLE: Shape = Shape { threads: 1, batch_records: 1, record_bytes: 256 };
const BATCHES: Shape = Shape { threads: 1, batch_records: 1000, record_bytes: 100 };

impl Shape {
    fn title(self) -> String {
        match self.batch_records {
            1 => format!("{}, {} B", counted(self.threads as u64, "thread"), self.record_bytes),
            count => format!("batches of {count} x {} B", self.record_bytes),
        }
    }

    /// At best, one commit holds a batch of every thread.
    fn commit_records(self) -> usize {
        self.threads * self.batch_records
    }

    fn commit_bytes(self) -> usize {
        self.commit_records() * self.record_bytes
    }
}

/// Records, and how long they took.
#[derive(Clone, Copy)]
struct Pace {
    records: u64,
    elapsed: Duration,
}

impl Pace {
    fn per_second(self) -> f64 {
        self.records as f64 / self.elapsed.as_secs_f64()
    }
}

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

    fn begin(&self, stage: &str) -> Result<()> {
        *self.stage.lock().unwrap_or_else(PoisonError::into_inner) = stage.into();
        if self.interrupt.came() { Err(Failure::other("interrupted")) } else { Ok(()) }
    }

    pub fn run(&self, threads: usize) -> Result<Report> {
        let path = self.dir.join("log");
        let io = Log::open(&path)?.status()?.io;
        let mut trials = self.compare(&path, "single", SINGLE)?;
        trials.extend(self.compare(&path, "threads", Shape { threads, ..SINGLE })?);
        trials.extend(self.compare(&path, "batches", BATCHES)?);
        Ok(Report { backend: io.backend.to_string(), direct: io.direct, trials })
    }

    /// Batches are also replayed, which makes a second trial.
    fn compare(&self, path: &Path, name: &'static str, shape: Shape) -> Result<Vec<Trial>> {
        self.begin(&shape.title())?;
        let (pace, latencies) = self.append(path, shape)?;
        let replay = (shape.batch_records > 1).then(|| self.replay(path, pace.records)).transpose()?;
        // The log makes room for the bare drive's file.
        fs::remove_dir_all(path)
            .map_err(|error| Failure::other(format!("cannot remove {path:?}: {error}")))?;

        self.begin(&format!("{} on the bare drive", shape.title()))?;
        let bare = BareFile::lay_out(self, pace.records as usize * shape.record_bytes).map_err(on_drive)?;
        let trial = |name, title, pace: Pace, limit: Pace, latency_us| Trial {
            name,
            title,
            records: pace.records,
            records_per_second: pace.per_second(),
            bytes_per_second: pace.per_second() * shape.record_bytes as f64,
            latency_us,
            drive_records_per_second: limit.per_second(),
            share_of_drive: pace.per_second() / limit.per_second(),
        };
        let limit = bare.commit(shape).map_err(on_drive)?;
        let mut trials = vec![trial(name, shape.title(), pace, limit, Some(Latency::of(latencies)))];
        if let Some(pace) = replay {
            let limit = bare.read(shape.record_bytes).map_err(on_drive)?;
            trials.push(trial("replay", "replay of the batches".into(), pace, limit, None));
        }
        Ok(trials)
    }

    /// Does `work`, which handles `bytes` and says how long it took, at least once and until a bound is reached.
    fn repeat<E>(
        &self,
        began: Instant,
        bytes: usize,
        mut work: impl FnMut() -> Result<Duration, E>,
    ) -> Result<Vec<Duration>, E> {
        let mut times = vec![work()?];
        while (times.len() as u64) < self.bytes / bytes as u64
            && began.elapsed() < self.time
            && !self.interrupt.came()
        {
            times.push(work()?);
        }
        Ok(times)
    }

    fn append(&self, path: &Path, shape: Shape) -> Result<(Pace, Vec<Duration>)> {
        let log = Log::open(path)?;
        let mut noise = vec![0; CHUNK_BYTES];
        fastrand::fill(&mut noise);
        let records: Vec<_> = noise.chunks_exact(shape.record_bytes).collect();
        let began = Instant::now();
        let append = || {
            self.repeat(began, shape.commit_bytes(), || {
                let batch =
                    &records[fastrand::usize(..records.len() - shape.batch_records)..][..shape.batch_records];
                let began = Instant::now();
                log.append_batch(Batch::new(batch))?;
                Ok::<_, Failure>(began.elapsed())
            })
        };
        let latencies = thread::scope(|scope| {
            let threads = (0..shape.threads).map(|_| spawn(scope, append)).collect::<Result<Vec<_>>>()?;
            threads.into_iter().map(join).collect::<Result<Vec<_>>>()
        })?;
        let pace = Pace { elapsed: began.elapsed(), records: log.next_position()? };
        log.close()?;
        Ok((pace, latencies.concat()))
    }

    fn replay(&self, path: &Path, appended: u64) -> Result<Pace> {
        self.begin("replay")?;
        let log = Options::new().mode(Mode::Read).open(path)?;
        let began = Instant::now();
        let (mut reader, mut records) = (log.read(None)?, 0);
        while reader.next_record()?.is_some() && !self.interrupt.came() {
            records += 1;
        }
        if records != appended {
            return Err(Failure::found(format!("{appended} records were appended, but {records} came back")));
        }
        Ok(Pace { records, elapsed: began.elapsed() })
    }
}

/// A file whose blocks were all written before, so that a flush has no metadata to carry.
struct BareFile<'a> {
    trials: &'a Trials<'a>,
    probe: Probe,
    bytes: usize,
}

impl<'a> BareFile<'a> {
    fn lay_out(trials: &'a Trials<'a>, bytes: usize) -> io::Result<Self> {
        let file =
            Self { trials, probe: Probe::create(trials.dir)?, bytes: bytes.next_multiple_of(CHUNK_BYTES) };
        file.chunks().try_for_each(|offset| file.probe.commit(offset, CHUNK_BYTES).map(drop))?;
        Ok(file)
    }

    fn chunks(&self) -> impl Iterator<Item = usize> {
        (0..self.bytes).step_by(CHUNK_BYTES).take_while(|_| !self.trials.interrupt.came())
    }

    fn commit(&self, shape: Shape) -> io::Result<Pace> {
        let bytes = shape.commit_bytes().next_multiple_of(BLOCK_BYTES);
        let mut offsets = (0..=self.bytes - bytes).step_by(bytes).cycle();
        let times = self.trials.repeat(Instant::now(), shape.commit_bytes(), || {
            let offset = offsets.next().expect("a commit is smaller than a chunk");
            self.probe.commit(offset, bytes).map(|(write, flush)| write + flush)
        })?;
        Ok(Pace { records: (times.len() * shape.commit_records()) as u64, elapsed: times.iter().sum() })
    }

    fn read(&self, record_bytes: usize) -> io::Result<Pace> {
        let elapsed = self.probe.read(self.chunks(), CHUNK_BYTES)?;
        Ok(Pace { records: (self.bytes / record_bytes) as u64, elapsed })
    }
}

fn on_drive(error: io::Error) -> Failure {
    Failure::other(format!("cannot measure the bare drive: {error}"))
}

pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let spawned = thread::Builder::new().spawn_scoped(scope, work);
    spawned.map_err(|error| Failure::other(format!("cannot start a thread: {error}; try fewer --threads")))
}

pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}
