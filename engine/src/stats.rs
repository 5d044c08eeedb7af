//! What a handle has done since it was opened, and how long that took.

use std::fmt;
use std::time::Duration;

/// The counters and latencies of one handle, from [`Log::stats`](crate::Log::stats). They start at zero when it
/// is opened. On a handle that does not append, only `background_failures` moves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Commits that became durable. Each has one or more batches, which share its sync.
    pub commits: u64,
    /// The records in those commits.
    pub records: u64,
    /// The sum of those records' lengths.
    pub record_bytes: u64,
    /// Syncs of the active segment: one for each commit, and one whenever the log has gone idle.
    pub syncs: u64,
    /// How often appends have moved on to a new segment. A new log's first append is one.
    pub rolls: u64,
    /// Calls that had to wait, or were told to try again, because the queue was full or space was not ready.
    pub waits_for_room: u64,
    /// Failures of work that no caller waited for: getting space, retention passes and uploads to the archive.
    pub background_failures: u64,
    /// The time of each commit, from its first write until readers could see it.
    pub commit_time: Histogram,
    /// The time of each sync. This part of a commit is the drive's alone.
    pub sync_time: Histogram,
    /// How long the background took to record a roll and to prepare the next segment.
    pub roll_time: Histogram,
    /// How long each call waited for room.
    pub wait_time: Histogram,
}

/// Each doubling of a duration is split into this many buckets.
const SPLITS: u64 = 16;

/// How often each duration occurred. A quantile is at most 6.25% above the true one, and never below it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    /// By bucket, up to the last that is not empty.
    counts: Vec<u64>,
    count: u64,
    sum_ns: u64,
    max_ns: u64,
}

impl Histogram {
    #[inline]
    pub(crate) fn record(&mut self, duration: Duration) {
        let ns = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let bucket = bucket_of(ns);
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
        (self.count, self.sum_ns) = (self.count + 1, self.sum_ns.saturating_add(ns));
        self.max_ns = self.max_ns.max(ns);
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        Duration::from_nanos(self.sum_ns)
    }

    /// The longest, or zero if there is none.
    pub fn max(&self) -> Duration {
        Duration::from_nanos(self.max_ns)
    }

    /// The duration that this share of them did not exceed: 0.5 for the median, 0.99 for p99. It is zero if there
    /// is none. A share below 0 or above 1 counts as that bound.
    pub fn quantile(&self, share: f64) -> Duration {
        let (rank, mut seen) = (((share * self.count as f64).ceil() as u64).max(1), 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.map_or(self.max(), |bucket| Duration::from_nanos(longest_in(bucket)).min(self.max()))
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count)
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .field("max", &self.max())
            .finish()
    }
}

/// A bucket stands for a duration's five leading bits, and the number of bits after them.
#[inline]
fn bucket_of(ns: u64) -> usize {
    let dropped_bits = (ns | SPLITS).ilog2() - SPLITS.ilog2();
    (u64::from(dropped_bits) * SPLITS + (ns >> dropped_bits)) as usize
}

fn longest_in(bucket: usize) -> u64 {
    let dropped_bits = (bucket as u64 / SPLITS).saturating_sub(1);
    (bucket as u64 - dropped_bits * SPLITS) << dropped_bits | ((1 << dropped_bits) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_lies_in_a_bucket_that_ends_within_a_sixteenth_above_it() {
        let edges = (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + (1 << bit) / 3]);
        for ns in (0..5000).chain(edges).chain([u64::MAX]) {
            let longest = longest_in(bucket_of(ns));
            assert!(longest >= ns && longest - ns <= ns / SPLITS, "{ns} is counted as {longest}");
        }
    }

    #[test]
    fn quantiles_follow_the_ranks() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.5), Duration::ZERO);
        (1..=1000).for_each(|micros| histogram.record(Duration::from_micros(micros)));
        for (share, exact) in [(-1.0, 1), (0.5, 500), (0.9, 900), (0.99, 990), (1.0, 1000), (7.0, 1000)] {
            let exact = Duration::from_micros(exact);
            assert!((exact..=exact + exact / 16).contains(&histogram.quantile(share)), "{share}");
        }
        assert_eq!((histogram.count(), histogram.sum().as_micros()), (1000, 500_500));
        assert_eq!(histogram.quantile(1.0), histogram.max());
    }
}
