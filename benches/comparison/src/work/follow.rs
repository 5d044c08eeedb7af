//! How long after its acknowledgement a record reaches a follower in another process.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use firmlog::Mode;

use super::{Job, Step};
use crate::figures::{Figure, Figures, median, microseconds};
use crate::payload::Payload;

/// A clock that both processes share.
fn now_ns() -> Result<u128> {
    Ok(UNIX_EPOCH.elapsed()?.as_nanos())
}

pub fn writer(job: &Job) -> Result<Figures> {
    let payload = Payload::new(job.row.shape(), 0);
    let log = job.options()?.open(&job.dir)?;
    let mut follower = job.command(Step::Follow)?.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(follower.stdout.take().expect("it was piped")).lines();
    lines.next().context("the follower did not start")??;

    let (mut acknowledged_ns, mut latencies_us) = (Vec::new(), Vec::new());
    let deadline = Instant::now() + job.time();
    for record in payload.records().take_while(|_| Instant::now() < deadline) {
        let began = Instant::now();
        log.append(record)?;
        acknowledged_ns.push(now_ns()?);
        latencies_us.push(microseconds(began.elapsed()));
    }
    log.append(b"")?;

    let seen_ns = lines.map(|line| Ok(line?.parse()?)).collect::<Result<Vec<u128>>>()?;
    ensure!(
        follower.wait()?.success() && seen_ns.len() == acknowledged_ns.len(),
        "the follower missed records"
    );
    // A follower can see a record before the writer's own call has returned.
    let delays_us =
        seen_ns.iter().zip(acknowledged_ns).map(|(seen, at)| seen.saturating_sub(at) as f64 / 1e3);
    let delay_us = median(delays_us.collect()).context("nothing was appended")?;
    Ok(Figures::default().with(Figure::Delay, delay_us).with_latencies(latencies_us))
}

/// Prints a line when ready, and after the empty record that ends the run, when it saw each of the others.
pub fn follower(job: &Job) -> Result<()> {
    let log = job.options()?.mode(Mode::Read).open(&job.dir)?;
    let mut reader = log.read(None)?;
    let mut seen_ns = Vec::new();
    println!("ready");
    loop {
        match reader.next_record()? {
            Some(record) if record.data.is_empty() => break,
            Some(_) => seen_ns.push(now_ns()?),
            None => ensure!(reader.wait(Some(Duration::from_secs(30)))?, "the writer fell silent"),
        }
    }
    seen_ns.iter().for_each(|at| println!("{at}"));
    Ok(())
}
