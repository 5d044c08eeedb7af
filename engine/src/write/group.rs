//! Group commit: who leads, who sleeps, and who is told what.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::output::Output;
use super::{Background, Guard, State, Ticket, Writer};
use crate::sys::wait::{Deadline, check_interrupt};
use crate::{Error, Result};

/// A leader stops waiting for the callers it expects when none has come for this long.
const GATHER_PATIENCE: Duration = Duration::from_micros(40);

impl Writer {
    /// Waits until the record at `position` is durable.
    pub fn wait(&self, position: u64, deadline: Deadline) -> Result<()> {
        if position < self.folder.acknowledged.load(Acquire) {
            return Ok(());
        }
        self.guarded(|| {
            let state = self.lock();
            if position >= state.end.position {
                return Err(Error::InvalidArgument(format!(
                    "position {position} has not been submitted: the next one will be {}",
                    state.end.position
                )));
            }
            let acknowledged = self.folder.acknowledged.load(Acquire);
            if position < acknowledged {
                return Ok(());
            }
            let group = state.group - u64::from(position < state.group_start);
            let ticket = Ticket { positions: acknowledged..state.end.position, group };
            self.wait_for_group(state, &ticket, deadline)
        })
    }

    /// Waits until all that was admitted before the call is durable.
    pub fn sync(&self) -> Result<()> {
        self.guarded(|| {
            let state = self.lock();
            let ticket =
                self.ticket_for_all(&state, self.folder.acknowledged.load(Acquire)..state.end.position);
            if self.is_durable(state.last_group) {
                self.folder.check_running()?;
            }
            self.wait_for_group(state, &ticket, Deadline::NEVER)
        })
    }

    /// How a ticket's commit went, once that is known.
    pub fn outcome(&self, ticket: &Ticket) -> Option<Result<()>> {
        // In this order: a group that became durable before the stop is acknowledged.
        let failure = self.folder.failure();
        if self.is_durable(ticket.group) {
            return Some(Ok(()));
        }
        failure.map(|cause| {
            Err(Error::OutcomeUnknown { positions: ticket.positions.clone(), cause: cause.clone() })
        })
    }

    pub(super) fn ticket_for_all(&self, state: &State, positions: Range<u64>) -> Ticket {
        Ticket { positions, group: state.last_group }
    }

    pub(super) fn wait_for_group<'a>(
        &'a self,
        mut state: Guard<'a>,
        ticket: &Ticket,
        deadline: Deadline,
    ) -> Result<()> {
        let bell = self.bell_of(ticket.group);
        loop {
            let rings = bell.rings();
            if let Some(outcome) = self.outcome(ticket) {
                return outcome;
            }
            let slice = deadline.slice();
            let may_lead = state.may_lead(slice);
            if let Some(output) = state.output.take_if(|_| may_lead) {
                self.lead(state, output);
            } else {
                if state.output.is_some() {
                    self.background_bell.ring_one();
                }
                drop(state);
                if slice == Some(Duration::ZERO) {
                    return Err(Error::Timeout);
                }
                bell.wait(rings, slice);
            }
            if self.is_durable(ticket.group) {
                return Ok(());
            }
            if slice.is_some() && bell.rings() == rings {
                check_interrupt()?;
            }
            state = self.lock();
        }
    }

    /// Moves the backlog along: commits the open group if nobody is committing, or else sleeps.
    pub(super) fn lead_or_wait<'a>(&'a self, mut state: Guard<'a>, timeout: Option<Duration>) -> Guard<'a> {
        let due = state.queued_bytes > 0;
        match state.output.take_if(|_| due) {
            Some(output) => {
                self.commit(state, output);
                self.lock()
            }
            None => self.wait_for_room(state, timeout),
        }
    }

    /// Callers whom the last commit has just woken are about to append again. Starting without
    /// them would split the threads into two halves that take turns, each with half a sync's worth.
    fn lead<'a>(&'a self, mut state: Guard<'a>, output: Box<Output>) {
        let expected = state.expected_callers;
        let mut present = self.callers.load(Relaxed);
        if present < expected {
            let (started, limit) = (Instant::now(), state.commit_time.max(Duration::from_millis(1)));
            let mut last_arrival = started;
            drop(state);
            while present < expected && last_arrival.elapsed() < GATHER_PATIENCE && started.elapsed() < limit
            {
                std::thread::yield_now();
                if std::mem::replace(&mut present, self.callers.load(Relaxed)) < present {
                    last_arrival = Instant::now();
                }
            }
            state = self.lock();
        }
        self.commit(state, output);
    }

    /// Commits the open group. An empty one is a stamp: a second copy of the last commit that vouches for it.
    pub(super) fn commit<'a>(&'a self, mut state: Guard<'a>, mut output: Box<Output>) {
        if self.folder.failure().is_some() {
            return self.release(state, output);
        }
        let State { encoder, backlog, queued_bytes, .. } = &mut *state;
        let bytes = std::mem::take(queued_bytes);
        let cut = output.cut(encoder.as_mut().expect("a group has a head"), backlog, bytes);
        let (group, end, callers) = (state.group, state.end.position, self.callers.swap(0, Relaxed));
        (state.group, state.group_start) = (group + 1, end);
        drop(state);
        // The queue has room again. Futures hear of it later: a waker that closed the log would wait for us.
        if bytes >= crate::limits::QUEUE_BYTES {
            self.room_bell.ring_all();
        }

        let started = Instant::now();
        let committed = self.folder.vital(output.commit(cut));
        let took = started.elapsed();

        let mut state = self.lock();
        if committed.is_ok() {
            self.folder.acknowledged.store(end, Release);
            self.durable_group.store(group, Release);
            state.commits += u64::from(bytes > 0);
            state.unstamped = bytes > 0;
            state.commit_time = took.max(state.commit_time * 3 / 4);
            state.expected_callers = callers + self.callers.load(Relaxed);
            state.backlog.recycle(&mut output.spent);
        }
        self.release(state, output);
        self.bell_of(group).ring_all();
    }

    /// Puts the output back, and makes sure that someone takes it if there is work.
    pub(super) fn release(&self, mut state: Guard<'_>, output: Box<Output>) {
        state.output = Some(output);
        let due = state.queued_bytes > 0;
        let next_leader = (due && self.callers.load(Relaxed) > 0).then(|| self.bell_of(state.group));
        let background_due = due && next_leader.is_none()
            || state.wanted_room.is_some()
            || state.unstamped && state.background == Background::Asleep;
        drop(state);
        self.let_go_if_stopped();
        if let Some(bell) = next_leader {
            bell.ring_one();
        }
        if background_due {
            self.background_bell.ring_one();
        }
        self.announce();
    }
}

impl State {
    /// A commit cannot be interrupted, so a thread that must be back within `slice` leads only a quick one.
    pub(super) fn may_lead(&self, slice: Option<Duration>) -> bool {
        slice.is_none_or(|slice| match self.background {
            Background::Awake | Background::Asleep => slice > 4 * self.commit_time,
            Background::Unavailable | Background::Manual => !slice.is_zero(),
        })
    }
}
