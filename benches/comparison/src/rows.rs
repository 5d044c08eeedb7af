//! The workloads, who takes part in each, and what firmlog aims at.

use clap::ValueEnum;

use crate::Scale;
use crate::contenders::Contender;
use crate::figures::Figure;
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
    Bulk,
    Submit,
    Cold,
    Warm,
    Seek,
    SeekAgain,
    Reopen,
    FillLarge,
    ColdLarge,
    ReopenLarge,
    Follow,
    Rolls,
    RollsSmall,
    Idle,
    IdleLogs,
}

/// The most that a process with one log may hold in memory.
pub const RESIDENT_MIB: f64 = 64.0;

/// One line of the table.
pub struct Line {
    pub title: String,
    pub figure: Figure,
    /// firmlog should reach, or stay within, this multiple of that.
    pub target: Option<(f64, Reference)>,
}

#[derive(Clone, Copy)]
pub enum Reference {
    Drive,
    BestPeer,
    /// The best peer in another row, and the words for that.
    BestPeerIn(Row, &'static str),
    /// Another figure of the same measurement.
    Own(Figure, &'static str),
    /// One of the figure's unit.
    Unit,
}

impl Row {
    pub fn shape(self) -> Shape {
        let (threads, batch_records, record_bytes) = match self {
            Self::Threads16 => (16, 1, 256),
            Self::Threads64 => (64, 1, 256),
            Self::Threads256 => (256, 1, 256),
            Self::Batches | Self::Submit => (1, 1000, 100),
            Self::Bulk => (1, 4, 1 << 20),
            Self::Rolls => (1, 1, 16 << 10),
            _ => (1, 1, 256),
        };
        Shape { threads, batch_records, record_bytes }
    }

    pub fn takes(self, contender: Contender) -> bool {
        match self {
            Self::Threads1 | Self::Batches | Self::Bulk | Self::Cold => true,
            Self::Threads16 | Self::Threads64 | Self::Threads256 | Self::Warm | Self::Reopen => {
                contender != Contender::Drive
            }
            Self::Seek | Self::SeekAgain => !contender.is_peer(),
            // Minutes would go by for figures that the back end hardly touches.
            Self::FillLarge | Self::ColdLarge => contender == Contender::Firmlog,
            _ => contender.io().is_some(),
        }
    }

    /// The size of the prepared log that the row works on, if it needs one.
    pub fn log_mib(self, scale: Scale) -> Option<u64> {
        match self {
            Self::Cold | Self::Warm | Self::Seek | Self::SeekAgain | Self::Reopen => Some(scale.log_mib),
            Self::FillLarge | Self::ColdLarge | Self::ReopenLarge => Some(10 * scale.log_mib),
            _ => None,
        }
    }

    pub fn title(self, scale: Scale) -> String {
        let size = match self.log_mib(scale).unwrap_or(0) {
            mib if mib % 1024 == 0 => format!("{} GiB", mib / 1024),
            mib => format!("{mib} MiB"),
        };
        match self {
            Self::Threads1 => "1 thread, 256 B".into(),
            Self::Threads16 | Self::Threads64 | Self::Threads256 => {
                format!("{} threads, 256 B", self.shape().threads)
            }
            Self::Batches => "batches of 1,000 x 100 B".into(),
            Self::Bulk => "batches of 4 x 1 MiB".into(),
            Self::Submit => "submit 100 B, one final sync".into(),
            Self::Cold | Self::ColdLarge => format!("replay {size}, cold"),
            Self::Warm => format!("replay {size}, warm"),
            Self::Seek => "random record, new handle".into(),
            Self::SeekAgain => "random record, kept handle".into(),
            Self::Reopen | Self::ReopenLarge => format!("open + append after SIGKILL, {size}"),
            Self::FillLarge => format!("write {size}"),
            Self::Follow => "follower's delay".into(),
            Self::Rolls => "rolls and trims, 16 KiB".into(),
            Self::RollsSmall => "rolls and trims, 256 B, 1 MiB segments".into(),
            Self::Idle => "CPU when idle".into(),
            Self::IdleLogs => "100 idle logs, resident".into(),
        }
    }

    /// The row's own line comes first.
    pub fn lines(self, scale: Scale) -> Vec<Line> {
        use Figure::*;
        use Reference::*;
        let line = |suffix: &str, figure, target| Line { title: self.title(scale) + suffix, figure, target };
        let aim = |figure, factor, reference| vec![line("", figure, Some((factor, reference)))];
        match self {
            Self::Threads1 => {
                vec![line("", Records, Some((0.95, Drive))), line(", p99", P99, Some((1.0, BestPeer)))]
            }
            Self::Threads16 | Self::Threads64 | Self::Threads256 => aim(Records, 2.0, BestPeer),
            Self::Batches => aim(Records, 0.8, Drive),
            Self::Bulk => aim(Megabytes, 0.9, Drive),
            Self::Submit => aim(Records, 3.0, BestPeerIn(Self::Batches, "best peer's batches")),
            Self::Cold => aim(Megabytes, 2.0, BestPeer),
            Self::Warm => aim(Megabytes, 1.3, BestPeer),
            Self::Seek | Self::SeekAgain => aim(P50, 4.0, Drive),
            Self::Reopen => aim(Elapsed, 1.0, BestPeer),
            Self::ReopenLarge => aim(Elapsed, 2.0, BestPeerIn(Self::Reopen, "best peer above")),
            Self::FillLarge | Self::ColdLarge => vec![line("", Megabytes, None)],
            Self::Follow => aim(Delay, 1.0, Own(P50, "commit")),
            Self::Rolls | Self::RollsSmall => {
                vec![line(", p99.9", P999, Some((5.0, Own(P50, "p50")))), line(", worst", Worst, None)]
            }
            // Waking from its own sleep costs the measuring thread up to half of this.
            Self::Idle => aim(Cpu, 0.01, Unit),
            Self::IdleLogs => aim(Resident, 100.0, Unit),
        }
    }
}
