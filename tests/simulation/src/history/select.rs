//! Reading by key, by time, from the end and in reverse.

use std::ops::Range;

use firmlog::{Clock, Error, Log, Moment, ReadOptions, Result};

use super::handles::RECOVERY_STEPS;
use super::workload::KEYS;
use super::world::World;
use crate::model::Model;
use crate::model::selection::Selection;

impl World {
    pub fn select(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        let ends = |log: &Log| Ok(log.earliest_position()?..log.next_position()?);
        let Some(positions) = self.ask(&handle, RECOVERY_STEPS, ends) else { return };
        self.model.saw_end(positions.end);
        let selection = self.choose_selection();
        let read = |model: &mut Model| -> Result<Vec<u64>> {
            let (mut reader, mut given) = (handle.log.read_with(&options(&selection))?, Vec::new());
            while let Some(record) = reader.next_record()? {
                model.saw_record(&record);
                given.push(record.position);
            }
            Ok(given)
        };
        let (given, expected) = (read(&mut self.model), self.model.select(positions.clone(), &selection));
        match (given, self.model.may_miss_trimmed(positions, &selection)) {
            (Ok(given), false) => assert_eq!(given, expected, "{selection:?}"),
            (Err(Error::Trimmed { .. }), true) => {}
            (given, _) => panic!("{selection:?} gave {given:?}, and the log has {expected:?}"),
        }
    }

    /// In reverse, a reader must meet just the damage and the gaps that a reader has met going forwards.
    pub fn reverse_around_damage(
        &mut self,
        log: &Log,
        end: u64,
        damaged: &[Range<u64>],
        gaps: &[Range<u64>],
    ) {
        let earliest = log.earliest_position().expect("a damaged log has a start");
        if earliest >= end {
            return;
        }
        let options = ReadOptions::new().reverse(true).position(end - 1);
        let (mut reader, mut upper) = (log.read_with(&options).expect("a reader starts"), end);
        while upper > earliest {
            let lost_at = |lost: &[Range<u64>]| lost.iter().find(|lost| lost.contains(&(upper - 1))).cloned();
            upper = match (reader.next_record(), lost_at(damaged), lost_at(gaps)) {
                (Ok(Some(record)), None, None) if record.position == upper - 1 => {
                    self.model.saw_record(&record);
                    record.position
                }
                (Err(Error::Gap { positions }), None, Some(gap)) if positions == gap => gap.start,
                (Err(Error::Corrupt { positions, .. }), Some(lost), None)
                    if positions.contains(&(upper - 1)) =>
                {
                    reader.seek(earliest.max(lost.start.saturating_sub(1))).expect("reading goes on");
                    lost.start
                }
                (other, ..) => {
                    panic!("below {upper}, the directions disagree: {:?}", other.map(|_| "a record"))
                }
            };
        }
    }

    fn choose_selection(&mut self) -> Selection {
        let (rng, now_ns) = (&mut self.rng, self.model.arrival_at(self.machine.now_ns()));
        let mut times_ns = [(); 2].map(|()| now_ns - rng.i64(0..60_000_000));
        times_ns.sort_unstable();
        let [since_ns, until_ns] = times_ns.map(|time_ns| (rng.u8(..3) == 0).then_some(time_ns));
        Selection {
            since_ns,
            until_ns,
            clock: if rng.u8(..4) == 0 { Clock::Writer } else { Clock::Arrival },
            key: rng.bool().then(|| KEYS[rng.usize(..KEYS.len())]).flatten(),
            last: rng.bool().then(|| rng.usize(..40)),
            reverse: rng.bool(),
        }
    }
}

fn options(selection: &Selection) -> ReadOptions {
    let mut options = ReadOptions::new().clock(selection.clock).reverse(selection.reverse);
    options = selection.since_ns.map(Moment::At).into_iter().fold(options, ReadOptions::since);
    options = selection.until_ns.map(Moment::At).into_iter().fold(options, ReadOptions::until);
    options = selection.key.into_iter().fold(options, ReadOptions::key);
    selection.last.map(|count| count as u64).into_iter().fold(options, ReadOptions::last)
}
