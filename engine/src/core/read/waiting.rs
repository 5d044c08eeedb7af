//! A reader's ways to wait for records: asleep, as a future, or through a descriptor.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::load::Abandoned;
use super::reader::{Found, Reader};
use super::source::Fetch;
use crate::core::store::live::Word;
use crate::io::listeners::Signal;
use crate::io::wait::{Deadline, check_interrupt};
use crate::{Error, Result};

impl Reader {
    /// Sleeps until a record is there for this reader. False if `timeout` passes first, or the reader has
    /// finished. The writer may be in another process, and may be replaced meanwhile. At the end of a log that
    /// was taken over it is [`Error::Fenced`], since nothing more will come.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<bool> {
        let deadline = Deadline::after(timeout);
        let mut has_slept = false;
        loop {
            let found = match deadline.limit(|| self.poll()) {
                // A recovery takes longer than the caller will wait.
                Err(Error::Timeout) => return Ok(self.poll_without_recovery()? == Found::Ready),
                polled => polled?,
            };
            if found == Found::Ready || self.is_finished() || deadline.has_passed() {
                return Ok(found == Found::Ready);
            }
            if found == Found::Searching {
                check_interrupt()?;
            } else if let Some(download) = &self.source.download {
                download.sleep(deadline)?;
            } else if let Some(view) = self.source.home.view() {
                view.settings().check_not_fenced()?;
                if std::mem::replace(&mut has_slept, true) {
                    check_interrupt()?;
                }
                let longest = deadline.slice().into_iter().chain(self.time_left()).min();
                view.folder.sleep(Word::Pulse, view.glance, longest)?;
            }
        }
    }

    /// Like [`Reader::wait`] without a timeout, under any async runtime.
    pub async fn wait_async(&mut self) -> Result<bool> {
        let listener = self.source.home.listener()?;
        std::future::poll_fn(|context| {
            self.source.home.owner().check()?;
            // Listening first means that no append falls between the poll and the sleep.
            listener.listen(context.waker().clone());
            let found = self.poll()?;
            if found == Found::Ready || self.is_finished() {
                return Poll::Ready(Ok(found == Found::Ready));
            }
            self.wake_for_other_causes(found, context.waker().clone())?;
            Poll::Pending
        })
        .await
    }

    /// A descriptor for `epoll`, readable when records may have arrived, or the reader or the handle has ended.
    /// Then call [`Reader::next_record`] until it returns `None`, or [`Reader::read_chunk`] until it
    /// has caught up or is downloading. That resets the descriptor.
    pub fn fd(&mut self) -> Result<BorrowedFd<'_>> {
        let home = &self.source.home;
        home.check_open()?;
        let (signal, _) = match &mut self.signal {
            Some(signal) => signal,
            none => {
                let signal =
                    Signal::new().map_err(|error| Error::io("make a descriptor for", home.path(), error))?;
                signal.raise();
                none.insert((Arc::new(signal), home.listener()?))
            }
        };
        Ok(signal.fd())
    }

    /// Like `advance`, but without a record it arms the descriptor.
    #[inline(always)]
    pub(super) fn advance_or_listen(&mut self, fetch: Fetch) -> Result<Found> {
        match self.advance(fetch)? {
            Found::Nothing => self.listen(fetch),
            Found::Searching => {
                self.raise_signal();
                Ok(Found::Searching)
            }
            Found::Ready => Ok(Found::Ready),
        }
    }

    /// Makes the descriptor readable, if there is one.
    #[cold]
    pub(super) fn raise_signal(&self) {
        self.signal.iter().for_each(|(signal, _)| signal.raise());
    }

    /// Arms the descriptor, and looks again in case a record slipped in before that.
    #[cold]
    fn listen(&mut self, fetch: Fetch) -> Result<Found> {
        let Some((signal, listener)) = &self.signal else { return Ok(Found::Nothing) };
        signal.reset();
        listener.listen(signal.clone().into());
        let signal = signal.clone();
        let found = self.advance(fetch)?;
        if found != Found::Ready && !self.is_finished() {
            if found == Found::Nothing && self.source.download.is_none() {
                self.source.home.check_running()?;
            }
            self.wake_for_other_causes(found, signal.into())?;
        }
        Ok(found)
    }

    /// Has `waker` called when something other than an append lets the reader go on.
    fn wake_for_other_causes(&mut self, found: Found, waker: Waker) -> Result<()> {
        if found == Found::Searching {
            waker.wake();
        } else if let Some(download) = &self.source.download {
            download.listen(waker);
        } else if let Some(view) = self.source.home.view() {
            view.settings().check_not_fenced()?;
            if let Some(left) = self.time_left() {
                let path = view.folder.disk.path();
                let refused = |error| Error::io("start a thread to follow", path, error);
                self.alarm.set(left, waker).map_err(refused)?;
            }
        }
        Ok(())
    }

    /// How long a follower with an `until` still waits for records.
    fn time_left(&self) -> Option<Duration> {
        self.picker.as_ref()?.filter.time_left(&self.source)
    }

    fn poll(&mut self) -> Result<Found> {
        self.source.home.check_open()?;
        match &self.source.download {
            Some(download) if !download.has_ended() => return Ok(Found::Nothing),
            // What a download has brought is left for the next read, and so is its failure.
            Some(_) if self.picker.is_none() || self.source.has_failed_download() => return Ok(Found::Ready),
            _ => {}
        }
        let found = self.advance(self.fetch_while_waiting)?;
        if found == Found::Nothing && !self.is_finished() {
            self.source.home.check_running()?;
        }
        Ok(found)
    }

    /// Like `poll`, among the records that are known to be durable without a recovery.
    fn poll_without_recovery(&mut self) -> Result<Found> {
        self.source.abandoned = Abandoned::Poll;
        let polled = self.poll();
        self.source.abandoned = Abandoned::Recover;
        polled
    }
}
