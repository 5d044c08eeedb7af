//! Fills in what a status says about the archive.

use std::time::Duration;

use crate::ArchiveStatus;
use crate::format::archiving::StoredArchive;
use crate::io::disk::Holder;

impl ArchiveStatus {
    pub(super) fn new(
        stored: &StoredArchive,
        next_position: u64,
        lag: Option<Duration>,
        archiver: Option<Holder>,
    ) -> Self {
        Self {
            url: stored.url.clone(),
            earliest_position: stored.first_position,
            archived_position: stored.position,
            lag_records: next_position.saturating_sub(stored.position),
            lag,
            interval: stored.interval,
            archiver_alive: archiver.is_some(),
            archiver_pid: archiver.and_then(|archiver| archiver.pid),
            last_fold_ns: stored.last_fold_ns,
            last_error: Some(stored.last_error.clone()).filter(|error| !error.is_empty()),
            damage: stored.known_damage().map(str::to_owned),
            pruned_early: stored.is_pruned_early(),
        }
    }
}
