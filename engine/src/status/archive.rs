//! What a status says about the archive.

use std::time::Duration;

use super::LogId;

/// The log's archive, and how far behind it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArchiveStatus {
    /// Its address.
    pub url: String,
    /// The first position that it has, as of the log's last fold, verification or prune.
    pub earliest_position: u64,
    /// The watermark: one past the last record that it has.
    pub archived_position: u64,
    /// How many durable records it does not have.
    pub lag_records: u64,
    /// The age of the oldest of those; `None` if damage hides that.
    pub lag: Option<Duration>,
    /// The cadence of the last archiver that was started.
    pub interval: Option<Duration>,
    /// Whether an archiver runs on a cadence.
    pub archiver_alive: bool,
    /// Its process id, unless it runs in another container.
    pub archiver_pid: Option<u32>,
    /// When the watermark last moved.
    pub last_fold_ns: Option<i64>,
    /// Why the last fold failed, if it did.
    pub last_error: Option<String>,
    /// What is known to be missing or damaged in the archive. It holds every trim.
    pub damage: Option<String>,
    /// Whether `damage` tells of a prune that took records which the log still keeps. A forced
    /// [`Log::prune_archive`](crate::Log::prune_archive) accepts that.
    pub pruned_early: bool,
}

/// What an archive holds, from [`Archive::status`](crate::Archive::status).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ArchiveSummary {
    /// Its address.
    pub url: String,
    /// The log that it belongs to now.
    pub id: LogId,
    /// The first position that it has.
    pub earliest_position: u64,
    /// One past the last.
    pub next_position: u64,
    /// When its first record arrived.
    pub oldest_arrival_ns: Option<i64>,
    /// When its last record arrived.
    pub newest_arrival_ns: Option<i64>,
    /// When its newest object was made, by the clock of the machine that made it.
    pub last_upload_ns: i64,
    /// How many objects it has, fences included.
    pub objects: u64,
    /// Their size.
    pub bytes: u64,
    /// Missing objects, and damage at either end. Only a verification reads the objects in between.
    pub damage: Vec<String>,
}

/// An archive that was unset or replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FormerArchive {
    /// Its address.
    pub url: String,
    /// How far it had got.
    pub archived_position: u64,
    /// When that was.
    pub unset_ns: i64,
}

/// Where a restored log, or a backup, forked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The log that it was restored from.
    pub id: LogId,
    /// The two have the same records before this position.
    pub position: u64,
    /// When it was restored.
    pub restored_ns: i64,
}
