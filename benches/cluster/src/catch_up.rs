//! The memory of each replica while a new one copies the log, and the space that the copies take.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use firmlog::Batch;

use crate::failover::beside_a_caller;
use crate::replicas::Replicas;
use crate::server::{PATIENCE, Server, eventually};
use crate::{RECORD_BYTES, Settings, noise};

/// The drive must hold the three copies with their framing, and this much more.
const SPARE_MIB: u64 = 1024;
/// A new replica that is slower than this counts as stuck.
const TIME_PER_MIB: Duration = Duration::from_millis(200);

pub fn measure(settings: &Settings, dir: &Path) -> Result<()> {
    let (mib, drive) = (settings.catch_up_mib, nix::sys::statvfs::statvfs(dir)?);
    let (needed_mib, free_mib) =
        (3 * (mib + mib / 4) + SPARE_MIB, (drive.blocks_available() * drive.fragment_size()) >> 20);
    ensure!(
        needed_mib <= free_mib,
        "it needs {needed_mib} MiB, and {free_mib} are free; lower --catch-up-mib"
    );

    let mut replicas = Replicas::form(&settings.firmlog, dir, 2)?;
    let leader = replicas.await_voters(PATIENCE)?;
    let (log, bytes) = (replicas.open(leader)?, noise(usize::from(settings.batch_records) * RECORD_BYTES));
    let (records, began) = (bytes.chunks(RECORD_BYTES).collect::<Vec<_>>(), Instant::now());
    for _ in 0..(mib << 20).div_ceil(bytes.len() as u64) {
        log.submit_batch(Batch::new(&records))?;
    }
    log.sync()?;
    println!("Filling two replicas with {mib} MiB in batches of {}, led by replica {leader}", records.len());
    println!(
        "  {:.1} s; peak memory in MiB: {:.0?}",
        began.elapsed().as_secs_f64(),
        take_peaks_mib(&replicas)?
    );

    let began = Instant::now();
    let (_, appends) = beside_a_caller(&log, records[0], || {
        replicas.join(2)?;
        replicas.await_voters(PATIENCE + TIME_PER_MIB * mib as u32)
    })?;
    // A replica may vote while it still lacks the latest entries.
    let (end, copy) = (log.next_position()?, replicas.open(2)?);
    eventually(PATIENCE + TIME_PER_MIB * mib as u32, || {
        ensure!(copy.next_position()? == end, "the new replica lacks records");
        Ok(())
    })?;
    println!("Replica 2 catches up, beside {appends} appends of one caller");
    println!(
        "  {:.1} s; peak memory in MiB: {:.0?}",
        began.elapsed().as_secs_f64(),
        take_peaks_mib(&replicas)?
    );

    let ratio = |replica| Ok(replicas.disk_bytes(replica)? as f64 / (end * RECORD_BYTES as u64) as f64);
    println!("Each replica's bytes on the drive, to the records' bytes");
    println!("  {:.3?}", (0..3).map(ratio).collect::<Result<Vec<_>>>()?);
    Ok(())
}

fn take_peaks_mib(replicas: &Replicas) -> Result<Vec<f64>> {
    replicas.servers.iter().flatten().map(Server::take_peak_mib).collect()
}
