//! The figures, for JSON and as a table.

use std::time::Duration;

use serde::Serialize;

use super::turn::{Pace, Pair};
use crate::terminal::{counted, microseconds};

#[derive(Serialize)]
pub struct Report {
    pub backend: String,
    pub direct: bool,
    pub trials: Vec<Trial>,
}

#[derive(Serialize)]
pub struct Trial {
    pub name: &'static str,
    #[serde(skip)]
    pub title: String,
    pub records: u64,
    pub record_bytes: usize,
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// Of one call. A replay has none.
    pub latency_us: Option<Latency>,
    pub drive_records_per_second: f64,
    /// Of the totals, so every stall counts.
    pub share_of_drive: f64,
    pub share_by_turn: Shares,
}

/// The shares of the drive's limit that the single turns reached.
#[derive(Serialize)]
pub struct Shares {
    turns: usize,
    p25: f64,
    p50: f64,
    p75: f64,
}

impl Shares {
    /// By nearest rank, of at least one pair.
    fn of(pairs: &[Pair]) -> Self {
        let mut shares: Vec<_> =
            pairs.iter().map(|pair| pair.log.per_second() / pair.drive.per_second()).collect();
        shares.sort_unstable_by(f64::total_cmp);
        let at = |quarters: usize| shares[(shares.len() * quarters).div_ceil(4) - 1];
        Self { turns: shares.len(), p25: at(1), p50: at(2), p75: at(3) }
    }
}

#[derive(Serialize)]
pub struct Latency {
    p50: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Latency {
    /// By nearest rank, of at least one time.
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let at =
            |per_mille: usize| times[(times.len() * per_mille).div_ceil(1000) - 1].as_nanos() as f64 / 1e3;
        Self { p50: at(500), p99: at(990), p999: at(999), max: at(1000) }
    }
}

impl Report {
    pub fn text(&self) -> String {
        let heading =
            line("", ["records/s", "MB/s", "p50", "p99", "p99.9", "max", "of drive"].map(String::from));
        let lines: String = self.trials.iter().map(Trial::line).collect();
        let ranges: String = self.trials.iter().map(Trial::range).collect();
        let caching = if self.direct { "direct I/O" } else { "through the page cache" };
        format!(
            "{heading}{lines}\nBack end: {}, {caching}. Every append waited until it was durable.\n\
             \"Of drive\" is the share of the rate that bare writes and flushes, or reads, of the same bytes reach.\n\
             The log and the bare drive took turns. These are the shares of single turns:\n{ranges}",
            self.backend
        )
    }
}

impl Trial {
    pub fn new(
        name: &'static str,
        title: String,
        records: u64,
        record_bytes: usize,
        pairs: &[Pair],
        latency_us: Option<Latency>,
    ) -> Self {
        let rate = pairs.iter().map(|pair| pair.log).sum::<Pace>().per_second();
        let limit = pairs.iter().map(|pair| pair.drive).sum::<Pace>().per_second();
        Self {
            name,
            title,
            records,
            record_bytes,
            records_per_second: rate,
            bytes_per_second: rate * record_bytes as f64,
            latency_us,
            drive_records_per_second: limit,
            share_of_drive: rate / limit,
            share_by_turn: Shares::of(pairs),
        }
    }

    fn range(&self) -> String {
        let Shares { turns, p25, p50, p75 } = self.share_by_turn;
        let ([p25, p50, p75], turns) = ([p25, p50, p75].map(percent), counted(turns as u64, "turn"));
        format!("  {:<25} median {p50:>4}, middle half {p25} to {p75}, {turns}\n", self.title)
    }

    fn line(&self) -> String {
        let latency = self.latency_us.as_ref().map(|us| [us.p50, us.p99, us.p999, us.max].map(microseconds));
        let [p50, p99, p999, max] = latency.unwrap_or_default();
        let rate = format!("{:.0}", self.records_per_second);
        let megabytes = format!("{:.1}", self.bytes_per_second / 1e6);
        line(&self.title, [rate, megabytes, p50, p99, p999, max, percent(self.share_of_drive)])
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn line(title: &str, cells: [String; 7]) -> String {
    format!("{title:<25}{}\n", cells.map(|cell| format!(" {cell:>9}")).concat())
}
