//! Coming back after `SIGKILL`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Job;
use super::turns::Turns;
use crate::contenders::Plan;
use crate::figures::{Figure, Turn, microseconds};
use crate::payload::Payload;

/// How many appends follow the first, to show what a plain commit costs at that moment.
const PLAIN_COMMITS: usize = 100;

/// Returns only with an error.
pub fn crash(job: &Job) -> Result<()> {
    let payload = Payload::new(job.row.shape(), 0);
    let store = job.contender.open(&job.dir, Plan::PREPARED)?;
    let mut append = store.appender(0, &payload);
    append()?;
    thread::spawn(|| {
        thread::sleep(Duration::from_millis(50));
        kill(Pid::this(), Signal::SIGKILL)
    });
    loop {
        append()?;
    }
}

pub fn reopen(job: &Job) -> Result<Vec<Turn>> {
    // As if one of many threads, which keeps the payload that a peer copies for itself small.
    let payload = Payload::new(crate::rows::Row::Threads256.shape(), 0);
    let (mut turns, mut turn) = (Turns::begin(), Turn::default());
    let began = Instant::now();
    let store = job.contender.open(&job.dir, Plan::PREPARED)?;
    let mut append = store.appender(0, &payload);
    append()?;
    turn.readings.insert(Figure::Reopening, microseconds(began.elapsed()).into());
    // Background work that the opening left would slow these commits, and so make the opening look short.
    thread::sleep(Duration::from_millis(30));
    for _ in 0..PLAIN_COMMITS {
        let began = Instant::now();
        append()?;
        turn.latencies_us.push(microseconds(began.elapsed()));
    }
    turns.pass(turn);
    Ok(turns.report())
}
