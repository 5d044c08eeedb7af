//! Waiting for locks, never for ever.

use std::time::{Duration, Instant};

use super::file::LogFile;
use crate::io::disk::Lock;
use crate::io::process;
use crate::io::wait::check_interrupt;
use crate::options::DEFAULT_LOCK_TIMEOUT;
use crate::{Error, Result};

/// For locks whose holders are about to let go, however slow the drive.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn acquire(file: &LogFile, lock: Lock) -> Result<()> {
    acquire_within(file, lock, Some(if lock == Lock::Writer { DEFAULT_LOCK_TIMEOUT } else { PATIENCE }))
}

pub fn acquire_within(file: &LogFile, lock: Lock, timeout: Option<Duration>) -> Result<()> {
    let started = Instant::now();
    let mut pause = Duration::from_micros(50);
    while !file.file.try_lock(lock).map_err(|error| file.failed("lock", error))? {
        let waited = started.elapsed();
        if timeout.is_some_and(|timeout| waited >= timeout)
            && let Some(holder) = file.holder(lock)?
            && (waited > PATIENCE || !holder.pid.is_some_and(process::is_exiting))
        {
            return Err(locked(file, lock, holder.pid));
        }
        if lock != Lock::InFlight {
            check_interrupt()?;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(1));
    }
    Ok(())
}

fn locked(file: &LogFile, lock: Lock, pid: Option<u32>) -> Error {
    let role = match lock {
        Lock::Writer | Lock::Live => "a writer",
        Lock::Maintenance | Lock::NoMaintenance => "maintenance that is stuck",
        Lock::InFlight => "unfinished writes",
        Lock::Archiver => "an archiver",
        Lock::Repair => "another repair",
    };
    let holder = match pid.map(|pid| (pid, process::name_of(pid))) {
        None => format!("{role} in another container"),
        Some((pid, _)) if pid == std::process::id() => format!("{role} in this process ({pid})"),
        Some((pid, Some(name))) => format!("{role} in process {pid} ({})", name.escape_debug()),
        Some((pid, None)) => format!("{role} in process {pid}"),
    };
    let folder = file.path.parent().unwrap_or(&file.path);
    Error::Locked { path: folder.to_owned(), holder, pid }
}
