//! Coming back after `SIGKILL`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Job;
use crate::contenders::Plan;
use crate::figures::{Figure, Figures, microseconds};
use crate::payload::Payload;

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

pub fn reopen(job: &Job) -> Result<Figures> {
    // As if one of many threads, which keeps the payload that a peer copies for itself small.
    let payload = Payload::new(crate::rows::Row::Threads256.shape(), 0);
    let began = Instant::now();
    let store = job.contender.open(&job.dir, Plan::PREPARED)?;
    store.appender(0, &payload)()?;
    Ok(Figures::default().with(Figure::Elapsed, microseconds(began.elapsed()).into()))
}
