//! Letting a batch into the open group: its conditions, back-pressure, and room in the head.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::encoder::{SHARED_BOUND, encoded_bound};
use super::shared::lone_record;
use super::{Background, Guard, State, Ticket, Writer};
use crate::format::marks::Mark;
use crate::io::wait::{Deadline, check_interrupt};
use crate::{Batch, Error, Result, limits};

/// From this size on, a batch that has the drive to itself is written while it is being encoded.
const STREAM_BYTES: usize = 512 << 10;

/// How long a caller is willing to be held up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    UntilDurable,
    UntilQueued,
    /// It gets [`Error::Again`] instead.
    None,
}

enum Obstacle {
    /// It goes away with the commits that are due.
    Backlog,
    /// The head must grow or roll.
    Room,
}

impl Writer {
    #[inline]
    pub fn admit<R: AsRef<[u8]>>(&self, batch: &Batch<'_, R>, patience: Patience) -> Result<Ticket> {
        let lone = lone_record(batch).filter(|_| patience != Patience::UntilDurable);
        match self.guarded(|| lone.and_then(|record| self.join_shared(record))) {
            Some(ticket) => Ok(ticket),
            None => self.admit_with_checks(batch, lone, patience),
        }
    }

    /// The record that opened the shared frame has seen to room, and to someone who will commit it.
    #[inline]
    fn join_shared(&self, record: &[u8]) -> Option<Ticket> {
        let state = &mut *self.lock();
        let is_open = !state.exclusive && !state.closing && self.folder.failure().is_none();
        if !(is_open && state.encoder.as_mut()?.join_shared(record)) {
            return None;
        }
        state.queued_bytes += record.len() + 1;
        state.next_position += 1;
        Some(Ticket { positions: state.next_position - 1..state.next_position, group: state.group })
    }

    fn admit_with_checks<R: AsRef<[u8]>>(
        &self,
        batch: &Batch<'_, R>,
        lone: Option<&[u8]>,
        patience: Patience,
    ) -> Result<Ticket> {
        let record_bytes = batch.measure()?;
        self.guarded(|| {
            let mut state = self.lock();
            // Without a background thread, nobody would commit for a caller who has left.
            let patience =
                if state.background == Background::Unavailable { Patience::UntilDurable } else { patience };
            let bound = loop {
                let bound = lone.map_or_else(
                    || encoded_bound(batch, record_bytes, state.encoder.as_deref()),
                    |_| SHARED_BOUND,
                );
                let Some(obstacle) = self.obstacle(&mut state, batch, bound)? else { break bound };
                state = self.overcome(state, obstacle, bound, patience)?;
            };
            if batch.records.is_empty() && batch.mark.is_none() {
                let ticket = self.ticket_for_all(&state, state.next_position..state.next_position);
                return self.hand_out(state, ticket, patience);
            }
            let alone = state.output.is_some() && state.queued_bytes == 0;
            let stream = patience == Patience::UntilDurable
                && bound >= if alone { STREAM_BYTES } else { limits::QUEUE_BYTES };
            if stream && state.may_lead(Deadline::NEVER.slice()) {
                return self.stream(state, batch, bound);
            }
            let was_idle = state.queued_bytes == 0;
            let ticket = self.enqueue(&mut state, batch, lone, bound)?;
            if patience == Patience::UntilDurable {
                self.callers.fetch_add(1, Relaxed);
            } else if was_idle && state.output.is_some() {
                drop(state);
                self.background_bell.ring_one();
                return Ok(ticket);
            }
            self.hand_out(state, ticket, patience)
        })
    }

    #[inline]
    fn hand_out<'a>(&'a self, state: Guard<'a>, ticket: Ticket, patience: Patience) -> Result<Ticket> {
        if patience == Patience::UntilDurable {
            self.wait_for_group(state, &ticket, Deadline::NEVER).inspect_err(|_| self.leave(&ticket))?;
        }
        Ok(ticket)
    }

    /// An interrupted caller was counted on to lead its group.
    #[cold]
    fn leave(&self, ticket: &Ticket) {
        let state = self.lock();
        if state.group == ticket.group {
            self.callers.store(self.callers.load(Relaxed).saturating_sub(1), Relaxed);
            self.background_bell.ring_one();
        }
    }

    #[inline]
    fn obstacle<R: AsRef<[u8]>>(
        &self,
        state: &mut State,
        batch: &Batch<'_, R>,
        bound: usize,
    ) -> Result<Option<Obstacle>> {
        self.folder.check_running()?;
        if state.closing {
            return Err(Error::Closed);
        }
        if state.exclusive || state.queued_bytes >= limits::QUEUE_BYTES {
            return Ok(Some(Obstacle::Backlog));
        }
        if let Err(error) = self.check_conditions(state, batch) {
            // A caller takes a conflict for "already applied", so what it lost to must be durable.
            let queued = self.folder.acknowledged.load(Acquire)..state.next_position;
            let undecided =
                |source| state.mark_groups.get(source).is_some_and(|&group| !self.is_durable(group));
            let waits = batch.sources().any(undecided)
                || batch.expect_position.is_some_and(|position| queued.contains(&position));
            return if waits { Ok(Some(Obstacle::Backlog)) } else { Err(error) };
        }
        let writes_nothing = batch.records.is_empty() && batch.mark.is_none();
        let has_room =
            writes_nothing || state.encoder.as_ref().is_some_and(|encoder| encoder.has_room(bound));
        Ok((!has_room).then_some(Obstacle::Room))
    }

    #[inline]
    fn check_conditions<R: AsRef<[u8]>>(&self, state: &mut State, batch: &Batch<'_, R>) -> Result<()> {
        let conflict = |stored, reason| Err(Error::Conflict { stored, reason });
        let shown = |value: Option<u64>| value.map_or("absent".to_owned(), |value| value.to_string());
        // An operator may have accepted or healed the loss since, from any process.
        if state.marks_lost && batch.sources().next().is_some() {
            let control = self.folder.read_control()?;
            if control.marks_lost || !state.marks.merge(&control.marks) {
                return Err(Error::marks_lost(self.folder.disk.path()));
            }
            state.marks_lost = false;
        }
        if let Some((source, expected)) = batch.expect_mark
            && let stored = state.marks.get(source)
            && stored != expected
        {
            return conflict(
                stored,
                format!("the mark {source:?} is {}, not {}", shown(stored), shown(expected)),
            );
        }
        if let Some((source, value)) = batch.mark {
            if let Some(stored) = state.marks.get(source).filter(|&stored| stored >= value) {
                return conflict(
                    Some(stored),
                    format!("the mark {source:?} is {stored} already, and {value} is not above it"),
                );
            }
            Error::check_limit(
                "the size of all marks in bytes",
                state.marks.bytes_with(source),
                limits::MARKS_BYTES,
            )?;
        }
        let next = state.next_position;
        match batch.expect_position {
            Some(expected) if expected != next => {
                conflict(Some(next), format!("the next position is {next}, not {expected}"))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn overcome<'a>(
        &'a self,
        mut state: Guard<'a>,
        obstacle: Obstacle,
        bound: usize,
        patience: Patience,
    ) -> Result<Guard<'a>> {
        let slice = Deadline::NEVER.slice();
        if patience != Patience::None && state.may_lead(slice) {
            return match obstacle {
                Obstacle::Backlog => self.ask_host(self.lead_or_wait(state, slice), slice),
                Obstacle::Room => {
                    let (state, made) = self.make_room(state, bound, 0);
                    made.map(|()| state)
                }
            };
        }
        if let Obstacle::Room = obstacle {
            if let Some((_, error)) = state.room_error.take_if(|(bytes, _)| bound >= *bytes) {
                return Err(error);
            }
            state.wanted_room = state.wanted_room.max(Some(bound));
        }
        self.background_bell.ring_one();
        if patience == Patience::None {
            state.turned_away = true;
            return Err(Error::Again);
        }
        self.ask_host(self.wait_for_room(state, slice), slice)
    }

    /// Lets an interruptible caller give up.
    fn ask_host<'a>(&'a self, state: Guard<'a>, slice: Option<Duration>) -> Result<Guard<'a>> {
        if slice.is_none() {
            return Ok(state);
        }
        drop(state);
        check_interrupt().map(|()| self.lock())
    }

    #[inline]
    fn enqueue<R: AsRef<[u8]>>(
        &self,
        state: &mut State,
        batch: &Batch<'_, R>,
        lone: Option<&[u8]>,
        bound: usize,
    ) -> Result<Ticket> {
        state.backlog.reserve(&self.folder, bound + SHARED_BOUND)?;
        let encoder = state.encoder.as_mut().expect("there is room, so there is a head");
        let started = encoder.end_offset();
        let now_ns = || self.folder.disk.now_ns();
        state.queued_bytes += if let Some(record) = lone {
            encoder.start_shared(record, now_ns, &mut state.backlog);
            record.len() + 1
        } else {
            encoder.push(batch, bound, now_ns(), &mut state.backlog);
            encoder.end_offset() - started
        };
        Ok(state.record(batch))
    }
}

impl State {
    /// Takes note of a batch that the encoder has just taken.
    #[inline]
    pub(super) fn record<R>(&mut self, batch: &Batch<'_, R>) -> Ticket {
        let positions = self.next_position..self.next_position + batch.records.len() as u64;
        (self.next_position, self.last_group) = (positions.end, self.group);
        if let Some((source, value)) = batch.mark {
            self.marks.raise(source, Mark { value, position: positions.end });
            self.mark_groups.insert(source.to_owned(), self.group);
        }
        Ticket { positions, group: self.group }
    }
}
