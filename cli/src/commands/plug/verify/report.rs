//! The answer of `plug verify`, which `plug run` reads back.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::terminal::microseconds;

const RANGES_SHOWN: usize = 10;

/// Ordered so that the greatest one that applies is the answer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    NothingLost,
    #[default]
    Inconclusive,
    Corrupt,
    Lost,
}

impl Verdict {
    /// How a command with this verdict ends.
    pub fn outcome(self, findings: &[String]) -> Result<()> {
        let message = format!("{self}: {}", findings.first().map_or("", |finding| finding));
        match self {
            Self::NothingLost => Ok(()),
            Self::Inconclusive => Err(Failure::other(message)),
            Self::Corrupt | Self::Lost => Err(Failure::found(message)),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NothingLost => "nothing lost",
            Self::Inconclusive => "inconclusive",
            Self::Corrupt => "corrupt",
            Self::Lost => "lost",
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    /// The reasons for the verdict, gravest first.
    pub findings: Vec<String>,
    pub acknowledged_records: u64,
    pub verified_records: u64,
    /// Acknowledged, and trimmed since.
    pub trimmed_records: u64,
    pub lost_records: u64,
    pub lost_positions: Vec<Range<u64>>,
    pub damaged_positions: Vec<Range<u64>>,
    pub broken_lines: u64,
    /// How long the log took to open, or `None` if it did not.
    pub recovery_us: Option<u64>,
    /// The folder is not where the writer had it, as before its drive is mounted.
    pub misplaced: bool,
    /// The machine has started, or the drive was attached, since every run that the witness heard start.
    pub restarted: bool,
    /// The last writer closed the log, so no cut came while it wrote.
    pub ended_in_order: bool,
}

impl Report {
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let mut rows = vec![
            ("verdict", self.verdict.to_string()),
            ("acknowledged", self.acknowledged_records.to_string()),
            ("verified", self.verified_records.to_string()),
        ];
        rows.extend((self.trimmed_records > 0).then(|| ("trimmed since", self.trimmed_records.to_string())));
        rows.extend(self.loss_rows());
        rows.extend((self.broken_lines > 0).then(|| ("broken lines", self.broken_lines.to_string())));
        rows.extend(self.recovery_us.map(|us| ("recovery time", microseconds(us as f64))));
        rows.extend(self.findings.iter().map(|finding| ("finding", finding.clone())));
        rows
    }

    pub fn loss_rows(&self) -> impl Iterator<Item = (&'static str, String)> {
        let lists =
            [("lost positions", &self.lost_positions), ("damaged positions", &self.damaged_positions)];
        let lists = lists.into_iter().filter(|(_, ranges)| !ranges.is_empty());
        [("lost", self.lost_records.to_string())]
            .into_iter()
            .chain(lists.map(|(name, ranges)| (name, list(ranges))))
    }
}

pub fn list(ranges: &[Range<u64>]) -> String {
    let mut shown: Vec<_> = ranges.iter().take(RANGES_SHOWN).map(|range| format!("{range:?}")).collect();
    shown.extend((ranges.len() > RANGES_SHOWN).then(|| format!("and {} more", ranges.len() - RANGES_SHOWN)));
    shown.join(", ")
}
