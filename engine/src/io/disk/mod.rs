//! The one door to files, the clock and randomness. Tests put a simulated disk behind it.

pub(crate) mod backend;
pub(crate) mod linux;
mod linux_descriptor;
mod linux_file;
mod linux_lock;
mod linux_sockets;
mod ownership;
mod plain;
mod ring;
pub mod sockets;

use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use crate::format::root::Home;
pub use crate::io::buffer::Buffer;
use crate::{Io, Result};

/// A log's folder, and the machine around it.
pub trait Disk: Send + Sync {
    /// The folder, for messages.
    fn path(&self) -> &Path;
    /// Opens a file of the folder.
    fn open(&self, name: &str, access: Access, caching: Caching) -> io::Result<Arc<dyn File>>;
    /// A folder within this one, made with the same owner and permissions if `create` asks for that.
    fn subfolder(&self, name: &str, create: bool) -> io::Result<Box<dyn Disk>>;
    /// The same folder again, to be closed apart from this one.
    fn duplicate(&self) -> io::Result<Box<dyn Disk>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// A way to the other processes that share the log.
    fn sockets(&self) -> io::Result<Arc<dyn sockets::Sockets>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The names in the folder, in any order.
    fn list(&self) -> io::Result<Vec<String>>;
    /// The length of a file, without opening it.
    fn length(&self, name: &str) -> io::Result<u64> {
        Ok(self.open(name, Access::Read, Caching::Direct)?.metadata()?.bytes)
    }
    /// Where the folder is.
    fn home(&self) -> io::Result<Home> {
        Ok(Home::default())
    }
    /// Says where the log's writer last had its folder. Elsewhere, a file with several names is not written to.
    fn note_home(&self, _home: Home) {}
    /// Renames a file, replacing any that has the new name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file a second name, which must be free. False if the file system has no hard links.
    fn link(&self, _from: &str, _to: &str) -> io::Result<bool> {
        Ok(false)
    }
    /// Removes a name.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the folder's creations, renames and removals durable.
    fn sync_folder(&self) -> io::Result<()>;
    /// Makes the entries that lead to the folder durable.
    fn sync_ancestors(&self) -> io::Result<()>;
    /// Sets up the back end for commits, and says why it was chosen.
    fn queue(&self, io: Io) -> Result<(Box<dyn Queue>, String)>;
    /// How much room an ordinary user has left, if the file system says.
    fn free_bytes(&self) -> Option<u64> {
        None
    }
    /// Whether the path that this folder was opened by now leads to another one that has a file `name`.
    fn is_displaced_by(&self, _name: &str) -> bool {
        false
    }
    /// Closes the folder, and the files that were opened from it for reading, whoever still has them.
    fn close(&self) {}
    /// Nanoseconds since the Unix epoch.
    fn now_ns(&self) -> i64;
    /// A number that nobody can predict.
    fn random(&self) -> u64;
    /// False where a run must be reproducible: the caller then drives background work itself.
    fn allows_threads(&self) -> bool;
}

/// The real folder at `path`, made if it is missing, for a test that watches the calls to it.
#[cfg(feature = "simulation")]
pub fn real(path: &Path) -> Result<Box<dyn Disk>> {
    Ok(Box::new(linux::LinuxDisk::open(path, true)?))
}

/// What an open file may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read, and ask who holds a lock.
    Read,
    /// Also write and lock.
    Write,
    /// Like `Write`, and create the file if it is missing.
    Create,
    /// Only lock.
    Locks,
    /// Like `Locks`, and create the file if it is missing, so that only those who may write can open it.
    CreateForLocks,
}

/// Whether a file's bytes go through the page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// They bypass it. Offsets, lengths and memory are aligned to 4 KiB.
    Direct,
    /// They go through it, with any alignment.
    Cached,
}

/// Locks, each held until its file is dropped or its process is gone. Their numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// The right to append.
    Writer,
    /// The sign that a writer has finished opening, so what it publishes can be believed.
    Live,
    /// The right to change the settings. On a bookmark or on a new control file, the right to change that.
    Change,
    /// Ring writes to this segment may be in flight. It outlives a killed process until they have landed.
    InFlight,
    /// The sign that an archiver runs on a cadence, and answers requests. It keeps no other out.
    Archiver,
    /// The right to rebuild segments.
    Repair,
    /// The right to change the root.
    Root,
    /// The right to compress segments.
    Compress,
    /// The right to trim.
    Trim,
    /// Keeps others from taking `Trim`. It is shared, and needs no write access.
    NoTrim,
    /// Likewise for `Change`, under which firmlog 0.1 trims.
    NoChange,
    /// An exclusive writer has it, and so keeps shared handles out.
    Exclusive,
    /// The right to be the host of a shared log.
    Host,
    /// The right to be the log's caretaker.
    Care,
    /// The first claim to be the host.
    Heir,
    /// Keeps others from taking `Exclusive`. Every shared handle has it.
    NoExclusive,
    /// The right to add to a group's journal. It is taken thousands of times a second.
    Journal,
    /// The sign that a commit to a group's journal is being synced.
    Syncing,
}

/// The process that has a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its id, unless it runs in another container, where the same number means another process.
    pub pid: Option<u32>,
}

/// What the file system knows about a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metadata {
    /// Its length.
    pub bytes: u64,
    /// How many names it has.
    pub links: u64,
    /// Whether it was opened for direct I/O.
    pub direct: bool,
    /// It stays with the file through renames and restarts, and a copy has another.
    pub identity: u64,
    /// When it was created, if the file system knows.
    pub born_ns: Option<i64>,
    /// When it was last written to, if the file system knows.
    pub modified_ns: Option<i64>,
}

impl Metadata {
    /// Whether `identity` is this file's. A firmlog 0.1 that was built with musl left the birth time out.
    pub fn has_identity(&self, identity: u64) -> bool {
        [self.identity, self.identity ^ self.born_ns.unwrap_or(0) as u64].contains(&identity)
    }
}

/// An open file.
pub trait File: Send + Sync {
    /// Fills `buffer`, or as much of it as the file has. Returns the count.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes some of `bytes`, and returns how many.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// Makes completed writes and the length durable. A failure must never be retried.
    fn sync(&self) -> io::Result<()>;
    /// Reserves space, and lengthens the file to `bytes` if it is shorter.
    fn allocate(&self, bytes: u64) -> io::Result<()>;
    /// Shortens the file.
    fn truncate(&self, bytes: u64) -> io::Result<()>;
    /// Its length and more.
    fn metadata(&self) -> io::Result<Metadata>;
    /// How many names it has. Asking for its times too would make the next write store new ones.
    fn links(&self) -> io::Result<u64> {
        Ok(self.metadata()?.links)
    }
    /// Asks the kernel to cache no more of it than is read, and in single pages.
    fn avoid_read_ahead(&self) {}
    /// Takes a lock, unless another open file has it.
    fn try_lock(&self, lock: Lock) -> io::Result<bool>;
    /// Gives up [`Lock::Journal`] or [`Lock::Syncing`].
    fn unlock(&self, lock: Lock);
    /// Who has this lock through another open file. Shared locks do not count, since any reader can take one.
    fn holder(&self, lock: Lock) -> io::Result<Option<Holder>>;
    /// Sleeps while the word at `offset` in the first two blocks is `seen`. May return early.
    fn wait(&self, offset: usize, seen: u32, timeout: Option<Duration>);
    /// Ends the sleep of everyone, in any process, who waits on that word.
    fn wake_all(&self, offset: usize);
    /// Ends the sleep of at least one of them.
    fn wake_one(&self, offset: usize) {
        self.wake_all(offset);
    }
    /// The kernel's descriptor, if there is one. That of a segment that is open for writing lasts until `self` is
    /// dropped or released.
    fn fd(&self) -> Option<RawFd>;
    /// Gives up the locks and the descriptor, if the file is called `name`. The next call opens it again. If that name
    /// no longer leads to it by then, it behaves like an empty file without a name that cannot be written.
    fn release(&self, _name: &str) {}

    /// Writes all of `bytes`.
    fn write_all_at(&self, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.write_at(bytes, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => (bytes, offset) = (&bytes[written..], offset + written as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The first `len` bytes of `buffer`, bound for `offset`.
pub struct Write {
    /// Owned, so that it outlives the kernel's use of it.
    pub buffer: Buffer,
    /// How much of it to write.
    pub len: usize,
    /// Where in the file.
    pub offset: u64,
}

/// Writes that may run side by side. A thread pops all that it pushed before it moves on.
pub trait Queue: Send {
    /// Which back end this is.
    fn backend(&self) -> Io;
    /// Adds a write, which need not start yet.
    fn push(&mut self, file: &Arc<dyn File>, write: Write);
    /// Starts what was pushed, without waiting for it.
    fn start(&mut self);
    /// Waits until the oldest write has completed in full or failed. `None` if there is none.
    fn pop(&mut self) -> Option<(Buffer, io::Result<()>)>;
    /// Gives back what it has from the kernel until the next push. Nothing is queued.
    fn release(&mut self) {}
}
