//! Group commit: who leads, who sleeps, and who is told what.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::crowd::{GATHER_PATIENCE, POLL_LIMIT, POLL_OVERRUN};
use super::output::Output;
use super::{Background, Guard, State, Ticket, Writer};
use crate::core::store::presence::LONGEST_UNCHECKED;
use crate::io::futex::Bell;
use crate::io::wait::{Deadline, check_interrupt};
use crate::{Error, Result};

impl Writer {
    /// Waits until the record at `position` is durable.
    pub fn wait(&self, position: u64, deadline: Deadline) -> Result<()> {
        if position < self.folder.acknowledged.load(Acquire) {
            return Ok(());
        }
        self.guarded(|| {
            let state = self.lock();
            if position >= state.next_position {
                return Err(Error::InvalidArgument(format!(
                    "position {position} has not been submitted: the next one will be {}",
                    state.next_position
                )));
            }
            let acknowledged = self.folder.acknowledged.load(Acquire);
            if position < acknowledged {
                return Ok(());
            }
            let group = state.group - u64::from(position < state.group_start);
            let ticket = Ticket { positions: acknowledged..state.next_position, group };
            self.wait_for_group(state, &ticket, deadline)
        })
    }

    /// Waits until all that was admitted before the call is durable.
    pub fn sync(&self) -> Result<()> {
        self.guarded(|| {
            let state = self.lock();
            let ticket =
                self.ticket_for_all(&state, self.folder.acknowledged.load(Acquire)..state.next_position);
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
                let polls = state.crowd.polls();
                drop(state);
                if slice == Some(Duration::ZERO) {
                    return Err(Error::Timeout);
                }
                if !(polls && self.poll(bell, rings)) {
                    bell.wait(rings, slice);
                }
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

    /// Yields until the bell rings. False if that takes too long.
    fn poll(&self, bell: &Bell, rings: u32) -> bool {
        let started = Instant::now();
        while bell.rings() == rings && started.elapsed() < POLL_LIMIT {
            std::thread::yield_now();
        }
        if started.elapsed() > POLL_OVERRUN {
            self.lock().crowd.note_overrun();
        }
        bell.rings() != rings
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

    /// Waits briefly for the callers who are on their way, and commits.
    fn lead<'a>(&'a self, mut state: Guard<'a>, output: Box<Output>) {
        let expected = state.crowd.callers_to_gather();
        let mut present = self.callers.load(Relaxed);
        if present < expected {
            let (started, limit) = (Instant::now(), state.crowd.commit_time.max(Duration::from_millis(1)));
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
        // The background thread checks while commits go on, so this is due only after a pause.
        if self.folder.check_presence_after(LONGEST_UNCHECKED).is_err() || self.folder.failure().is_some() {
            return self.release(state, output);
        }
        let State { encoder, backlog, queued_bytes, .. } = &mut *state;
        let bytes = std::mem::take(queued_bytes);
        let encoder = encoder.as_mut().expect("a group has a head");
        encoder.close_shared(|| self.folder.disk.now_ns(), backlog);
        let cut = output.cut(encoder, backlog, bytes);
        let (group, end, callers) = (state.group, state.next_position, self.callers.swap(0, Relaxed));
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
            state.crowd.note_commit(started, took, callers + self.callers.load(Relaxed));
            state.backlog.recycle(&mut output.spent, bytes);
        }
        self.release_and_wake(state, output, Some(self.bell_of(group)));
    }

    /// Puts the output back, and makes sure that someone takes it if there is work.
    pub(super) fn release(&self, state: Guard<'_>, output: Box<Output>) {
        self.release_and_wake(state, output, None);
    }

    /// Wakers are the host's code. One may append, or take a mutex that this thread or a sleeping
    /// caller holds. So the callers are woken here, and the wakers are left to the background thread.
    fn release_and_wake(&self, mut state: Guard<'_>, output: Box<Output>, finished: Option<&Bell>) {
        state.output = Some(output);
        let has_wakers = state.exclusive || !self.listeners.is_empty();
        let runs_wakers =
            !state.exclusive && matches!(state.background, Background::Unavailable | Background::Manual);
        state.news |= has_wakers && !runs_wakers;
        let due = state.queued_bytes > 0;
        let next_leader = (due && self.callers.load(Relaxed) > 0).then(|| self.bell_of(state.group));
        let background_due = due && next_leader.is_none()
            || state.news
            || state.wanted_room.is_some()
            || state.unstamped && state.background == Background::Asleep;
        drop(state);
        finished.into_iter().for_each(Bell::ring_all);
        self.let_go_if_stopped();
        if let Some(bell) = next_leader {
            bell.ring_one();
        }
        if background_due {
            self.background_bell.ring_one();
        }
        if runs_wakers { self.announce() } else { self.announce_without_wakers() }
    }
}

impl State {
    /// A commit cannot be interrupted, so a thread that must be back within `slice` leads only a quick one.
    pub(super) fn may_lead(&self, slice: Option<Duration>) -> bool {
        slice.is_none_or(|slice| match self.background {
            Background::Awake | Background::Asleep => slice > 4 * self.crowd.commit_time,
            Background::Unavailable | Background::Manual => !slice.is_zero(),
        })
    }
}
