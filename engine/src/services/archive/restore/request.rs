//! What a restore is asked for, and what it answers.

use crate::{Error, LogId, Moment, Result};

/// How far a restore goes. It always ends with a whole batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestoreTo {
    /// All that the archive has.
    End,
    /// The batches that lie wholly before this position.
    Before(u64),
    /// The records that arrived at or before this instant, in nanoseconds since the Unix epoch.
    Until(i64),
    /// The end, after fencing the archive's owner. The new log goes on in the same archive.
    TakeOver,
}

/// What [`Archive::restore_as`](crate::Archive::restore_as) makes.
///
/// At most one of `start`, `since` and `retained` leaves out older records. The new log still knows their ids, and
/// after a take-over it reads them from the archive. It starts earlier where a restored consumer holds records.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Restore {
    pub(super) to: RestoreTo,
    pub(super) start: Option<u64>,
    pub(super) since: Option<Moment>,
    pub(super) retained: bool,
    pub(super) consumers: bool,
    pub(crate) dry_run: bool,
}

impl Restore {
    /// From the archive's start. Only a take-over brings back consumers.
    pub fn new(to: RestoreTo) -> Self {
        let consumers = to == RestoreTo::TakeOver;
        Self { to, start: None, since: None, retained: false, consumers, dry_run: false }
    }

    /// Starts at this position.
    pub fn start(self, position: u64) -> Self {
        Self { start: Some(position), ..self }
    }

    /// Starts at the first record that arrived at or after this time.
    pub fn since(self, since: Moment) -> Self {
        Self { since: Some(since), ..self }
    }

    /// Leaves out what the old log had trimmed, as far as the archive knows.
    pub fn retained(self, retained: bool) -> Self {
        Self { retained, ..self }
    }

    /// Whether the consumers and groups come back, as the archive last got them. Those that had come past the new
    /// log's end are moved back to it.
    pub fn consumers(self, consumers: bool) -> Self {
        Self { consumers, ..self }
    }

    /// Reports what would happen. It creates nothing and fences nobody, and checks only the few objects that it reads.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(crate) fn check(&self, now_ns: i64) -> Result<()> {
        let starts = [self.start.is_some(), self.since.is_some(), self.retained];
        let complaint = match (self.start, self.since, self.to) {
            _ if starts.iter().filter(|&&is_given| is_given).count() > 1 => {
                "give at most one of start, since and retained, because each says where to begin"
            }
            (Some(start), _, RestoreTo::Before(before)) if start > before => {
                "start lies past before; swap them"
            }
            (_, Some(since), RestoreTo::Until(until_ns)) if since.as_ns(now_ns) > until_ns => {
                "since is later than until; swap them"
            }
            _ => return Ok(()),
        };
        Err(Error::InvalidArgument(complaint.to_owned()))
    }
}

impl From<RestoreTo> for Restore {
    fn from(to: RestoreTo) -> Self {
        Self::new(to)
    }
}

/// What a restore made, or would make.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The new log's identity. After a dry run it is all zeros.
    pub id: LogId,
    /// The log that it forked from.
    pub origin_id: LogId,
    /// Its first position.
    pub earliest_position: u64,
    /// One past its last, which is where it forked.
    pub next_position: u64,
    /// The archive does not know the marks as of that position, so the new log has lost its marks.
    pub marks_lost: bool,
    /// Damage has taken ids that are within the id window from the archive. The new log refuses new ids until that is
    /// [accepted](crate::Log::accept_loss), or the window has passed.
    pub ids_lost: bool,
    /// The log has a retention policy, which does not run until it is set again.
    pub retention_paused: bool,
    /// The old log had trimmed the records before this position.
    pub retained_position: u64,
    /// How many consumers and groups it has.
    pub consumers: u64,
    /// Those that had come past its end, and were moved back. Its status names them too.
    pub moved_back: Vec<String>,
    /// Those that had not finished records before its start. They get [`Error::Trimmed`].
    pub left_behind: Vec<String>,
    /// The one whose hold made it start earlier than was asked.
    pub held_by: Option<String>,
}
