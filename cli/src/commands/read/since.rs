//! Where `--since` starts when the archive has older records than the log.

use firmlog::{Clock, Error, Log};

use crate::archiving;
use crate::terminal::{self, Progress, counted};

/// The first record at or after `when_ns`. Without `uses_archive` it warns of those that it may miss.
pub fn position(log: &Log, when_ns: i64, clock: Clock, uses_archive: bool) -> firmlog::Result<u64> {
    let in_log = log.position_at(when_ns, clock)?;
    let trimmed_end = log.earliest_position()?.min(in_log);
    // Arrivals never decrease, so one record that is too early rules out all before it.
    if trimmed_end == 0 || clock == Clock::Arrival && in_log > trimmed_end {
        return Ok(in_log);
    }
    if uses_archive {
        return Ok(search_archive(log, when_ns, clock, trimmed_end)?.unwrap_or(in_log));
    }
    if archiving::is_set(log).unwrap_or(false) {
        terminal::note(format!(
            "trimmed records, below position {trimmed_end}, may be from that time too; pass --archive to read them"
        ));
    }
    Ok(in_log)
}

/// An archive has no index, so this reads it from its start.
fn search_archive(log: &Log, when_ns: i64, clock: Clock, end: u64) -> firmlog::Result<Option<u64>> {
    let mut reader = log.read_archived(None)?.until(end);
    let (first, mut progress) = (reader.position(), Progress::new(false));
    loop {
        let record = match reader.next_record() {
            Ok(Some(record)) => record,
            Ok(None) => return Ok(None),
            // As in the log, a search by time passes a gap.
            Err(Error::Gap { .. }) => continue,
            Err(error) => return Err(error),
        };
        if record.timestamp_ns.filter(|_| clock == Clock::Writer).unwrap_or(record.arrival_ns) >= when_ns {
            return Ok(Some(record.position));
        }
        progress.update(|| format!("searched {} in the archive", counted(record.position - first, "record")));
    }
}
