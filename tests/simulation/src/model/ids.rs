//! Which batch an id must lead to.

use std::time::Duration;

use super::{Batch, Model};

/// The clock of a history jumps by whole hours, and apart from that moves by less than a second.
pub const ID_WINDOW: Duration = Duration::from_secs(30 * 3600 + 1800);
const WINDOW_NS: i64 = ID_WINDOW.as_nanos() as i64;

#[derive(Clone, Debug)]
pub struct Id {
    pub bytes: Vec<u8>,
    /// The clock when the batch was appended, and how often it had jumped.
    pub appended_ns: i64,
    pub jumps_before: usize,
}

impl Model {
    /// The last batch with each id that the log must still know.
    pub fn batches_with_certain_ids(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().map(|batch| &**batch).filter(|batch| {
            batch.id.as_ref().is_some_and(|id| {
                self.is_certain(id)
                    && self.batches_with(&id.bytes).last().is_some_and(|last| last.first == batch.first)
            })
        })
    }

    /// Whether the log must take `id` for a new one.
    pub fn is_new_id(&self, id: &[u8], now_ns: i64) -> bool {
        self.batches_with(id).all(|batch| now_ns - batch.arrival_ns > WINDOW_NS)
    }

    /// A handle has found `id` at `position`, or nowhere. Up to `end`, it shows all that is durable.
    pub fn saw_id(&mut self, id: &[u8], position: Option<u64>, end: u64, now_ns: i64) {
        let is_due =
            |batch: &&Batch| batch.first < end && batch.id.as_ref().is_some_and(|id| self.is_certain(id));
        let least = self.batches_with(id).filter(is_due).last().map(|batch| batch.first);
        assert!(position >= least, "the id of position {least:?} leads to {position:?}");
        if let Some(position) = position {
            let is_right = |batch: &Batch| batch.first == position && now_ns - batch.arrival_ns <= WINDOW_NS;
            assert!(
                self.batches_with(id).any(is_right),
                "an id leads to {position}, where no batch has it within the window"
            );
            self.confirm(position);
        }
    }

    /// Whether no two readings of the clock since the append lie a window apart.
    fn is_certain(&self, id: &Id) -> bool {
        let readings = self.clock_jumps[id.jumps_before..].iter();
        let (least, most) = readings
            .fold((id.appended_ns, id.appended_ns), |(least, most), &ns| (least.min(ns), most.max(ns)));
        most - least <= WINDOW_NS
    }

    fn batches_with(&self, id: &[u8]) -> impl Iterator<Item = &Batch> {
        self.batches
            .iter()
            .map(|batch| &**batch)
            .filter(move |batch| batch.id.as_ref().is_some_and(|own| own.bytes == id))
    }
}
