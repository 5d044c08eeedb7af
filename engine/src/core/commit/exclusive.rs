//! Work for which one thread has the log to itself: growing, rolling or sealing the head, and
//! streaming a large batch.

use super::head::Exclusive;
use super::output::{Output, Stream};
use super::{Guard, Ticket, Writer};
use crate::format::commit::Identity;
use crate::io::wait::uninterrupted;
use crate::{Batch, Error, Result};

/// How much of a streamed batch may be on its way to the drive.
const STREAM_AHEAD_BYTES: usize = 2 << 20;

impl Writer {
    /// Grows or rolls the head, so that it takes `bytes` more. No other batch has taken that room
    /// when this returns, but one may for a caller who comes back later: hence `slack_bytes`.
    pub(super) fn make_room<'a>(
        &'a self,
        state: Guard<'a>,
        bytes: usize,
        slack_bytes: usize,
    ) -> (Guard<'a>, Result<()>) {
        self.change_head(state, |head| head.make_room(bytes, slack_bytes, || self.lock().marks.clone()))
    }

    /// Seals the head, if it is still `segment`.
    pub fn seal(&self, segment: Identity) -> Result<()> {
        self.guarded(|| {
            let mut state = self.lock();
            while state.exclusive && !state.closing {
                self.folder.check_running()?;
                state = self.wait_for_room(state, None);
            }
            if state.closing {
                return Err(Error::Closed);
            }
            let seal = |head: &mut Exclusive<'_>| match head.encoder.as_ref() {
                Some(encoder) if encoder.last_commit().segment == segment => {
                    head.close_head(|| self.lock().marks.clone()).map(drop)
                }
                _ => Ok(()),
            };
            self.change_head(state, seal).1
        })
    }

    /// Runs `change` once all is durable, without the mutex and with other batches shut out.
    fn change_head<'a>(
        &'a self,
        state: Guard<'a>,
        change: impl FnOnce(&mut Exclusive<'_>) -> Result<()>,
    ) -> (Guard<'a>, Result<()>) {
        let (mut state, mut output) = match self.take_exclusive(state, true) {
            Ok(taken) => taken,
            Err(error) => return (self.lock(), Err(error)),
        };
        let mut encoder = state.encoder.take();
        drop(state);
        let mut head = Exclusive { folder: &self.folder, output: &mut output, encoder: &mut encoder };
        let made = uninterrupted(|| change(&mut head));
        let mut state = self.lock();
        // A seal vouches for its segment's last commit.
        state.unstamped &= encoder.as_ref().is_some_and(|encoder| encoder.last_commit().sequence > 1);
        (state.encoder, state.room_error) = (encoder, None);
        self.release(state, output);
        let mut state = self.lock();
        state.exclusive = false;
        // The background thread passes this on to futures, whose wakers must not run under the mutex.
        state.news |= std::mem::take(&mut state.turned_away);
        if state.news {
            self.background_bell.ring_one();
        }
        self.room_bell.ring_all();
        (state, made)
    }

    /// Shuts other batches out and waits for the output. With `drained`, also until all is durable.
    pub(super) fn take_exclusive<'a>(
        &'a self,
        mut state: Guard<'a>,
        drained: bool,
    ) -> Result<(Guard<'a>, Box<Output>)> {
        assert!(!state.exclusive);
        state.exclusive = true;
        loop {
            if let Some(cause) = self.folder.failure() {
                state.exclusive = false;
                return Err(Error::stopped(cause));
            }
            let ready = !drained || state.queued_bytes == 0;
            if let Some(output) = state.output.take_if(|_| ready) {
                return Ok((state, output));
            }
            state = self.lead_or_wait(state, None);
        }
    }

    /// Encodes and writes at once, outside the mutex, and commits.
    #[cold]
    pub(super) fn stream<'a, R: AsRef<[u8]>>(
        &'a self,
        state: Guard<'a>,
        batch: &Batch<'_, R>,
        bound: usize,
    ) -> Result<Ticket> {
        let (mut state, mut output) = self.take_exclusive(state, false)?;
        if let Err(error) = state.backlog.reserve(&self.folder, STREAM_AHEAD_BYTES) {
            state.exclusive = false;
            self.release(state, output);
            return Err(error);
        }
        let mut encoder = state.encoder.take().expect("there is room, so there is a head");
        let mut spare = std::mem::take(&mut state.backlog.spare);
        drop(state);

        let started = encoder.end_offset();
        encoder.push(
            batch,
            bound,
            self.folder.disk.now_ns(),
            &mut Stream { output: &mut output, spare: &mut spare },
        );

        let mut state = self.lock();
        state.queued_bytes += encoder.end_offset() - started;
        (state.encoder, state.backlog.spare, state.exclusive) = (Some(encoder), spare, false);
        let ticket = state.record(batch);
        self.room_bell.ring_all();
        self.commit(state, output);
        self.outcome(&ticket).expect("its group has been committed").map(|()| ticket)
    }
}
