//! The figures, for JSON and as a table.

use std::time::Duration;

use serde::Serialize;

use crate::terminal::microseconds;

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
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// Of one call. A replay has none.
    pub latency_us: Option<Latency>,
    pub drive_records_per_second: f64,
    pub share_of_drive: f64,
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
        let caching = if self.direct { "direct I/O" } else { "through the page cache" };
        format!(
            "{heading}{lines}\nBack end: {}, {caching}. Every append waited until it was durable.\n\
             \"Of drive\" is the share of the rate that bare writes and flushes, or reads, of the same bytes reach.\n",
            self.backend
        )
    }
}

impl Trial {
    fn line(&self) -> String {
        let latency = self.latency_us.as_ref().map(|us| [us.p50, us.p99, us.p999, us.max].map(microseconds));
        let [p50, p99, p999, max] = latency.unwrap_or_default();
        let rate = format!("{:.0}", self.records_per_second);
        let megabytes = format!("{:.1}", self.bytes_per_second / 1e6);
        line(
            &self.title,
            [rate, megabytes, p50, p99, p999, max, format!("{:.0}%", 100.0 * self.share_of_drive)],
        )
    }
}

fn line(title: &str, cells: [String; 7]) -> String {
    format!("{title:<23}{}\n", cells.map(|cell| format!(" {cell:>9}")).concat())
}
