//! The rows that read a prepared log.

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use firmlog::Mode;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::Job;
use super::turns::Turns;
use crate::contenders::{Contender, drive};
use crate::figures::{Turn, microseconds};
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

/// One replay, of which each turn reads an equal part. The first turn also opens the log.
pub fn replay(job: &Job) -> Result<Vec<Turn>> {
    let records = job.prepared_records();
    let mut expected = Digest::default();
    Payload::new(Shape::PREPARED, 0).records().take(records as usize).for_each(|record| expected.add(record));
    drop_cache(&job.dir)?;

    let turn_records = records / u64::from(job.schedule().turns);
    let (mut digest, mut turn_end, mut turns) = (Digest::default(), turn_records, Turns::begin());
    let visit = |record: &[u8]| {
        digest.add(record);
        if digest.records == turn_end {
            let mut turn = Turn::default();
            turn.count(turn_records, RECORD_BYTES);
            turns.pass(turn);
            turn_end += turn_records;
        }
    };
    job.contender.replay(&job.dir, records, visit)?;
    ensure!(digest == expected, "the replay gave {digest:?} instead of {expected:?}");
    Ok(turns.report())
}

pub fn by_position(job: &Job) -> Result<Vec<Turn>> {
    if job.contender == Contender::Drive {
        let mut reader = drive::BlockReader::open(&job.dir)?;
        return time_reads(job, |position, expected| {
            drop_cache(&job.dir)?;
            let began = Instant::now();
            let record = reader.read(position * RECORD_BYTES as u64, RECORD_BYTES)?;
            checked(began, record, expected)
        });
    }
    let options = job.options()?.mode(Mode::Read);
    let mut log = options.open(&job.dir)?;
    // A read in every segment gives the handle the occasion to cache that segment's index.
    let half_segment_records = log.segment_bytes()? as usize / RECORD_BYTES / 2;
    for position in (0..job.prepared_records()).step_by(half_segment_records) {
        log.get(position)?;
    }
    time_reads(job, |position, expected| {
        if matches!(job.row, Row::GetFirst | Row::GetFirstHuge) {
            log = options.open(&job.dir)?;
        }
        drop_cache(&job.dir)?;
        let began = Instant::now();
        checked(began, &log.get(position)?.data, expected)
    })
}

fn checked(began: Instant, record: &[u8], expected: &[u8]) -> Result<f32> {
    let latency_us = microseconds(began.elapsed());
    ensure!(record == expected, "a read gave the wrong record");
    Ok(latency_us)
}

fn time_reads(job: &Job, mut read: impl FnMut(u64, &[u8]) -> Result<f32>) -> Result<Vec<Turn>> {
    let (schedule, payload) = (job.schedule(), Payload::new(Shape::PREPARED, 0));
    let cycle = payload.batches().concat();
    let mut turns = Turns::begin();
    for _ in 0..schedule.turns {
        let (began, mut latencies_us) = (Instant::now(), Vec::new());
        while latencies_us.is_empty() || began.elapsed() < schedule.slice {
            let position = fastrand::u64(..job.prepared_records());
            latencies_us.push(read(position, cycle[position as usize % cycle.len()])?);
        }
        turns.pass(Turn { latencies_us, ..Turn::default() });
    }
    Ok(turns.report())
}
