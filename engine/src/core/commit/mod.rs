//! The writer. Callers encode their batches into one open *group* under a mutex. Whoever finds the
//! [`Output`] free takes it, commits the group, and acknowledges everyone in it; batches that
//! arrive meanwhile form the next group. So a lone caller commits on its own thread, and many
//! share a sync.

mod admit;
mod background;
pub mod builder;
mod crowd;
mod encoder;
mod exclusive;
mod group;
mod head;
mod lifecycle;
mod output;
mod shared;
mod stage;

use std::collections::HashMap;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Acquire};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

pub use self::admit::Patience;
use self::crowd::Crowd;
use self::encoder::Encoder;
use self::output::Output;
use self::stage::Backlog;

use crate::core::store::folder::Folder;
use crate::format::marks::Marks;
use crate::io::futex::Bell;
use crate::io::listeners::{Listeners, Signal};
use crate::{Error, Result};

pub struct Writer {
    folder: Arc<Folder>,
    state: Mutex<State>,
    /// The last group that is durable. Its waiters read this without the mutex.
    durable_group: AtomicU64,
    /// How many threads wait in `append` for the open group. Changed under the mutex.
    callers: AtomicUsize,
    /// Rung when a group is durable, by its number's parity, so that the next group sleeps on.
    group_bells: [Bell; 2],
    /// Rung when a batch that could not go in may try again.
    room_bell: Bell,
    background_bell: Bell,
    background: Mutex<Option<JoinHandle<()>>>,
    pub listeners: Arc<Listeners>,
    signal: OnceLock<Signal>,
}

struct State {
    /// Absent while someone uses it, and after a stop or a close.
    output: Option<Box<Output>>,
    /// Absent while there is no head segment, or the holder of the output has taken this too.
    encoder: Option<Box<Encoder>>,
    backlog: Backlog,
    /// One thread has the log to itself, to roll, grow, stream or close. No batch goes in.
    exclusive: bool,
    closing: bool,

    /// The end of all that was admitted, durable or not.
    next_position: u64,
    marks: Marks,
    marks_lost: bool,
    /// The group of the last batch.
    last_group: u64,
    /// The group that last raised each mark.
    mark_groups: HashMap<String, u64>,

    /// The open group's number, first position and size.
    group: u64,
    group_start: u64,
    queued_bytes: usize,
    commits: u64,
    crowd: Crowd,
    /// No later commit vouches for the last one yet.
    unstamped: bool,

    background: Background,
    /// Space that a caller who may not block needs, and why it could not be made.
    wanted_room: Option<usize>,
    room_error: Option<(usize, Error)>,
    /// A caller who may not block was refused since room was last made.
    turned_away: bool,
    /// Something happened that the background thread is yet to announce to futures.
    news: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Background {
    Awake,
    /// It wakes for nothing but its bell.
    Asleep,
    /// The system gave no thread, so every caller commits for itself.
    Unavailable,
    /// A simulation drives it by hand.
    Manual,
}

type Guard<'a> = MutexGuard<'a, State>;

/// A batch that was admitted.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub positions: Range<u64>,
    group: u64,
}

impl Writer {
    pub fn commits(&self) -> u64 {
        self.lock().commits
    }

    /// A descriptor that is readable after every [`Writer::announce`], earlier ones included.
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        if let Some(signal) = self.signal.get() {
            return Ok(signal.fd());
        }
        let new = self.folder.signal()?;
        let signal = self.signal.get_or_init(|| new);
        if self.room_bell.rings() != 0 {
            signal.raise();
        }
        Ok(signal.fd())
    }

    /// A panic frees the mutex before [`Writer::guarded`] hears of it, and whoever gets it in between
    /// must not commit half a batch.
    #[inline]
    fn lock(&self) -> Guard<'_> {
        self.state.lock().unwrap_or_else(|poisoned| {
            self.stop_after_panic();
            poisoned.into_inner()
        })
    }

    #[cold]
    fn stop_after_panic(&self) {
        let panic = std::io::Error::other("a thread panicked");
        self.folder.stop(Error::io("append to", self.folder.disk.path(), panic));
    }

    fn is_durable(&self, group: u64) -> bool {
        self.durable_group.load(Acquire) >= group
    }

    fn bell_of(&self, group: u64) -> &Bell {
        &self.group_bells[(group % 2) as usize]
    }

    /// Sleeps until there may be room, without the mutex.
    fn wait_for_room<'a>(&'a self, state: Guard<'a>, timeout: Option<Duration>) -> Guard<'a> {
        let rings = self.room_bell.rings();
        drop(state);
        self.room_bell.wait(rings, timeout);
        self.lock()
    }

    /// Tells all who do not wait for one group that something has changed.
    fn announce(&self) {
        self.announce_without_wakers();
        self.listeners.wake_all();
    }

    /// Wakers are the host's code, which may append or close.
    fn announce_without_wakers(&self) {
        self.room_bell.ring_all();
        if let Some(signal) = self.signal.get() {
            signal.raise();
        }
    }

    /// After a stop, wherever it began: releases the locks and tells everyone. A thread that is
    /// using the output comes here again when it is done.
    pub fn let_go_if_stopped(&self) {
        if self.folder.failure().is_some() {
            let mut state = self.lock();
            (state.output, state.encoder, state.backlog) = (None, None, Backlog::default());
            let closing = state.closing;
            drop(state);
            self.group_bells.iter().chain([&self.background_bell]).for_each(Bell::ring_all);
            if closing { self.announce_without_wakers() } else { self.announce() }
        }
    }

    /// Runs `work`. A panic in it may leave a batch half encoded or a group without its leader,
    /// so it stops the handle like an I/O error.
    #[inline]
    fn guarded<T>(&self, work: impl FnOnce() -> T) -> T {
        struct StopOnPanic<'a>(&'a Writer);
        impl Drop for StopOnPanic<'_> {
            fn drop(&mut self) {
                self.0.stop_after_panic();
                self.0.let_go_if_stopped();
            }
        }
        let guard = StopOnPanic(self);
        let result = work();
        std::mem::forget(guard);
        result
    }
}

/// Runs something else that writes through the handle. If that stops it, its writer lets go too.
pub fn beside<T>(folder: &Folder, writer: Option<&Writer>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    folder.owner.check()?;
    let result = folder.keeping_open(work);
    writer.into_iter().for_each(Writer::let_go_if_stopped);
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::disk::{Disk, linux::LinuxDisk};
    use crate::{Batch, Io, Options};

    /// No caller can hold a panic between the mutex and the guard, so this one has no guard.
    #[test]
    fn whoever_gets_the_mutex_after_a_panic_appends_nothing() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = LinuxDisk::open(scratch.path(), true).unwrap();
        let (queue, reason) = disk.queue(Io::Sync).unwrap();
        let folder = Arc::new(Folder::open(Box::new(disk), true).unwrap());
        let writer = Writer::open(folder, queue, reason, &Options::new()).unwrap();
        let append = || writer.admit(&Batch::new(&["record"]), Patience::UntilDurable);
        append().unwrap();
        let panic_under_the_mutex = || {
            let _state = writer.lock();
            panic!("in the middle of a batch");
        };
        assert!(std::thread::scope(|scope| scope.spawn(panic_under_the_mutex).join()).is_err());
        assert!(matches!(append(), Err(Error::Stopped { .. })));
        assert!(matches!(writer.close(), Err(Error::Stopped { .. })));
        writer.dismiss();
    }
}
