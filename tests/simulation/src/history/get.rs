//! Point reads, whose caches live through trims, crashes and changes of writer.

use std::ops::Range;

use firmlog::{Error, Log};

use super::handles::RECOVERY_STEPS;
use super::world::World;

/// No cache, one that is always full, and one that keeps everything.
pub const CACHE_BYTES: [u64; 4] = [0, 24 << 10, 200 << 10, 16 << 20];

impl World {
    pub fn get(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        for _ in 0..4 {
            let (earliest, end) = (self.model.earliest_at_least(), self.model.submitted_end());
            let position = match self.rng.u8(..4) {
                0 => (earliest + 1).saturating_sub(self.rng.u64(..4)),
                1 => end.saturating_sub(self.rng.u64(..4)),
                _ => self.rng.u64(earliest.min(end)..=end),
            };
            match self.call_on(&handle, RECOVERY_STEPS, |log| log.get(position)) {
                None | Some(Err(Error::Stopped { .. })) => return,
                Some(Ok(record)) => {
                    assert!(position >= earliest, "position {position} was trimmed, and get gives it");
                    assert_eq!(record.position, position);
                    self.model.saw_record(&record.as_record());
                }
                Some(Err(Error::InvalidArgument(_))) => assert!(
                    position >= self.model.durable_end() || !self.sees_everything(&handle),
                    "position {position} was acknowledged or seen, and get refuses it"
                ),
                Some(Err(error)) => self.check_trimmed(position, error),
            }
        }
    }

    /// Point reads must meet just the damage and the gaps that a reader has met before `end`.
    pub fn get_around_damage(&mut self, log: &Log, end: u64, damaged: &[Range<u64>], gaps: &[Range<u64>]) {
        let positions = log.earliest_position().expect("a damaged log has a start")..end;
        let edges = damaged.iter().chain(gaps).flat_map(|lost| [lost.start, lost.end]);
        let mut chosen: Vec<u64> = edges.flat_map(|edge| [edge.saturating_sub(1), edge]).collect();
        chosen.extend((0..8).map(|_| self.rng.u64(positions.start.min(end)..=end)));
        for position in chosen.into_iter().filter(|position| positions.contains(position)) {
            let is_in = |lost: &[Range<u64>]| lost.iter().any(|lost| lost.contains(&position));
            match log.get(position) {
                Ok(record) if !is_in(damaged) && !is_in(gaps) => self.model.saw_record(&record.as_record()),
                Err(Error::Corrupt { positions, .. }) if is_in(damaged) && positions.contains(&position) => {}
                Err(Error::Gap { positions }) if is_in(gaps) && positions.contains(&position) => {}
                other => panic!("get and a reader disagree at {position}: {:?}", other.map(|_| "a record")),
            }
        }
    }
}
