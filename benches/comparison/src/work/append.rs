//! The rows that write.

use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Result, ensure};
use firmlog::{Log, Retention};

use super::Job;
use super::turns::Turns;
use crate::contenders::{Appender, Plan, Store};
use crate::figures::{Figure, Turn, microseconds};
use crate::payload::{Payload, Shape};
use crate::rows::Row;

/// More than any peer appends in single records, which spares writing a whole log's room ahead.
const SINGLE_RECORD_BYTES_A_SECOND: f64 = 64e6;
/// Often enough that a pass finds at most one segment to remove, and so recycles every one.
const RETENTION_INTERVAL: Duration = Duration::from_millis(50);

pub fn durably(job: &Job) -> Result<Vec<Turn>> {
    let (shape, schedule) = (job.row.shape(), job.schedule());
    let room_bytes = match shape.batch_records {
        1 => ((schedule.slice * schedule.turns).as_secs_f64() * SINGLE_RECORD_BYTES_A_SECOND) as u64,
        _ => job.scale.log_mib << 20,
    };
    // A turn ends early rather than use up the room that the peers have written ahead.
    let most_calls = match shape.batch_records {
        1 => usize::MAX,
        _ => (room_bytes / u64::from(schedule.turns)) as usize / shape.batch_bytes(),
    };
    let store: Box<dyn Store> = match job.row {
        Row::Rolls => Box::new(job.options()?.segment_bytes(1 << 20).open(&job.dir)?),
        Row::Recycled | Row::RecycledTail if job.contender.io().is_some() => Box::new(recycling_log(job)?),
        _ => job.contender.open(&job.dir, Plan { shape, room_bytes: Some(room_bytes) })?,
    };
    let payloads: Vec<_> = (0..shape.threads).map(|thread| Payload::new(shape, thread)).collect();
    let mut appenders: Vec<_> =
        payloads.iter().enumerate().map(|(thread, payload)| store.appender(thread, payload)).collect();
    appenders[0]()?;

    let commits_before = store.commits()?;
    let mut turns = append_in_turns(job, appenders, most_calls);
    if let Some((now, then)) = store.commits()?.zip(commits_before) {
        let records: u64 = turns.iter().map(|turn| turn.records).sum();
        turns[0].readings.insert(Figure::PerCommit, records as f64 / (now - then) as f64);
    }
    Ok(turns)
}

/// Runs each appender on a thread of its own. A turn ends when the last of their calls has returned.
fn append_in_turns(job: &Job, mut appenders: Vec<Appender<'_>>, most_calls: usize) -> Vec<Turn> {
    let (shape, schedule) = (job.row.shape(), job.schedule());
    let gate = Barrier::new(appenders.len());
    let deadlines = vec![OnceLock::new(); schedule.turns as usize];
    let take_turn = |append: &mut Appender<'_>, deadline: &OnceLock<Instant>| {
        gate.wait();
        let deadline = *deadline.get_or_init(|| Instant::now() + schedule.slice);
        let latencies_us = time_appends(append, deadline, most_calls).unwrap_or_else(|error| {
            // Returning would leave the other threads at the gate.
            eprintln!("Error: {error:#}");
            process::exit(1)
        });
        gate.wait();
        latencies_us
    };
    let (own, others) = appenders.split_first_mut().expect("a row has a thread");
    let mut turns = thread::scope(|scope| {
        let take_all = |append: &mut _| deadlines.iter().map(|it| take_turn(append, it)).collect::<Vec<_>>();
        let threads: Vec<_> = others.iter_mut().map(|append| scope.spawn(move || take_all(append))).collect();
        let mut turns = Turns::begin();
        for deadline in &deadlines {
            turns.pass(Turn { latencies_us: take_turn(own, deadline), ..Turn::default() });
        }
        let mut turns = turns.report();
        for thread in threads {
            let theirs = thread.join().expect("it panicked");
            turns
                .iter_mut()
                .zip(theirs)
                .for_each(|(turn, latencies_us)| turn.latencies_us.extend(latencies_us));
        }
        turns
    });
    for turn in &mut turns {
        turn.count((turn.latencies_us.len() * shape.batch_records) as u64, shape.record_bytes);
    }
    turns
}

/// Appends until `deadline`, or `most_calls` times, and at least once. Returns the latencies.
fn time_appends(append: &mut Appender<'_>, deadline: Instant, most_calls: usize) -> Result<Vec<f32>> {
    let mut latencies_us = Vec::new();
    let mut began = Instant::now();
    loop {
        append()?;
        let ended = Instant::now();
        latencies_us.push(microseconds(ended - began));
        if ended >= deadline || latencies_us.len() >= most_calls {
            return Ok(latencies_us);
        }
        began = ended;
    }
}

/// A log whose policy keeps one segment's worth of records, and that has gone round its files already.
fn recycling_log(job: &Job) -> Result<Log> {
    let shape = job.row.shape();
    let log = job.options()?.open(&job.dir)?;
    let segment_bytes = log.segment_bytes()?;
    let mut policy = Retention::new(Some(RETENTION_INTERVAL));
    policy.max_bytes = Some(segment_bytes);
    log.set_retention(policy)?;
    let payload = Payload::new(shape, 0);
    let mut append = log.appender(0, &payload);
    (0..5 * segment_bytes / shape.batch_bytes() as u64).try_for_each(|_| append())?;
    drop(append);
    ensure!(log.earliest_position()? > 0, "retention has removed nothing");
    Ok(log)
}

pub fn submit(job: &Job) -> Result<Vec<Turn>> {
    let (shape, schedule) = (job.row.shape(), job.schedule());
    let payload = Payload::new(shape, 0);
    let batches = payload.batches();
    let most_bytes = (job.scale.log_mib << 20) / u64::from(schedule.turns);
    let log = job.options()?.open(&job.dir)?;
    let mut turns = Turns::begin();
    for _ in 0..schedule.turns {
        let (mut turn, began) = (Turn::default(), Instant::now());
        // A look at the clock costs as much as a submit, so it comes once a batch.
        for batch in batches.iter().cycle() {
            for record in batch {
                log.submit(record)?;
            }
            turn.count(batch.len() as u64, shape.record_bytes);
            if turn.bytes >= most_bytes || began.elapsed() >= schedule.slice {
                break;
            }
        }
        log.sync()?;
        turns.pass(turn);
    }
    let mut turns = turns.report();
    let records: u64 = turns.iter().map(|turn| turn.records).sum();
    ensure!(log.next_position()? == records, "not every record is durable");
    turns[0].readings.insert(Figure::PerCommit, records as f64 / log.status()?.commits as f64);
    Ok(turns)
}

pub fn fill(job: &Job) -> Result<()> {
    let shape = Shape::PREPARED;
    let payload = Payload::new(shape, 0);
    let store: Box<dyn Store> = if job.prepared_log().has_huge_segments && job.contender.io().is_some() {
        Box::new(job.options()?.segment_bytes(2 << 30).open(&job.dir)?)
    } else {
        job.contender.open(&job.dir, Plan::PREPARED)?
    };
    let mut append = store.appender(0, &payload);
    (0..job.prepared_records() / shape.batch_records as u64).try_for_each(|_| append())
}
