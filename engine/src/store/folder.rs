//! One handle's access to a log's folder, and whether that handle still works.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::board::{Board, Glance, Word};
use super::cell::Cell;
use super::create;
use super::named::{Named, unless_missing};
use crate::disk::{Access, Buffer, Caching, Disk, Lock};
use crate::format::control::{self, Control};
use crate::format::names;
use crate::sys::fork::Process;
use crate::sys::listeners::Signal;
use crate::{Error, Result};

pub struct Folder {
    pub disk: Box<dyn Disk>,
    pub owner: Process,
    pub board: Board,
    /// One past the last record that this handle's writer has made durable.
    pub acknowledged: AtomicU64,
    control: Named,
    failure: OnceLock<Arc<Error>>,
    closed: AtomicBool,
    sleepers: AtomicUsize,
}

impl Folder {
    pub fn open(disk: Box<dyn Disk>, create: bool) -> Result<Self> {
        Ok(Self {
            control: create::open_control(&*disk, create)?,
            disk,
            owner: Process::current(),
            board: Board::default(),
            acknowledged: AtomicU64::new(0),
            failure: OnceLock::new(),
            closed: AtomicBool::new(false),
            sleepers: AtomicUsize::new(0),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.disk.path().join(name)
    }

    pub fn open_file(&self, name: &str, access: Access) -> Result<Named> {
        Named::open(&*self.disk, name, access, Caching::Direct)
    }

    /// `None` if there is no such file.
    pub fn find_file(&self, name: &str, access: Access) -> Result<Option<Named>> {
        unless_missing(self.open_file(name, access))
    }

    /// Succeeds if the file is gone already.
    pub fn remove(&self, name: &str) -> Result<()> {
        let removed = self.disk.remove(name).map_err(|error| Error::io("remove", &self.path(name), error));
        unless_missing(removed).map(drop)
    }

    /// False if there is no file `from`.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let renamed =
            self.disk.rename(from, to).map_err(|error| Error::allocating("rename", &self.path(from), error));
        Ok(unless_missing(renamed)?.is_some())
    }

    pub fn sync(&self) -> Result<()> {
        self.vital(self.disk.sync_folder().map_err(|error| Error::io("sync", self.disk.path(), error)))
    }

    /// The first position of every segment file, in order.
    pub fn list_segments(&self) -> Result<Vec<u64>> {
        list_segments(&*self.disk)
    }

    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        Buffer::new(bytes).map_err(|error| Error::io("get memory for", self.disk.path(), error))
    }

    pub fn signal(&self) -> Result<Signal> {
        Signal::new().map_err(|error| Error::io("make a descriptor for", self.disk.path(), error))
    }

    /// The control file's last value that is certainly durable.
    pub fn read_control(&self) -> Result<Control> {
        let cell = Cell::load(&self.control, control::MAGIC, control::COPY_BYTES)?;
        self.decode_control(cell.durable())
    }

    /// The control file's value once an interrupted update is finished.
    pub fn read_newest_control(&self) -> Result<Control> {
        self.decode_control(Cell::load(&self.control, control::MAGIC, control::COPY_BYTES)?.newest())
    }

    pub fn decode_control(&self, bytes: &[u8]) -> Result<Control> {
        Control::decode(bytes).ok_or_else(|| self.control.corrupt(0..0, "its contents make no sense"))
    }

    pub fn is_direct(&self) -> Result<bool> {
        Ok(self.control.metadata()?.direct)
    }

    /// What a copy of the folder does not share.
    pub fn identity(&self) -> Result<u64> {
        Ok(self.control.metadata()?.identity)
    }

    /// The process in which an archiver runs on a cadence.
    pub fn archiver(&self) -> Result<Option<u32>> {
        self.control.holder(Lock::Archiver)
    }

    /// The process whose writer has the log open.
    pub fn live_writer(&self) -> Result<Option<u32>> {
        self.control.holder(Lock::Live)
    }

    /// Passes on the result of a write or a sync. A failure stops the handle for good, because
    /// after one the kernel may show bytes that the drive does not have.
    pub fn vital<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|cause| Error::Stopped { cause: self.stop(cause) })
    }

    /// Returns the first failure, which is this one unless the handle had stopped before.
    pub fn stop(&self, cause: Error) -> Arc<Error> {
        let first = self.failure.get_or_init(|| Arc::new(cause)).clone();
        self.rouse_sleepers();
        first
    }

    #[inline]
    pub fn failure(&self) -> Option<&Arc<Error>> {
        self.failure.get()
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.rouse_sleepers();
    }

    /// Whether the handle may read.
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.owner.check()?;
        if self.closed.load(SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    /// Whether the handle may write.
    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.check_open()?;
        self.failure().map_or(Ok(()), |cause| Err(Error::stopped(cause)))
    }

    /// Sleeps until that word of the board is no longer as it was `since`, or the handle ends. May return early.
    pub fn sleep(&self, word: Word, since: Glance, timeout: Option<Duration>) -> Result<()> {
        self.sleepers.fetch_add(1, SeqCst);
        let running = self.check_running();
        if running.is_ok() {
            self.board.wait(&*self.disk, word, since.word(word), timeout);
        }
        self.sleepers.fetch_sub(1, SeqCst);
        running
    }

    /// A handle may lack the right to change the pulse, so one wake can miss a thread that is
    /// just falling asleep.
    fn rouse_sleepers(&self) {
        while self.sleepers.load(SeqCst) > 0 {
            self.board.wake_all();
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

pub fn list_segments(disk: &dyn Disk) -> Result<Vec<u64>> {
    let names = disk.list().map_err(|error| Error::io("list", disk.path(), error))?;
    let mut segments: Vec<u64> = names.iter().filter_map(|name| names::parse_segment(name)).collect();
    segments.sort_unstable();
    Ok(segments)
}
