//! What a measurement yields, and the medians over rounds.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;

use crate::contenders::Contender;
use crate::rows::Row;
use crate::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Figure {
    Records,
    Megabytes,
    Elapsed,
    Delay,
    P50,
    P99,
    P999,
    Worst,
    PerCommit,
    Rolls,
    Cpu,
    Resident,
}

impl Figure {
    pub fn more_is_better(self) -> bool {
        matches!(self, Self::Records | Self::Megabytes)
    }

    /// `value` with its unit. Times are kept in microseconds.
    pub fn show(self, value: f64) -> String {
        let (scale, unit) = match self {
            Self::Records if value >= 1e6 => (1e6, " M/s"),
            Self::Records => (1e3, " k/s"),
            Self::Megabytes => (1.0, " MB/s"),
            Self::PerCommit | Self::Rolls => return format!("{value:.0}"),
            Self::Cpu if value < 1.0 => return format!("{value:.3}%"),
            Self::Cpu => (1.0, "%"),
            Self::Resident => (1.0, " MiB"),
            _ if value >= 1e3 => (1e3, " ms"),
            _ => (1.0, " us"),
        };
        let value = value / scale;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        format!("{value:.decimals$}{unit}")
    }
}

#[derive(Default)]
pub struct Figures(BTreeMap<Figure, f64>);

impl Figures {
    pub fn with(mut self, figure: Figure, value: f64) -> Self {
        self.0.insert(figure, value);
        self
    }

    pub fn with_rate(self, records: u64, record_bytes: usize, elapsed: Duration) -> Self {
        let rate = records as f64 / elapsed.as_secs_f64();
        self.with(Figure::Records, rate).with(Figure::Megabytes, rate * record_bytes as f64 / 1e6)
    }

    pub fn with_latencies(self, mut latencies_us: Vec<f32>) -> Self {
        latencies_us.sort_unstable_by(f32::total_cmp);
        let shares = [(Figure::P50, 0.5), (Figure::P99, 0.99), (Figure::P999, 0.999), (Figure::Worst, 1.0)];
        shares.into_iter().fold(self, |figures, (figure, share)| {
            let rank = (latencies_us.len() as f64 * share).ceil() as usize;
            figures.with(figure, latencies_us[rank - 1].into())
        })
    }

    /// The form in which a child process hands them over.
    pub fn encode(&self) -> String {
        self.0.iter().map(|(figure, value)| format!("{} {value}\n", word(figure))).collect()
    }

    pub fn decode(text: &str) -> Result<Self> {
        text.lines().try_fold(Self::default(), |figures, line| {
            let (name, value) = line.split_once(' ').with_context(|| format!("{line:?} is no figure"))?;
            Ok(figures.with(Figure::from_str(name, false).map_err(|error| anyhow!(error))?, value.parse()?))
        })
    }

    pub fn summary(&self) -> String {
        let show = |(&figure, &value): (&Figure, &f64)| match figure {
            Figure::Records | Figure::Megabytes => figure.show(value),
            _ => format!("{} {}", word(&figure), figure.show(value)),
        };
        self.0.iter().map(show).collect::<Vec<_>>().join(", ")
    }
}

pub fn microseconds(time: Duration) -> f32 {
    time.as_secs_f32() * 1e6
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Every round's figures.
#[derive(Default)]
pub struct Results(BTreeMap<(Row, Contender), Vec<Figures>>);

impl Results {
    pub fn add(&mut self, row: Row, contender: Contender, figures: Figures) {
        self.0.entry((row, contender)).or_default().push(figures);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self, row: Row, contender: Contender, figure: Figure) -> Vec<f64> {
        let rounds = self.0.get(&(row, contender)).into_iter().flatten();
        rounds.filter_map(|figures| figures.0.get(&figure).copied()).collect()
    }

    pub fn median(&self, row: Row, contender: Contender, figure: Figure) -> Option<f64> {
        median(self.all(row, contender, figure))
    }

    pub fn best_peer(&self, row: Row, figure: Figure) -> Option<f64> {
        let peers = Contender::value_variants().iter().filter(|contender| contender.is_peer());
        let best = if figure.more_is_better() { f64::max } else { f64::min };
        peers.filter_map(|&peer| self.median(row, peer, figure)).reduce(best)
    }
}
