//! The turns of a whole run, and the ratios between contenders.

use std::collections::BTreeMap;
use std::slice;

use clap::ValueEnum;

use crate::contenders::Contender;
use crate::figures::{Figure, Turn, quantile};
use crate::rows::Row;

#[derive(Default)]
pub struct Results(BTreeMap<(Row, Contender), Vec<Turn>>);

impl Results {
    pub fn add(&mut self, row: Row, contender: Contender, turns: Vec<Turn>) {
        self.0.insert((row, contender), turns);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn turns(&self, row: Row, contender: Contender) -> &[Turn] {
        self.0.get(&(row, contender)).map_or(&[], Vec::as_slice)
    }

    /// The figure over all of the contender's turns.
    pub fn total(&self, row: Row, contender: Contender, figure: Figure) -> Option<f64> {
        figure.of(self.turns(row, contender))
    }

    /// The one peer with the best total. The best of each turn would be a peer that does not exist.
    pub fn best_peer(&self, row: Row, figure: Figure) -> Option<Contender> {
        let sign = if figure.more_is_better() { 1.0 } else { -1.0 };
        let peers = Contender::value_variants().iter().filter(|contender| contender.is_peer());
        let totals = peers.filter_map(|&peer| Some((peer, sign * self.total(row, peer, figure)?)));
        totals.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(peer, _)| peer)
    }
}

/// One figure divided by another.
#[derive(Debug, PartialEq)]
pub struct Ratio {
    /// Of the ratios that were taken turn by turn.
    pub median: f64,
    /// The first and the third quartile of those.
    pub middle_half: (f64, f64),
    /// The ratio over all turns together. A rare stall moves this, and leaves the median alone.
    pub of_totals: f64,
}

impl Ratio {
    pub fn between(above: (&[Turn], Figure), below: (&[Turn], Figure)) -> Option<Self> {
        let divide = |upper, lower| Some(above.1.of(upper)? / below.1.of(lower)?);
        let pairs = above.0.iter().map(slice::from_ref).zip(below.0.iter().map(slice::from_ref));
        let ratios: Vec<_> = pairs.filter_map(|(upper, lower)| divide(upper, lower)).collect();
        let at = |share| quantile(ratios.clone(), share);
        Some(Self {
            median: at(0.5)?,
            middle_half: (at(0.25)?, at(0.75)?),
            of_totals: divide(above.0, below.0)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(records: [u64; 5]) -> [Turn; 5] {
        records.map(|records| Turn { records, charged_seconds: 1.0, ..Turn::default() })
    }

    #[test]
    fn drift_cancels_out_and_a_stall_shows_in_the_totals() {
        let (stalling, drifting) = (turns([100, 200, 400, 0, 100]), turns([100, 200, 400, 200, 100]));
        let ratio = Ratio::between((&stalling, Figure::Records), (&drifting, Figure::Records));
        assert_eq!(ratio, Some(Ratio { median: 1.0, middle_half: (1.0, 1.0), of_totals: 0.8 }));
    }
}
