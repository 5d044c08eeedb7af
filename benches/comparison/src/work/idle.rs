//! What open logs cost while nothing happens.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::{Job, Stopwatch};
use crate::figures::Figures;
use crate::payload::Payload;

/// For the work that follows a log's last append.
const SETTLING: Duration = Duration::from_millis(500);

pub fn idle(job: &Job, count: usize) -> Result<Figures> {
    let payload = Payload::new(job.row.shape(), 0);
    let mut logs = Vec::new();
    for (number, record) in payload.records().take(count).enumerate() {
        let log = job.options()?.open(job.dir.join(number.to_string()))?;
        log.append(record)?;
        logs.push(log);
    }
    thread::sleep(SETTLING);
    let stopwatch = Stopwatch::start();
    thread::sleep(if count == 1 { 2 * job.time() } else { job.time() / 2 });
    Ok(stopwatch.cpu())
}
