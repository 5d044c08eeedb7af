//! The handle that programs hold.

mod archiving;
mod backup;
pub mod caretaker;
mod maintenance;
mod opening;
pub mod queue;
mod reading;
pub mod replica;
mod tentative;
pub mod ticket;

use std::fmt;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::core::appender::Appender;
use crate::core::commit::{self, Patience, Writer};
use crate::core::read::views::Views;
use crate::format::bookmark::Kind;
use crate::io::lock;
use crate::io::wait::Deadline;
use crate::services::archive::archiver::Archiver;
use crate::services::archive::link::Link;
use crate::services::compression::compressor::Compressor;
use crate::services::consumers::group::store::Groups;
use crate::services::consumers::{self, BookmarkHandle};
use crate::services::retention::keeper::Keeper;
use crate::{
    Batch, Consumer, ConsumerOptions, Error, Group, Io, LogId, Mode, Options, Result, Stats, Status, batch,
};

/// An open log. Share it between threads: concurrent appends share their syncs.
///
/// Any write or sync error stops the handle for good. Appends in flight then get
/// [`Error::OutcomeUnknown`] and later ones [`Error::Stopped`]; open the log again to recover.
/// In a forked child every call gives [`Error::Forked`]. Dropping closes, but only [`Log::close`]
/// reports a failure.
pub struct Log {
    id: LogId,
    mode: Mode,
    io: Io,
    /// These two never show a tentative record.
    views: Arc<Views>,
    link: Arc<Link>,
    /// For the reading calls. It is `link`, unless the handle is a tentative log's writer.
    reading: Arc<Link>,
    /// Every handle in mode `a` has one.
    appender: Option<Appender>,
    archiver: Arc<Archiver>,
    groups: Groups,
    /// Every exclusive writer has one.
    compressor: Option<Arc<Compressor>>,
    /// What runs retention. Locked while closing, so that a second closer returns only when the log is closed.
    keeper: Mutex<Option<Arc<Keeper>>>,
}

impl Log {
    /// Opens the log in the folder `path` for appending, and creates it if there is none.
    /// [`Options`] has the other ways.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// The log's identity.
    pub fn id(&self) -> LogId {
        self.id
    }

    /// Appends one record and returns its position. The record is durable when this returns.
    pub fn append(&self, data: &[u8]) -> Result<u64> {
        Ok(self.append_batch(Batch::new(&[data]))?.start)
    }

    /// Appends records atomically and returns their positions. They are durable when this returns.
    pub fn append_batch<R: AsRef<[u8]>>(&self, batch: Batch<'_, R>) -> Result<Range<u64>> {
        self.appender()?.admit(&batch, Patience::UntilDurable)
    }

    /// Queues one record, which a background thread commits at once. Its position is provisional
    /// until [`Log::wait`] or [`Log::sync`] returns, and on a [shared](crate::Options::shared) handle only `wait`
    /// vouches for it. Blocks while the queue is full, or its segment is.
    pub fn submit(&self, data: &[u8]) -> Result<u64> {
        Ok(self.submit_batch(Batch::new(&[data]))?.start)
    }

    /// Like [`Log::submit`], for a batch.
    pub fn submit_batch<R: AsRef<[u8]>>(&self, batch: Batch<'_, R>) -> Result<Range<u64>> {
        self.appender()?.admit(&batch, Patience::UntilQueued)
    }

    /// Like [`Log::submit_batch`], but answers [`Error::Again`] rather than wait for the drive.
    /// Try again when [`Log::fd`] is readable.
    pub fn try_submit_batch<R: AsRef<[u8]>>(&self, batch: Batch<'_, R>) -> Result<Range<u64>> {
        self.appender()?.admit(&batch, Patience::None)
    }

    /// Waits until the submitted record at `position` is durable. A timeout of zero only asks.
    /// After a close it still tells what became of every record that was submitted.
    pub fn wait(&self, position: u64, timeout: Option<Duration>) -> Result<()> {
        match (self.appender(), &self.appender) {
            (Err(Error::Closed), Some(appender)) => match appender.wait(position, Deadline::NEVER) {
                Err(Error::InvalidArgument(_)) => Err(Error::Closed),
                outcome => outcome,
            },
            (appender, _) => appender?.wait(position, Deadline::after(timeout)),
        }
    }

    /// Waits until everything submitted before the call is durable.
    pub fn sync(&self) -> Result<()> {
        self.appender()?.sync()
    }

    /// Like [`Log::append`], under any async runtime. Dropping the future does not withdraw a
    /// record that it has queued.
    pub async fn append_async(&self, data: &[u8]) -> Result<u64> {
        Ok(self.append_batch_async(Batch::new(&[data])).await?.start)
    }

    /// Like [`Log::append_async`], for a batch.
    pub async fn append_batch_async<R: AsRef<[u8]>>(&self, batch: Batch<'_, R>) -> Result<Range<u64>> {
        let appender = self.appender()?;
        let listener = appender.listeners().listener();
        let enqueue = || Some(appender.enqueue(&batch)).filter(|result| !matches!(result, Err(Error::Again)));
        let receipt = listener.until(enqueue).await?;
        listener.until(|| appender.outcome(&receipt)).await.inspect(|_| receipt.flag_repeat(&batch))
    }

    /// A descriptor for `epoll`: readable after a commit, when there is room again, and after a stop.
    /// Read 8 bytes from it to reset it, and then look.
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        self.appender()?.fd()
    }

    /// The first position of the durable batch that was appended under this [`id`](Batch::id), even if it has been
    /// trimmed since. `None` if the log has not seen the id within its [`id_window`](Options::id_window).
    pub fn position_of(&self, id: &[u8]) -> Result<Option<u64>> {
        batch::check_id(id)?;
        let ask_view = || self.reading.views.with_view(|view| view.position_of(id));
        let writer = self.writer().filter(|_| self.views.folder.check_running().is_ok());
        match writer.map_or_else(ask_view, |writer| writer.position_of(id, ask_view))? {
            // Only a recovery can tell what became of the batches that were in flight.
            None => self.views.folder.check_running().map(|()| None),
            found => Ok(found),
        }
    }

    /// The durable mark of `source`, if it has one.
    pub fn mark(&self, source: &str) -> Result<Option<u64>> {
        batch::check_source(source)?;
        self.reading.views.with_view(|view| view.mark(source))
    }

    /// Removes the mark of `source`, and says whether there was one. It is durable when this returns.
    /// A batch of that source that is retried afterwards is applied again.
    pub fn delete_mark(&self, source: &str) -> Result<bool> {
        match self.append_batch(Batch::<&[u8]> { mark: Some((source, None)), ..Batch::new(&[]) }) {
            Err(Error::Conflict { .. }) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    /// How many bytes of frames a segment takes before the next one starts.
    pub fn segment_bytes(&self) -> Result<u64> {
        Ok(self.views.view()?.settings().segment_bytes)
    }

    /// The consumer of this name. Any mode will do, given write access to the log's `consumers` folder.
    pub fn consumer(&self, name: &str, options: ConsumerOptions) -> Result<Consumer> {
        BookmarkHandle::open(&self.views, self.writer(), name, Kind::Consumer, options)
            .map(|handle| Consumer(handle, self.link.clone()))
    }

    /// The group of this name. Consumers and groups share one set of names.
    pub fn group(&self, name: &str, options: ConsumerOptions) -> Result<Group> {
        let handle = BookmarkHandle::open(&self.views, self.writer(), name, Kind::Group, options)?;
        Group::open(self.groups.store_for(handle), options)
    }

    /// Removes the consumer or group of this name, even one that is too damaged to open.
    pub fn delete_consumer(&self, name: &str) -> Result<()> {
        self.writing(|| consumers::delete(&self.views, name))
    }

    /// What the log holds, who writes to it and how.
    pub fn status(&self) -> Result<Status> {
        self.views.folder.check_open()?;
        self.views.status(self.io, self.appender.as_ref().map_or(0, |appender| appender.stats().commits))
    }

    /// What this handle has done since it was opened. It makes no system call, and works after a close too.
    pub fn stats(&self) -> Result<Stats> {
        let folder = &self.views.folder;
        folder.owner.check()?;
        let stats = self.appender.as_ref().map_or_else(Stats::default, Appender::stats);
        Ok(Stats { background_failures: folder.background_failures.load(Relaxed), ..stats })
    }

    /// Commits what was submitted, lets go of the log, and ends every wait on this handle.
    /// Any thread may call it, more than once.
    ///
    /// With compression on, a writer that has let go spends up to a second on what is not compressed yet.
    pub fn close(&self) -> Result<()> {
        let folder = &self.views.folder;
        folder.owner.check()?;
        let mut keeper = lock(&self.keeper);
        if folder.check_open().is_err() {
            return Ok(());
        }
        let closed = self.appender.as_ref().map_or(Ok(()), Appender::close);
        let closed =
            closed.and_then(|()| self.compressor.iter().try_for_each(|compressor| compressor.finish()));
        folder.close();
        let keeping = keeper.take();
        // After a stop that thread writes nothing, but it may be in a waker that waits to close too.
        let keeper = folder.failure().is_none().then_some(keeper);
        keeping.into_iter().for_each(|keeper| keeper.dismiss());
        drop(keeper);
        let dismissed = self.appender.as_ref().map_or(Ok(()), Appender::dismiss);
        self.compressor.iter().for_each(|compressor| compressor.dismiss());
        self.views.watcher.join();
        self.reading.views.watcher.join();
        self.groups.close();
        self.archiver.join();
        folder.frame_cache.clear();
        folder.drop_user();
        closed.and(dismissed)
    }

    /// Does one piece of the work that a simulated disk allows no thread for.
    #[cfg(feature = "simulation")]
    pub fn step_background(&self) -> Result<()> {
        let writer = self.simulated_writer()?;
        writer.step();
        // As in the thread, a failed pass shows in the status.
        let _ = crate::services::retention::keeper::step(&self.views, &writer);
        self.compressor.iter().for_each(Compressor::step);
        Ok(())
    }

    /// Like [`Log::step_background`], but without the services, which may wait for a call that is under way.
    #[cfg(feature = "simulation")]
    pub fn step_writer(&self) -> Result<()> {
        self.simulated_writer().map(|writer| writer.step())
    }

    /// Lets an idle writer doze now, and says whether it does.
    #[cfg(feature = "simulation")]
    pub fn doze(&self) -> Result<bool> {
        Ok(self.simulated_writer()?.doze(Duration::ZERO, std::task::Waker::noop().clone()).is_ok())
    }

    /// Waits until the segments that have started are recorded and named, for a test that looks at the files.
    #[cfg(feature = "simulation")]
    pub fn await_upkeep(&self) -> Result<()> {
        self.simulated_writer()?.await_recorded()
    }

    #[cfg(feature = "simulation")]
    fn simulated_writer(&self) -> Result<Arc<Writer>> {
        match self.appender()? {
            Appender::Exclusive(writer) => Ok(writer.clone()),
            Appender::Shared(guest, _) => guest.own_writer().ok_or(Error::Again),
        }
    }

    fn path(&self) -> &Path {
        self.views.folder.disk.path()
    }

    #[inline]
    fn appender(&self) -> Result<&Appender> {
        self.views.folder.check_open()?;
        self.appender.as_ref().ok_or_else(|| self.wrong_mode("append", "a"))
    }

    /// The writer of an exclusive handle.
    #[inline]
    fn writer(&self) -> Option<&Arc<Writer>> {
        self.appender.as_ref()?.exclusive()
    }

    /// Runs something that changes the log beside the writer.
    fn maintain<T>(&self, action: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.writing(
            || if self.mode == Mode::Read { Err(self.wrong_mode(action, "a or r+")) } else { work() },
        )
    }

    fn writing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        commit::beside(&self.views.folder, self.writer().map(Arc::as_ref), work)
    }

    fn wrong_mode(&self, action: &str, needed: &str) -> Error {
        Error::InvalidArgument(format!(
            "a handle in mode {} cannot {action}; open the log in mode {needed}",
            self.mode
        ))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Err(Error::Forked) = self.close() {
            // The child has neither the threads nor the buffers, and the log is still the parent's.
            std::mem::forget((
                self.views.clone(),
                self.reading.clone(),
                self.archiver.clone(),
                self.compressor.take(),
                self.appender.take(),
                std::mem::take(&mut self.keeper),
            ));
        }
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("path", &self.path()).field("mode", &self.mode).finish_non_exhaustive()
    }
}
