//! Which batch an id must lead to.

use std::ops::Range;
use std::time::Duration;

use super::{Batch, Model};

/// The clock of a history steps by an hour or by a day.
pub const ID_WINDOW: Duration = Duration::from_secs(30 * 3600);
const WINDOW_NS: i64 = ID_WINDOW.as_nanos() as i64;

#[derive(Clone, Debug)]
pub struct Id {
    pub bytes: Vec<u8>,
    /// The clock when the batch was appended. The id's window starts between that and the batch's arrival.
    pub appended_ns: i64,
}

impl Model {
    /// The last batch with each id that the log must still know. `latest_ns` is the furthest that the clock has been.
    pub fn batches_with_certain_ids(&self, latest_ns: i64) -> impl Iterator<Item = &Batch> {
        self.batches.iter().map(|batch| &**batch).filter(move |batch| {
            batch.id.as_ref().is_some_and(|id| {
                latest_ns - id.appended_ns <= WINDOW_NS
                    && self.batches_with(&id.bytes).last().is_some_and(|last| last.first == batch.first)
            })
        })
    }

    /// Whether the log must take `id` for a new one.
    pub fn is_new_id(&self, id: &[u8], now_ns: i64) -> bool {
        self.batches_with(id).all(|batch| now_ns - batch.arrival_ns > WINDOW_NS)
    }

    /// A handle has found `id` at `position`, or nowhere. Up to `end`, it shows all that is durable.
    pub fn saw_id(&mut self, id: &[u8], position: Option<u64>, end: u64, clock: Range<i64>) {
        let Range { start: now_ns, end: latest_ns } = clock;
        let is_certain = |batch: &&Batch| {
            batch.first < end && batch.id.as_ref().is_some_and(|id| latest_ns - id.appended_ns <= WINDOW_NS)
        };
        let least = self.batches_with(id).filter(is_certain).last().map(|batch| batch.first);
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

    fn batches_with(&self, id: &[u8]) -> impl Iterator<Item = &Batch> {
        self.batches
            .iter()
            .map(|batch| &**batch)
            .filter(move |batch| batch.id.as_ref().is_some_and(|own| own.bytes == id))
    }
}
