//! Giving batches ids, sending them again, and looking ids up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use firmlog::{Batch, Error, Log};

use super::handles::Handle;
use super::world::World;
use crate::model::ids::Id;

/// Ids come from so few that those of lost batches, and those that have left the window, are used again.
const IDS: u8 = 96;

fn id_bytes(number: u8) -> Vec<u8> {
    vec![number; [1, 16, 36, 255][usize::from(number % 4)]]
}

impl World {
    /// An id that the log must take for a new one, or none.
    pub fn choose_id(&mut self) -> Option<Id> {
        let (bytes, appended_ns) = (id_bytes(self.rng.u8(..IDS)), self.machine.now_ns());
        let is_wanted = self.has_ids && self.rng.u8(..4) > 0;
        (is_wanted && self.model.is_new_id(&bytes, appended_ns)).then_some(Id {
            bytes,
            appended_ns,
            jumps_before: self.model.clock_jumps.len(),
        })
    }

    /// Sends other records under a known id, and with a condition that does not hold.
    pub fn retry(&mut self) {
        let Some(writer) = self.writer() else { return };
        let known: Vec<_> = self
            .model
            .batches_with_certain_ids()
            .map(|batch| (batch.id.clone(), batch.positions()))
            .collect();
        let choice = if self.rng.bool() { known.last() } else { self.rng.choice(&known) };
        let Some((Some(id), original)) = choice else { return };
        let (waits, is_repeat) = (self.rng.bool(), AtomicBool::new(false));
        let batch = Batch::new(&["a retry"]).id(&id.bytes).flag_repeat(&is_repeat).expect_position(u64::MAX);
        match self.call_on(
            &writer,
            8,
            |log| if waits { log.append_batch(batch) } else { log.submit_batch(batch) },
        ) {
            Some(Ok(positions)) => {
                assert_eq!(
                    (&positions, is_repeat.load(Relaxed)),
                    (original, true),
                    "a retry is not its original"
                );
                self.counts.repeats += 1;
                if waits {
                    self.model.confirm(positions.start);
                }
            }
            Some(Err(Error::OutcomeUnknown { positions, .. })) => assert_eq!(&positions, original),
            Some(Err(Error::Stopped { .. })) | None => {}
            Some(Err(error)) => panic!("a retry failed: {error}"),
        }
    }

    pub fn look_up_id(&mut self) {
        let Some(handle) = self.any_handle(|_| true) else { return };
        let id = id_bytes(self.rng.u8(..IDS));
        let end = if self.sees_everything(&handle) { self.model.durable_end() } else { 0 };
        if let Some(position) = self.ask(&handle, 8, |log| log.position_of(&id)) {
            self.model.saw_id(&id, position, end, self.machine.now_ns());
        }
    }

    /// Damage may make the log refuse a retry, but never store it.
    pub fn retry_after_damage(&self, log: &Log) {
        for original in
            self.model.batches_with_certain_ids().filter(|batch| batch.first < self.model.durable_end())
        {
            let id = original.id.as_ref().expect("it has one");
            match log.append_batch(Batch::new(&["a retry"]).id(&id.bytes)) {
                Ok(positions) => assert_eq!(positions, original.positions(), "damage let a repeat in"),
                Err(error) => assert!(matches!(error, Error::Corrupt { .. }), "a retry failed: {error}"),
            }
        }
    }

    /// Every id that this history can use.
    pub fn all_ids(&self) -> Vec<Vec<u8>> {
        (0..IDS).filter(|_| self.has_ids).map(id_bytes).collect()
    }

    /// Holds a new writer's ids to the model, those of lost batches too.
    pub fn check_ids(&mut self, writer: &Handle) {
        for id in self.all_ids() {
            let position = writer.log.position_of(&id).expect("the ids are readable");
            self.model.saw_id(&id, position, u64::MAX, self.machine.now_ns());
        }
    }
}
