//! The ways to append, and to wait for what was submitted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use firmlog::{Error, Log, Result};

use super::world::World;
use crate::model::{Batch, SOURCES};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Append,
    Submit,
    TrySubmit,
}

#[derive(Clone, Copy, Default)]
struct Conditions {
    mark: Option<(&'static str, Option<u64>)>,
    position: Option<u64>,
}

/// Why the log must refuse a batch.
#[derive(Clone, Copy)]
struct Conflict {
    /// The mark that it loses to. Otherwise it is the position.
    source: Option<&'static str>,
    stored: Option<u64>,
}

impl World {
    pub fn append(&mut self) {
        self.offer(Way::Append);
    }

    pub fn submit(&mut self) {
        self.offer(Way::Submit);
    }

    pub fn try_submit(&mut self) {
        self.offer(Way::TrySubmit);
    }

    pub fn wait(&mut self) {
        let Some(writer) = self.writer() else { return };
        let (durable_end, end) = (self.model.durable_end(), self.model.submitted_end());
        if end == 0 {
            return;
        }
        let position = self.rng.u64(durable_end.saturating_sub(1)..end);
        let timeout = self.rng.bool().then_some(Duration::ZERO);
        match self.call_on(&writer, 8, |log| log.wait(position, timeout)) {
            Some(Ok(())) => _ = self.model.confirm(position),
            Some(Err(Error::Timeout)) => assert!(timeout.is_some() && position >= durable_end),
            Some(Err(Error::OutcomeUnknown { positions, .. })) => assert!(positions.contains(&position)),
            Some(Err(error)) => panic!("wait failed: {error}"),
            None => {}
        }
    }

    pub fn sync(&mut self) {
        if let Some(writer) = self.writer()
            && self.ask(&writer, 8, Log::sync).is_some()
        {
            self.model.acknowledge_all();
        }
    }

    pub fn step_background(&mut self) {
        let Some(writer) = self.writer.clone() else { return };
        let step = |log: &Log| {
            log.step_background()?;
            // The background has nobody to tell of a failure but the next caller.
            match log.try_submit_batch(firmlog::Batch::<&[u8]>::new(&[])) {
                Err(Error::Again) => Ok(()),
                result => result.map(drop),
            }
        };
        let steps = if self.model.keeping.policies == [None] && !self.has_compression { 8 } else { 24 };
        self.with_background_pass(&writer, |world| world.ask(&writer, steps, step).is_some());
    }

    fn offer(&mut self, way: Way) {
        let Some(writer) = self.writer() else { return };
        let batch = self.workload.batch(&self.model, self.machine.now_ns(), &mut self.rng);
        let batch = Arc::new(Batch { id: self.choose_id().filter(|_| !batch.records.is_empty()), ..batch });
        let conditions = self.choose_conditions();
        let conflict = self.conflict(&batch, conditions);
        let bytes: usize = batch.records.iter().map(|record| record.len()).sum();
        self.note(format!("  {:?}, {bytes} bytes, mark {:?}", batch.positions(), batch.mark));
        if conflict.is_none() {
            self.model.submit(batch.clone());
        }
        // Most commits take a few steps, and a roll takes many.
        let (was_stopped, steps) = (writer.stopped.get(), if self.rng.bool() { 8 } else { 32 });
        let Some(result) = self.call_on(&writer, steps, |log| send(log, way, &batch, conditions)) else {
            return;
        };
        assert!(
            !was_stopped || matches!(result, Err(Error::Stopped { .. })),
            "a stopped handle gave {result:?}"
        );
        match (result, conflict) {
            (Ok(positions), None) => {
                assert_eq!(positions, batch.positions());
                if way == Way::Append {
                    self.model.acknowledge_all();
                }
            }
            (Err(Error::OutcomeUnknown { positions, .. }), None) => assert_eq!(positions, batch.positions()),
            (Err(Error::Conflict { stored, .. }), Some(conflict)) => {
                // A durable value that decides the matter is reported at once, whatever is queued behind it.
                let decides = |source| {
                    let is_stale = batch.mark.is_some_and(|mark| mark.0 == source && stored >= Some(mark.1));
                    let is_past = conditions.mark.is_some_and(|mark| mark.0 == source && stored > mark.1);
                    (is_stale || is_past) && stored >= self.model.durable_mark(source)
                };
                assert!(
                    stored == conflict.stored || conflict.source.is_some_and(decides),
                    "the conflict is with {stored:?}, not {:?}",
                    conflict.stored
                );
                // The caller takes this for "already applied".
                match (conflict.source, conditions.position) {
                    (Some(source), _) => self.model.saw_mark(source, stored),
                    (None, Some(taken)) if taken < batch.first => _ = self.model.confirm(taken),
                    _ => {}
                }
            }
            (Err(error), _) => {
                self.check_refusal(&error, way);
                if conflict.is_none() {
                    self.model.withdraw();
                }
            }
            (Ok(_), Some(_)) => panic!("a batch went in although its condition does not hold"),
        }
    }

    fn check_refusal(&mut self, error: &Error, way: Way) {
        match error {
            Error::Stopped { .. } => {}
            Error::Again if way == Way::TrySubmit => {}
            // One who may not block hears of it late.
            Error::NoSpace { .. }
                if !self.machine.has_plenty_of_space() || way == Way::TrySubmit && self.has_been_full =>
            {
                self.counts.refusals += 1;
            }
            error => panic!("a batch was refused without cause: {error}"),
        }
    }

    fn choose_conditions(&mut self) -> Conditions {
        let (source, is_wrong) = (SOURCES[self.rng.usize(..SOURCES.len())], self.rng.u8(..3) == 0);
        let stored = self.model.submitted_mark(source);
        let expected = if is_wrong { stored.map_or(Some(0), |value| value.checked_sub(1)) } else { stored };
        match self.rng.u8(..12) {
            0 => Conditions { mark: Some((source, expected)), position: None },
            1 => {
                let offset = if is_wrong { [-1, 1][self.rng.usize(..2)] } else { 0 };
                Conditions { mark: None, position: self.model.submitted_end().checked_add_signed(offset) }
            }
            _ => Conditions::default(),
        }
    }

    fn conflict(&self, batch: &Batch, conditions: Conditions) -> Option<Conflict> {
        let stored = |source| self.model.submitted_mark(source);
        let unexpected =
            conditions.mark.filter(|&(source, value)| stored(source) != value).map(|mark| mark.0);
        let stale = batch.mark.filter(|&(source, value)| stored(source) >= Some(value)).map(|mark| mark.0);
        if let Some(source) = unexpected.or(stale) {
            return Some(Conflict { source: Some(source), stored: stored(source) });
        }
        let misplaced = conditions.position.is_some_and(|position| position != batch.first);
        misplaced.then_some(Conflict { source: None, stored: Some(batch.first) })
    }
}

fn send(log: &Log, way: Way, batch: &Batch, conditions: Conditions) -> Result<Range<u64>> {
    let mut request = firmlog::Batch::new(&batch.records);
    if let Some(timestamps) = &batch.timestamps {
        request = request.timestamps(timestamps);
    }
    let is_repeat = AtomicBool::new(false);
    if let Some(id) = &batch.id {
        request = request.id(&id.bytes).flag_repeat(&is_repeat);
    }
    if let Some(keys) = &batch.keys {
        request = request.keys(keys);
    }
    if let Some((source, value)) = batch.mark {
        request = request.mark(source, value);
    }
    if let Some((source, value)) = conditions.mark {
        request = request.expect_mark(source, value);
    }
    if let Some(position) = conditions.position {
        request = request.expect_position(position);
    }
    let answer = match way {
        Way::Append => log.append_batch(request),
        Way::Submit => log.submit_batch(request),
        Way::TrySubmit => log.try_submit_batch(request),
    };
    assert!(!is_repeat.into_inner(), "a new id was taken for a repeat");
    answer
}
