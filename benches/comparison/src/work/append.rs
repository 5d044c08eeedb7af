//! The rows that write.

use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use firmlog::{Log, Trim};

use super::{Job, Stopwatch};
use crate::contenders::{Appender, Plan, Store};
use crate::figures::{Figure, Figures, microseconds};
use crate::payload::{Payload, Shape};
use crate::rows::Row;
use crate::runner::settle;

/// More than any peer appends in single records, which spares writing a whole log's room ahead.
const SINGLE_RECORD_BYTES_A_SECOND: f64 = 64e6;

/// Appends until `deadline`, or `most` times, and at least once. Returns the latencies.
fn time_appends(append: &mut Appender<'_>, deadline: Instant, most: u64) -> Result<Vec<f32>> {
    let mut latencies_us = Vec::new();
    let mut began = Instant::now();
    loop {
        append()?;
        let ended = Instant::now();
        latencies_us.push(microseconds(ended - began));
        if ended >= deadline || latencies_us.len() as u64 >= most {
            return Ok(latencies_us);
        }
        began = ended;
    }
}

pub fn durably(job: &Job) -> Result<Figures> {
    let shape = job.row.shape();
    let log_bytes = job.scale.log_mib << 20;
    let (room_bytes, most) = match shape.batch_records {
        1 => ((job.scale.seconds * SINGLE_RECORD_BYTES_A_SECOND) as u64, u64::MAX),
        _ => (log_bytes, log_bytes / shape.batch_bytes() as u64),
    };
    let store = job.contender.open(&job.dir, Plan { shape, room_bytes: Some(room_bytes) })?;
    let payloads: Vec<_> = (0..shape.threads).map(|thread| Payload::new(shape, thread)).collect();
    let mut appenders: Vec<_> =
        payloads.iter().enumerate().map(|(thread, payload)| store.appender(thread, payload)).collect();
    appenders[0]()?;
    settle(&job.dir)?;

    let commits_before = store.commits()?;
    let (gate, stopwatch) = (Barrier::new(shape.threads), OnceLock::new());
    let run = |append| {
        gate.wait();
        time_appends(append, stopwatch.get_or_init(Stopwatch::start).began + job.time(), most)
    };
    let latencies_us = thread::scope(|scope| {
        let threads: Vec<_> = appenders.iter_mut().map(|append| scope.spawn(|| run(append))).collect();
        threads.into_iter().map(|thread| thread.join().expect("it panicked")).collect::<Result<Vec<_>>>()
    })?;
    let records = (latencies_us.iter().map(Vec::len).sum::<usize>() * shape.batch_records) as u64;
    let mut figures = stopwatch.get().expect("a thread started it").rate(records, shape.record_bytes);
    if let Some((now, then)) = store.commits()?.zip(commits_before) {
        figures = figures.with(Figure::PerCommit, records as f64 / (now - then) as f64);
    }
    Ok(figures.with_latencies(latencies_us.concat()))
}

pub fn submit(job: &Job) -> Result<Figures> {
    let shape = job.row.shape();
    let payload = Payload::new(shape, 0);
    let most = (job.scale.log_mib << 20) / shape.record_bytes as u64;
    let log = job.options()?.open(&job.dir)?;
    let (mut records, stopwatch) = (0, Stopwatch::start());
    // A look at the clock costs as much as a submit, so it comes once a batch.
    for batch in payload.batches().iter().cycle() {
        for record in batch {
            log.submit(record)?;
        }
        records += batch.len() as u64;
        if records >= most || stopwatch.began.elapsed() >= job.time() {
            break;
        }
    }
    log.sync()?;
    let figures = stopwatch.rate(records, shape.record_bytes);
    ensure!(log.next_position()? == records, "not every record is durable");
    Ok(figures.with(Figure::PerCommit, records as f64 / log.status()?.commits as f64))
}

/// One writer, while another thread keeps trimming the log to one segment's worth of records.
pub fn across_rolls(job: &Job) -> Result<Figures> {
    let shape = job.row.shape();
    let options = job.options()?;
    let log =
        if job.row == Row::RollsSmall { options.segment_bytes(1 << 20) } else { options }.open(&job.dir)?;
    let segment_bytes = log.status()?.segment_bytes;
    let payload = Payload::new(shape, 0);
    let mut append = log.appender(0, &payload);
    append()?;

    let stopwatch = Stopwatch::start();
    let deadline = stopwatch.began + 4 * job.time();
    let (latencies_us, trims) = thread::scope(|scope| {
        let trimmer = scope.spawn(|| keep_trimming(&log, segment_bytes, deadline));
        (time_appends(&mut append, deadline, u64::MAX), trimmer.join().expect("it panicked"))
    });
    let latencies_us = latencies_us?;
    if trims? == 0 {
        eprintln!("no segment was trimmed in this time, so the figures say little; raise --seconds");
    }
    let rolls = (latencies_us.len() * shape.record_bytes) as u64 / segment_bytes;
    let figures = stopwatch.rate(latencies_us.len() as u64, shape.record_bytes);
    Ok(figures.with(Figure::Rolls, rolls as f64).with_latencies(latencies_us))
}

/// Returns how many trims removed something.
fn keep_trimming(log: &Log, keep_bytes: u64, deadline: Instant) -> Result<u32> {
    let mut trims = 0;
    while Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
        trims += u32::from(log.trim(Trim::new().max_bytes(keep_bytes))?.removed_records > 0);
    }
    Ok(trims)
}

pub fn fill(job: &Job) -> Result<Figures> {
    let shape = Shape::PREPARED;
    let payload = Payload::new(shape, 0);
    let store = job.contender.open(&job.dir, Plan::PREPARED)?;
    let mut append = store.appender(0, &payload);
    let stopwatch = Stopwatch::start();
    for _ in 0..job.prepared_records() / shape.batch_records as u64 {
        append()?;
    }
    Ok(stopwatch.rate(job.prepared_records(), shape.record_bytes))
}
