//! Reading records in order, and waiting for more.

use std::fmt;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::download::Download;
use super::load::Abandoned;
use super::view::View;
use super::views::Views;
use crate::core::segment::cursor::Cursor;
use crate::core::segment::search::Goal;
use crate::core::store::live::Word;
use crate::io::listeners::{Listener, Signal};
use crate::io::wait::{Deadline, check_interrupt};
use crate::{Error, Record, Result};

/// Another place that has the records which the log has trimmed.
pub trait TrimmedRecords: Send {
    /// Whether the record at `position` is at hand.
    fn holds(&self, position: u64) -> bool;
    /// Brings the record at `position` to hand. False if this place does not have it.
    fn fetch(&mut self, view: &View, position: u64) -> Result<bool>;
    /// Takes the record at `position`, which is at hand, and moves `position` past it or past a gap.
    fn take(&mut self, position: &mut u64) -> Result<Record<'_>>;
    /// Gives up what is at hand, because the reader has reached the log.
    fn release(&mut self);
}

/// What a call does when the next record must first be fetched from [`TrimmedRecords`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetch {
    /// It fetches the record, or waits for the download that is under way.
    Blocking,
    /// It starts a [`Download`], and finds no record until that has ended.
    OnThread,
    /// It finds no record.
    Never,
}

/// Reads durable records in order, from [`Log::read`](crate::Log::read). Every record's checksum is
/// verified. It holds one descriptor, and during a long replay a thread and a few MiB.
pub struct Reader {
    views: Arc<Views>,
    view: Arc<View>,
    cursor: Option<Box<Cursor>>,
    /// Absent while `download` has it.
    trimmed: Option<Box<dyn TrimmedRecords>>,
    download: Option<Download>,
    pub(super) fetch_while_waiting: Fetch,
    abandoned: Abandoned,
    position: u64,
    end: u64,
    /// Where the view ends or has its next gap. Up to there, nothing needs a new view.
    limit: u64,
    /// The cursor's count of reads when the view was last checked for a trim by another handle.
    checked_fills: u64,
    signal: Option<(Arc<Signal>, Listener)>,
}

impl Reader {
    pub(crate) fn new(views: Arc<Views>, position: Option<u64>) -> Result<Self> {
        let view = views.view()?;
        let position = position.unwrap_or(view.earliest_position());
        view.check(position)?;
        Ok(Self::at(views, view, position))
    }

    /// Like `new`, from a bookmark. That may lie among records that were acknowledged before a crash
    /// and that only recovery can vouch for now, and the reader waits for it.
    pub(crate) fn resume(views: Arc<Views>, position: u64) -> Result<Self> {
        let view = views.view()?;
        if !(view.next_position..=view.next_position + view.unproven_records).contains(&position) {
            view.check(position)?;
        }
        Ok(Self::at(views, view, position))
    }

    /// Like `resume`, but takes the records before the log's earliest from `trimmed`.
    pub(crate) fn with_trimmed(
        views: Arc<Views>,
        position: u64,
        trimmed: Box<dyn TrimmedRecords>,
    ) -> Result<Self> {
        let view = views.view()?;
        let is_trimmed = position < view.earliest_position();
        let mut reader =
            if is_trimmed { Self::at(views, view, position) } else { Self::resume(views, position)? };
        reader.trimmed = Some(trimmed);
        Ok(reader)
    }

    fn at(views: Arc<Views>, view: Arc<View>, position: u64) -> Self {
        Self {
            views,
            view,
            cursor: None,
            trimmed: None,
            download: None,
            fetch_while_waiting: Fetch::Blocking,
            abandoned: Abandoned::Recover,
            position,
            end: u64::MAX,
            limit: 0,
            checked_fills: 0,
            signal: None,
        }
    }

    /// Stops before `end`. Without this, a reader takes whatever is durable when it gets there.
    #[must_use]
    pub fn until(mut self, end: u64) -> Self {
        self.end = end;
        self
    }

    /// The position of the next record to read.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next record, or `None` at the end. It never waits for an append.
    ///
    /// After [`Error::Trimmed`] or [`Error::Corrupt`] the reader stays where it is. Going on from
    /// the position that the error names takes a new reader, so nothing is skipped by accident. After
    /// [`Error::Gap`] it goes on behind the gap.
    // A record that is returned through memory stalls on its own stores, which halves the rate.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        if !self.advance_or_listen(Fetch::Blocking)? {
            return Ok(None);
        }
        self.take(true).map(Some)
    }

    /// The next record, unless an error, a gap, a download or the end comes first. Then the reader stays
    /// where it is, and [`Reader::next_record`] meets that next. This is for filling a buffer of your own.
    #[inline(always)]
    pub fn next_if_ready(&mut self) -> Option<Record<'_>> {
        if self.advance(Fetch::Never).ok()? { self.take(false).ok() } else { None }
    }

    /// Sleeps until a record is there. False if `timeout` passes first, or the reader is at its `end`.
    /// The writer may be in another process, and may be replaced meanwhile. At the end of a log that
    /// was taken over it is [`Error::Fenced`], since nothing more will come.
    pub fn wait(&mut self, timeout: Option<Duration>) -> Result<bool> {
        let deadline = Deadline::after(timeout);
        let mut has_slept = false;
        loop {
            match deadline.limit(|| self.poll()) {
                Ok(Some(ready)) => return Ok(ready),
                Ok(None) => {}
                // A recovery takes longer than the caller will wait.
                Err(Error::Timeout) => return Ok(self.poll_without_recovery()?.unwrap_or(false)),
                Err(error) => return Err(error),
            }
            if deadline.has_passed() {
                return Ok(false);
            }
            if let Some(download) = &self.download {
                download.sleep(deadline)?;
                continue;
            }
            self.view.settings().check_not_fenced()?;
            if std::mem::replace(&mut has_slept, true) {
                check_interrupt()?;
            }
            self.views.folder.sleep(Word::Pulse, self.view.glance, deadline.slice())?;
        }
    }

    /// Like [`Reader::wait`] without a timeout, under any async runtime.
    pub async fn wait_async(&mut self) -> Result<bool> {
        let listener = self.views.watcher.listener(&self.views.folder)?;
        std::future::poll_fn(|context| {
            self.views.folder.owner.check()?;
            // Listening first means that no append falls between the poll and the sleep.
            listener.listen(context.waker().clone());
            if let Some(ready) = self.poll()? {
                return Poll::Ready(Ok(ready));
            }
            match &self.download {
                Some(download) => download.listen(context.waker().clone()),
                None => self.view.settings().check_not_fenced()?,
            }
            Poll::Pending
        })
        .await
    }

    /// A descriptor for `epoll`, readable when records may have arrived or the handle has ended.
    /// Then call [`Reader::next_record`] until it returns `None`, or [`Reader::read_chunk`] until it
    /// has caught up or is downloading. That resets the descriptor.
    pub fn fd(&mut self) -> Result<BorrowedFd<'_>> {
        let folder = &self.views.folder;
        folder.check_open()?;
        let (signal, _) = match &mut self.signal {
            Some(signal) => signal,
            none => {
                let signal = folder.signal()?;
                signal.raise();
                none.insert((Arc::new(signal), self.views.watcher.listener(folder)?))
            }
        };
        Ok(signal.fd())
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        self.position >= self.end
    }

    pub(super) fn is_downloading(&self) -> bool {
        self.download.is_some()
    }

    pub(super) fn has_failed_download(&self) -> bool {
        self.views.folder.owner.is_current() && self.download.as_ref().is_some_and(Download::has_failed)
    }

    /// Whether a record is there, or `None` if one may still come.
    fn poll(&mut self) -> Result<Option<bool>> {
        self.views.folder.check_open()?;
        // What a download has brought is left for the next read, and so is its failure.
        if let Some(download) = &self.download {
            return Ok(download.has_ended().then_some(true));
        }
        let ready = self.advance(self.fetch_while_waiting)?;
        if ready || self.is_finished() {
            return Ok(Some(ready));
        }
        self.views.folder.check_running().map(|()| None)
    }

    /// Like `poll`, among the records that are known to be durable without a recovery.
    fn poll_without_recovery(&mut self) -> Result<Option<bool>> {
        self.abandoned = Abandoned::Poll;
        let polled = self.poll();
        self.abandoned = Abandoned::Recover;
        polled
    }

    /// Takes the record that `advance` has made ready. At a gap, the reader moves only if it `passes_gap`.
    #[inline(always)]
    pub(super) fn take(&mut self, passes_gap: bool) -> Result<Record<'_>> {
        if self.position >= self.limit {
            // The cold call gets a result of its own, so that the usual one can stay in registers.
            let record = self.take_trimmed_or_gap(passes_gap)?;
            return Ok(record);
        }
        let record = self.cursor.as_mut().expect("a record is ready").take()?;
        self.position += 1;
        Ok(record)
    }

    #[cold]
    fn take_trimmed_or_gap(&mut self, passes_gap: bool) -> Result<Record<'_>> {
        let mut position = self.position;
        let taken = match self.trimmed.as_mut().filter(|trimmed| trimmed.holds(position)) {
            Some(trimmed) => trimmed.take(&mut position),
            None => {
                let gap = self.view.settings().gaps.next_from(position).expect("the limit is a gap");
                (position, self.cursor) = (gap.end.min(self.view.next_position), None);
                Err(Error::Gap { positions: self.position..position })
            }
        };
        if passes_gap || taken.is_ok() {
            self.position = position;
        }
        taken
    }

    /// Moves behind the gap at which `take` has just stayed.
    pub(super) fn pass_gap(&mut self, gap: &Range<u64>) {
        self.position = gap.end;
    }

    /// Undoes the last `take`. Cursors cannot go back, so the record will be looked up anew.
    #[cold]
    pub(super) fn put_back(&mut self) {
        (self.position, self.cursor) = (self.position - 1, None);
        self.trimmed.iter_mut().for_each(|trimmed| trimmed.release());
    }

    /// Like `advance`, but without a record it arms the descriptor.
    #[inline(always)]
    pub(super) fn advance_or_listen(&mut self, fetch: Fetch) -> Result<bool> {
        Ok(self.advance(fetch)? || self.listen(fetch)?)
    }

    /// Arms the descriptor. True if a record slipped in before that.
    #[cold]
    fn listen(&mut self, fetch: Fetch) -> Result<bool> {
        let Some((signal, listener)) = &self.signal else { return Ok(false) };
        signal.reset();
        listener.listen(signal.clone().into());
        let signal = signal.clone();
        let ready = self.advance(fetch)?;
        if let Some(download) = &self.download {
            download.listen(signal.into());
        } else if !ready && !self.is_finished() {
            self.views.folder.check_running()?;
            self.view.settings().check_not_fenced()?;
        }
        Ok(ready)
    }

    /// Makes the next record ready. True if there is one, or a gap to report.
    #[inline(always)]
    fn advance(&mut self, fetch: Fetch) -> Result<bool> {
        self.views.folder.check_open()?;
        if self.is_finished() {
            return Ok(false);
        }
        if (self.views.earliest_position.load(Relaxed)..self.limit).contains(&self.position)
            && let Some(cursor) = &mut self.cursor
            && (cursor.has_record() || opens_frame_at_hand(cursor, self.checked_fills))
        {
            return Ok(true);
        }
        self.advance_with_new_view(fetch)
    }

    #[cold]
    fn advance_with_new_view(&mut self, fetch: Fetch) -> Result<bool> {
        if self.download.is_some() {
            return self.finish_download(fetch);
        }
        if self.trimmed.as_ref().is_some_and(|trimmed| trimmed.holds(self.position)) {
            return Ok(true);
        }
        // The file may have been trimmed and recycled, or replaced by a repair, since the cursor opened it.
        let advanced = self.advance_in_log().or_else(|error| match error {
            Error::Corrupt { .. } | Error::Io { .. } => self.advance_in_log(),
            error => Err(error),
        });
        let Some(trimmed) = &mut self.trimmed else { return advanced };
        if !matches!(advanced, Err(Error::Trimmed { .. })) {
            trimmed.release();
            return advanced;
        }
        (self.cursor, self.limit) = (None, 0);
        let disk = &self.views.folder.disk;
        match fetch {
            Fetch::Never => Ok(false),
            Fetch::OnThread if disk.allows_threads() => {
                let started = Download::start(&mut self.trimmed, self.view.clone(), self.position);
                let refused = |error| Error::io("start a thread to read the archive of", disk.path(), error);
                self.download = Some(started.map_err(refused)?);
                Ok(false)
            }
            _ if trimmed.fetch(&self.view, self.position)? => Ok(true),
            _ => advanced,
        }
    }

    /// Takes over what the download has brought. False if it is still under way.
    fn finish_download(&mut self, fetch: Fetch) -> Result<bool> {
        while let Some(download) = self.download.as_ref().filter(|_| fetch == Fetch::Blocking)
            && !download.has_ended()
        {
            download.sleep(Deadline::NEVER)?;
            self.views.folder.check_open()?;
        }
        let ended = self.download.take_if(|download| fetch != Fetch::Never && download.has_ended());
        let Some((trimmed, found)) = ended.map(Download::into_fetched) else { return Ok(false) };
        self.trimmed = Some(trimmed);
        // Without the record, the error is that of the view in which it was found to be trimmed.
        if found? { Ok(true) } else { self.view.check(self.position).map(|()| false) }
    }

    fn advance_in_log(&mut self) -> Result<bool> {
        self.view = self.views.view_with(self.abandoned)?;
        let gap = self.view.settings().gaps.next_from(self.position);
        self.limit = gap.map_or(u64::MAX, |gap| gap.start).min(self.view.next_position);
        if self.position >= self.view.next_position {
            return Ok(false);
        }
        self.view.check(self.position)?;
        if self.position >= self.limit {
            return Ok(true);
        }
        self.load().inspect_err(|_| self.cursor = None).map(|()| true)
    }

    fn load(&mut self) -> Result<()> {
        if let Some(cursor) = &mut self.cursor {
            if let Some(last) = &self.view.last_commit {
                cursor.extend(last);
            }
            if cursor.advance()? {
                self.checked_fills = cursor.window.fills;
                return Ok(());
            }
        }
        let segment = self.view.segment_at(self.position)?;
        let window = self.cursor.take().map_or_else(|| self.view.window(), |cursor| cursor.window);
        let cursor = self.cursor.insert(Box::new(Cursor::new(segment, window)));
        cursor.position = self.position;
        cursor.seek(self.position, Goal::Any)?;
        assert!(cursor.advance()?, "the segment holds this position");
        self.checked_fills = cursor.window.fills;
        Ok(())
    }
}

/// Whether the next frame is there without a trip to the drive. It stays out of the way of each record.
#[inline(never)]
fn opens_frame_at_hand(cursor: &mut Cursor, checked_fills: u64) -> bool {
    matches!(cursor.advance(), Ok(true)) && cursor.window.fills == checked_fills
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.views.folder.owner.is_current() {
            // In a forked child the threads behind these are gone, and their locks may be held.
            std::mem::forget((
                self.cursor.take(),
                self.trimmed.take(),
                self.download.take(),
                self.views.clone(),
            ));
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("position", &self.position).finish_non_exhaustive()
    }
}
