//! What a turn yields, and the figures that follow from one turn or from many.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Times are in microseconds, and sizes in MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Figure {
    Records,
    Megabytes,
    Reopening,
    P50,
    P99,
    P999,
    Worst,
    PerCommit,
    Cpu,
    /// The share of the turn that went into continuing the process, stopping it and syncing after it.
    Handover,
    Threads,
    Descriptors,
    Disk,
    Resident,
}

impl Figure {
    pub fn more_is_better(self) -> bool {
        matches!(self, Self::Records | Self::Megabytes)
    }

    /// `value` with its unit.
    pub fn show(self, value: f64) -> String {
        let (scale, unit) = match self {
            Self::Records if value >= 1e6 => (1e6, " M/s"),
            Self::Records => (1e3, " k/s"),
            Self::Megabytes => (1.0, " MB/s"),
            Self::PerCommit | Self::Threads => return format!("{value:.0}"),
            Self::Descriptors => return format!("{value:.1}"),
            Self::Cpu if value < 1.0 => return format!("{value:.3}%"),
            Self::Cpu | Self::Handover => (1.0, "%"),
            Self::Disk | Self::Resident => (1.0, " MiB"),
            _ if value >= 1e3 => (1e3, " ms"),
            _ => (1.0, " us"),
        };
        let value = value / scale;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$}{unit}")
    }

    /// The figure for these turns taken together, if they have it.
    pub fn of(self, turns: &[Turn]) -> Option<f64> {
        let sum = |part: fn(&Turn) -> f64| Some(turns.iter().map(part).sum()).filter(|&sum: &f64| sum > 0.0);
        let per_second = |part| Some(sum(part)? / sum(|turn| turn.charged_seconds)?);
        let latency = |share| {
            quantile(turns.iter().flat_map(|turn| &turn.latencies_us).map(|&us| us.into()).collect(), share)
        };
        let readings = turns.iter().filter_map(|turn| turn.readings.get(&self).copied());
        match self {
            Self::Records => per_second(|turn| turn.records as f64),
            Self::Megabytes => per_second(|turn| turn.bytes as f64 / 1e6),
            Self::Handover => Some(100.0 * (1.0 - per_second(|turn| turn.working_seconds)?)),
            Self::P50 => latency(0.5),
            Self::P99 => latency(0.99),
            Self::P999 => latency(0.999),
            Self::Worst => latency(1.0),
            Self::Resident => readings.reduce(f64::max),
            _ => Some(readings.clone().reduce(|sum, one| sum + one)? / readings.count() as f64),
        }
    }
}

/// What one contender did between being continued and being stopped.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    pub records: u64,
    /// The records' own bytes.
    pub bytes: u64,
    pub latencies_us: Vec<f32>,
    /// Figures that the worker read off, and that are not computed from the other fields.
    pub readings: BTreeMap<Figure, f64>,
    /// By the worker's clock.
    pub working_seconds: f64,
    /// By the runner's clock, which runs until the worker has stopped and its writes are synced.
    pub charged_seconds: f64,
}

impl Turn {
    pub fn count(&mut self, records: u64, record_bytes: usize) {
        self.records += records;
        self.bytes += records * record_bytes as u64;
    }
}

/// Every figure that these turns have, in a line.
pub fn summary(turns: &[Turn]) -> String {
    use Figure::*;
    let labelled = [
        ("", Records),
        ("", Megabytes),
        ("open + append ", Reopening),
        ("p50 ", P50),
        ("p99 ", P99),
        ("p99.9 ", P999),
        ("worst ", Worst),
        ("per commit ", PerCommit),
        ("CPU ", Cpu),
        ("handover ", Handover),
        ("peak ", Resident),
    ];
    let has_rate = Records.of(turns).is_some();
    let shown = labelled.into_iter().filter(|&(_, figure)| has_rate || figure != Handover);
    let parts = shown.filter_map(|(label, figure)| Some(label.to_owned() + &figure.show(figure.of(turns)?)));
    parts.collect::<Vec<_>>().join(", ")
}

pub fn microseconds(time: Duration) -> f32 {
    time.as_secs_f32() * 1e6
}

/// The smallest of the values that at least this share of them do not exceed.
pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    let rank = ((values.len() as f64 * share).ceil() as usize).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
