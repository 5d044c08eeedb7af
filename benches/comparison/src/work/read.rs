//! The rows that read a prepared log.

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use firmlog::Mode;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::{Job, Stopwatch};
use crate::contenders::{Contender, drive};
use crate::figures::{Figures, microseconds};
use crate::payload::{Digest, Payload, Shape};
use crate::rows::Row;

const RECORD_BYTES: usize = Shape::PREPARED.record_bytes;

/// Dirty pages would stay, but the runner has written them out.
fn drop_cache(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            drop_cache(&path)?;
        } else {
            posix_fadvise(File::open(path)?, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        }
    }
    Ok(())
}

pub fn replay(job: &Job) -> Result<Figures> {
    let records = job.prepared_records();
    let mut expected = Digest::default();
    Payload::new(Shape::PREPARED, 0).records().take(records as usize).for_each(|record| expected.add(record));
    if job.row == Row::Warm {
        job.contender.replay(&job.dir, records)?;
    } else {
        drop_cache(&job.dir)?;
    }
    let stopwatch = Stopwatch::start();
    // The handle closes after the clock has stopped.
    let (digest, _handle) = job.contender.replay(&job.dir, records)?;
    let figures = stopwatch.rate(records, RECORD_BYTES);
    ensure!(digest == expected, "the replay gave {digest:?} instead of {expected:?}");
    Ok(figures)
}

pub fn seek(job: &Job) -> Result<Figures> {
    if job.contender == Contender::Drive {
        let mut reader = drive::BlockReader::open(&job.dir)?;
        return time_reads(job, |position, expected| {
            let began = Instant::now();
            let record = reader.read(position * RECORD_BYTES as u64, RECORD_BYTES)?;
            checked(began, record, expected)
        });
    }
    let options = job.options()?.mode(Mode::Read);
    let mut log = options.open(&job.dir)?;
    time_reads(job, |position, expected| {
        if job.row == Row::Seek {
            log = options.open(&job.dir)?;
        }
        drop_cache(&job.dir)?;
        let began = Instant::now();
        let mut reader = log.read(Some(position))?;
        checked(began, reader.next_record()?.context("the record is missing")?.data, expected)
    })
}

fn checked(began: Instant, record: &[u8], expected: &[u8]) -> Result<f32> {
    let latency_us = microseconds(began.elapsed());
    ensure!(record == expected, "a read gave the wrong record");
    Ok(latency_us)
}

fn time_reads(job: &Job, mut read: impl FnMut(u64, &[u8]) -> Result<f32>) -> Result<Figures> {
    let payload = Payload::new(Shape::PREPARED, 0);
    let cycle = payload.batches().concat();
    let (began, mut latencies_us) = (Instant::now(), Vec::new());
    while latencies_us.is_empty() || began.elapsed() < job.time() / 2 {
        let position = fastrand::u64(..job.prepared_records());
        latencies_us.push(read(position, cycle[position as usize % cycle.len()])?);
    }
    Ok(Figures::default().with_latencies(latencies_us))
}
