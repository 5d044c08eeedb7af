//! The workloads, who takes part in each, and how its time is divided.

use std::time::Duration;

use clap::ValueEnum;

use crate::Scale;
use crate::contenders::Contender;
use crate::payload::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Row {
    #[value(name = "1thread")]
    Threads1,
    #[value(name = "16threads")]
    Threads16,
    #[value(name = "64threads")]
    Threads64,
    #[value(name = "256threads")]
    Threads256,
    Batches,
    Recycled,
    BatchesTail,
    RecycledTail,
    Rolls,
    Bulk,
    Submit,
    Cold,
    ColdLarge,
    Get,
    GetFirst,
    #[value(name = "get-2gib")]
    GetHuge,
    #[value(name = "get-first-2gib")]
    GetFirstHuge,
    Reopen,
    ReopenLarge,
    Idle,
}

/// How the contenders of a row alternate.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// How often each contender's process is started anew.
    pub processes: u32,
    /// How many turns each of those processes gets.
    pub turns: u32,
    /// How long a turn lasts, unless the row gives each turn a fixed piece of work.
    pub slice: Duration,
}

/// The log that a row reads or reopens. Rows with equal ones share it.
#[derive(Clone, Copy)]
pub struct PreparedLog {
    pub mib: u64,
    pub has_huge_segments: bool,
}

impl Row {
    pub fn shape(self) -> Shape {
        let (threads, batch_records, record_bytes) = match self {
            Self::Threads16 => (16, 1, 256),
            Self::Threads64 => (64, 1, 256),
            Self::Threads256 => (256, 1, 256),
            Self::Batches | Self::Recycled | Self::BatchesTail | Self::RecycledTail | Self::Submit => {
                (1, 1000, 100)
            }
            Self::Bulk => (1, 4, 1 << 20),
            Self::Rolls => (1, 1, 4000),
            _ => (1, 1, 256),
        };
        Shape { threads, batch_records, record_bytes }
    }

    pub fn takes(self, contender: Contender) -> bool {
        use Contender::*;
        let is_firmlog = contender.io().is_some();
        match self {
            Self::Threads1 | Self::Batches => true,
            // A peer that is far behind in a row would only add time, and move the turns of a pair apart.
            Self::Bulk => !contender.is_peer() || contender == RaftEngine,
            Self::Threads16 | Self::Threads64 | Self::Threads256 => !matches!(contender, Sqlite | Drive),
            // The best peer at batches stands for all.
            Self::Submit => is_firmlog || contender == RaftEngine,
            Self::Recycled | Self::Get | Self::GetFirst | Self::GetHuge | Self::GetFirstHuge => {
                !contender.is_peer()
            }
            Self::Cold => !contender.is_peer() || contender == Sqlite,
            Self::Reopen => is_firmlog || matches!(contender, Okaywal | Sqlite),
            // These take long, so only the default back end runs them.
            Self::ColdLarge | Self::Idle => contender == Firmlog,
            Self::BatchesTail | Self::RecycledTail | Self::Rolls | Self::ReopenLarge => is_firmlog,
        }
    }

    pub fn schedule(self, scale: Scale) -> Schedule {
        let (slices, slice) = (scale.slices, Duration::from_millis(scale.slice_ms));
        let (processes, turns, slice) = match self {
            // Stopping and waking this many threads takes milliseconds.
            Self::Threads256 => (1, slices.div_ceil(2), 2 * slice),
            // These fill the drive quickly.
            Self::Bulk | Self::Submit => (1, slices.div_ceil(3), slice),
            // The first append after a stop is slow. In short turns those appends would be the tail.
            Self::BatchesTail | Self::RecycledTail => (1, 5, slice * slices / 5),
            Self::Rolls => (1, 9, slice * slices / 5),
            Self::Cold => (slices.div_ceil(16), 16, slice),
            Self::Reopen | Self::ReopenLarge => (slices.div_ceil(3), 1, slice),
            Self::ColdLarge | Self::Idle => (1, 1, slice),
            Self::Get | Self::GetFirst | Self::GetHuge | Self::GetFirstHuge => (1, slices.div_ceil(2), slice),
            _ => (1, slices, slice),
        };
        Schedule { processes, turns, slice }
    }

    pub fn prepared_log(self, scale: Scale) -> Option<PreparedLog> {
        let (times, has_huge_segments) = match self {
            Self::Cold | Self::Get | Self::GetFirst | Self::Reopen => (1, false),
            Self::GetHuge | Self::GetFirstHuge => (2, true),
            Self::ColdLarge | Self::ReopenLarge => (10, false),
            _ => return None,
        };
        Some(PreparedLog { mib: times * scale.log_mib, has_huge_segments })
    }

    pub fn title(self, scale: Scale) -> String {
        let size = match self.prepared_log(scale).map_or(0, |log| log.mib) {
            mib if mib % 1024 == 0 => format!("{} GiB", mib / 1024),
            mib => format!("{mib} MiB"),
        };
        match self {
            Self::Threads1 => "1 thread, 256 B".into(),
            Self::Threads16 | Self::Threads64 | Self::Threads256 => {
                format!("{} threads, 256 B", self.shape().threads)
            }
            Self::Batches => "batches of 1,000 x 100 B".into(),
            Self::Recycled => "batches, recycled segments".into(),
            Self::BatchesTail => "batches, p99".into(),
            Self::RecycledTail => "batches, recycled segments, p99".into(),
            Self::Rolls => "4,000 B, 1 MiB segments, p99.9".into(),
            Self::Bulk => "batches of 4 x 1 MiB".into(),
            Self::Submit => "submit 100 B (the peer: batches)".into(),
            Self::Cold | Self::ColdLarge => format!("replay {size}, cold"),
            Self::Get => "cold record, index cached".into(),
            Self::GetFirst => "cold record, new handle".into(),
            Self::GetHuge => "cold record, index cached, 2 GiB segments".into(),
            Self::GetFirstHuge => "cold record, new handle, 2 GiB segments".into(),
            Self::Reopen | Self::ReopenLarge => format!("open + append after SIGKILL, {size}"),
            Self::Idle => "500 idle logs".into(),
        }
    }
}
