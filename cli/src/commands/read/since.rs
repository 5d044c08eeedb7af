//! Where `--since` starts when the archive has older records than the log.

use firmlog::{Clock, Log};

use crate::{archiving, terminal};

/// The first record at or after `when_ns`. Without `uses_archive` it warns of those that it may miss.
pub fn position(log: &Log, when_ns: i64, clock: Clock, uses_archive: bool) -> firmlog::Result<u64> {
    if uses_archive {
        return log.position_at_archived(when_ns, clock);
    }
    let in_log = log.position_at(when_ns, clock)?;
    let trimmed_end = log.earliest_position()?.min(in_log);
    // Arrivals never decrease, so one record that is too early rules out all before it.
    let may_miss = trimmed_end > 0 && (clock != Clock::Arrival || in_log == trimmed_end);
    if may_miss && archiving::is_set(log).unwrap_or(false) {
        terminal::note(format!(
            "trimmed records, below position {trimmed_end}, may be from that time too; pass --archive to read them"
        ));
    }
    Ok(in_log)
}
