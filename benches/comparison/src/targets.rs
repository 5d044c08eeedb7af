//! The figures that each row reports, and what firmlog aims at.

use crate::Scale;
use crate::contenders::Contender;
use crate::figures::Figure;
use crate::rows::Row;

/// The most that a process with one log may hold in memory.
pub const RESIDENT_MIB: f64 = 64.0;

/// One line of the tables.
pub struct Line {
    pub title: String,
    pub figure: Figure,
    /// firmlog should reach, or stay within, this multiple of that.
    pub target: Option<(f64, Reference)>,
}

#[derive(Clone, Copy)]
pub enum Reference {
    Rival(Contender),
    BestPeer,
    /// The contender's own median latency in the same turn, and the words for that.
    OwnMedian(&'static str),
    /// One of the figure's unit.
    Unit,
}

/// The lines of `row`, with the targets of one back end.
pub fn lines(row: Row, back_end: Contender, scale: Scale) -> Vec<Line> {
    use Figure::*;
    use Reference::*;
    const DRIVE: Reference = Rival(Contender::Drive);
    let line = |suffix: &str, figure, target| Line { title: row.title(scale) + suffix, figure, target };
    let aim = |figure, factor, reference| vec![line("", figure, Some((factor, reference)))];
    match row {
        Row::Threads1 if back_end == Contender::FirmlogSync => aim(Records, 0.95, DRIVE),
        Row::Threads1 => aim(Records, 1.0, DRIVE),
        Row::Threads16 => aim(Records, 2.2, BestPeer),
        Row::Threads64 | Row::Threads256 => aim(Records, 2.5, BestPeer),
        Row::Batches => aim(Records, 0.8, DRIVE),
        Row::Recycled => aim(Records, 0.95, DRIVE),
        Row::BatchesTail | Row::RecycledTail => aim(P99, 3.0, OwnMedian("p50")),
        Row::Rolls => aim(P999, 5.0, OwnMedian("p50")),
        Row::Bulk => aim(Megabytes, 0.9, DRIVE),
        Row::Submit => aim(Records, 3.0, Rival(Contender::RaftEngine)),
        Row::Cold => aim(Megabytes, 2.0, Rival(Contender::Sqlite)),
        Row::ColdLarge => vec![line("", Megabytes, None)],
        Row::Get | Row::GetHuge => aim(P50, 2.5, DRIVE),
        Row::GetFirst | Row::GetFirstHuge => aim(P50, 4.0, DRIVE),
        Row::Reopen | Row::ReopenLarge => aim(Reopening, 15.0, OwnMedian("plain commit")),
        Row::Idle => vec![
            line(", threads in all", Threads, Some((10.0, Unit))),
            line(", descriptors each", Descriptors, Some((4.0, Unit))),
            line(", disk each", Disk, Some((1.0, Unit))),
            line(", CPU in all", Cpu, None),
            line(", peak memory in all", Resident, None),
        ],
    }
}
