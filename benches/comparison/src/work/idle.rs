//! What open logs cost while nothing happens.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;

use super::Job;
use super::turns::{Stopwatch, Turns};
use crate::figures::{Figure, Turn};
use crate::payload::Payload;

const LOGS: usize = 500;
const IDLE: Duration = Duration::from_secs(10);
/// The CPU is measured over this last part of the idle time, when the work that follows an append is done.
const WATCHED: Duration = Duration::from_secs(2);

pub fn idle(job: &Job) -> Result<Vec<Turn>> {
    let payload = Payload::new(job.row.shape(), 0);
    let descriptors_before = entries("/proc/self/fd")?;
    let (mut turns, mut logs) = (Turns::begin(), Vec::new());
    for (number, record) in payload.records().take(LOGS).enumerate() {
        let log = job.options()?.open(job.dir.join(number.to_string()))?;
        log.append(record)?;
        logs.push(log);
    }
    thread::sleep(IDLE - WATCHED);
    let stopwatch = Stopwatch::start();
    thread::sleep(WATCHED);
    let readings = [
        (Figure::Cpu, stopwatch.cpu_percent()),
        (Figure::Threads, entries("/proc/self/task")?),
        // Rounding to a tenth leaves out the few descriptors that all logs share.
        (
            Figure::Descriptors,
            ((entries("/proc/self/fd")? - descriptors_before) / LOGS as f64 * 10.0).round() / 10.0,
        ),
        (Figure::Disk, allocated_bytes(&job.dir)? as f64 / LOGS as f64 / f64::from(1 << 20)),
    ];
    turns.pass(Turn { readings: readings.into(), ..Turn::default() });
    Ok(turns.report())
}

fn entries(dir: &str) -> Result<f64> {
    Ok(fs::read_dir(dir)?.count() as f64)
}

/// Counts reserved blocks too, as `du` does.
fn allocated_bytes(path: &Path) -> Result<u64> {
    let metadata = path.metadata()?;
    let mut bytes = metadata.blocks() * 512;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            bytes += allocated_bytes(&entry?.path())?;
        }
    }
    Ok(bytes)
}
