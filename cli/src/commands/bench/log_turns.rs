//! The log's turns. Each ends only when the log's own threads have nothing left to do.

use std::ops::Range;
use std::sync::{OnceLock, RwLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use firmlog::{Batch, Log};

use super::shape::Shape;
use super::turn::{self, Pace, Turn};
use crate::failure::{Failure, Result};

const LONGEST_BACKGROUND_WAIT: Duration = Duration::from_secs(1);

/// Appends batches that are picked from `records`. Also returns the latency of each call.
pub fn append(log: &Log, shape: Shape, records: &[&[u8]], turn: Turn) -> Result<(Pace, Vec<Duration>)> {
    // The threads wait at the gate until all of them have started.
    let (gate, start) = (RwLock::new(()), OnceLock::new());
    let append = || {
        drop(gate.read());
        turn.repeat(*start.get_or_init(Instant::now), || {
            let batch =
                &records[fastrand::usize(..=records.len() - shape.batch_records)..][..shape.batch_records];
            log.append_batch(Batch::new(batch)).map(drop).map_err(Failure::from)
        })
    };
    let latencies = thread::scope(|scope| {
        let closed = gate.write();
        let threads = (0..shape.threads).map(|_| turn::spawn(scope, append)).collect::<Result<Vec<_>>>()?;
        drop(closed);
        threads.into_iter().map(turn::join).collect::<Result<Vec<_>>>()
    })?;
    await_background();
    let elapsed = start.get().expect("a thread has run").elapsed();
    let latencies = latencies.concat();
    Ok((Pace { records: (latencies.len() * shape.batch_records) as u64, elapsed }, latencies))
}

/// Work that the log does in the background is part of its cost, and must not slow the bare drive's turn.
fn await_background() {
    let began = Instant::now();
    while is_busy_in_background() && began.elapsed() < LONGEST_BACKGROUND_WAIT {
        thread::sleep(Duration::from_micros(50));
    }
}

/// Whether one of the library's threads is running (state R) or waiting for the drive (state D).
fn is_busy_in_background() -> bool {
    // This thread has the program's name, which may start like theirs.
    let own = fs::read_link("/proc/thread-self").unwrap_or_default();
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let others = threads.filter(|thread| !own.ends_with(thread.file_name()));
    let mut stats = others.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.contains(" (firmlog-") && (stat.contains(") R ") || stat.contains(") D ")))
}

/// Reads these positions with a new reader, whose reading ahead ends with it.
pub fn replay(log: &Log, positions: Range<u64>) -> Result<Pace> {
    let began = Instant::now();
    let (mut reader, mut records) = (log.read(Some(positions.start))?.until(positions.end), 0);
    while reader.next_record()?.is_some() {
        records += 1;
    }
    drop(reader);
    let appended = positions.end - positions.start;
    if records != appended {
        return Err(Failure::found(format!("{appended} records were appended, but {records} came back")));
    }
    Ok(Pace { records, elapsed: began.elapsed() })
}
