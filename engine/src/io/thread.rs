//! The library's own threads.
//!
//! Each stands here with the time when it exists, and its work:
//!
//! - `firmlog-write`: For each writer. Commits for callers who did not stay, stamps, runs the wakers of futures, and
//!   checks that the log's files are still there.
//! - `firmlog-upkeep`: For each writer. Runs the machine's jobs.
//! - `firmlog-ids`: During one task on the tables of ids. Merges and rebuilds tables, and loads their filters.
//! - `firmlog-keep`: For each writer. Runs retention, ends a segment that is too old, and passes changed settings on to
//!   the writer.
//! - `firmlog-guest`: For each shared handle. Finds the host or starts it, and moves along the batches that no caller
//!   waits for.
//! - `firmlog-retire`: When a host steps down. Ends that host's threads.
//! - `firmlog-wake`: Once a future waits on a shared handle. Runs its wakers.
//! - `firmlog-host`: For the host of a shared log. Admits the guests' batches, and leads their commits.
//! - `firmlog-desk`: For a replica. Hands the guests' batches to the cluster.
//! - `firmlog-sentry`: Once in a process in which a writer dozes. Starts that writer's `firmlog-keep` again when its
//!   control file changes or a pass is due.
//! - `firmlog-watch`: Once a future, a descriptor or a claim waits for records, and another for the archive. Sleeps on
//!   the live state, and wakes them.
//! - `firmlog-group`: Once a claim has waited on a group's handle. Sleeps on the group's file, and wakes its waiting
//!   claims. They hear of appends from `firmlog-watch`.
//! - `firmlog-call`: During one of a group's async calls in Rust. Makes the blocking call.
//! - `firmlog-zstd`: While a writer has sealed segments to compress. Writes each anew, verifies the copy, and renames
//!   it.
//! - `firmlog-read`: While a reader replays a long stretch. Reads ahead. Three of them decode a compressed segment.
//! - `firmlog-read`, three more: While a reader goes a long way in reverse. Read and check the blocks of records that
//!   come next.
//! - `firmlog-alarm`: While a future or a descriptor follows up to a time. Wakes it at that time.
//! - `firmlog-fetch`: During one download. Fetches trimmed records from the archive, for a reader whose caller must not
//!   wait for the network.
//! - `firmlog-fold`: While a handle archives. Uploads records.
//! - `firmlog-survey`: Before a periodic fold. Reads the bookmarks, while `firmlog-fold` serves waiters.
//! - `firmlog-work`: Briefly, up to 16 at a time. Syncs the folders above a log that is new or has moved, and looks at
//!   many segments or bookmarks side by side.
//! - `firmlog-store`: For an archive's client. Makes the requests, so that a caller can give up on one.
//!
//! If the system refuses one of the first two threads, callers commit for themselves and run the jobs. They ask for the
//! thread again at most once a second.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};

/// Starts a thread that takes none of the host's signals.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    without_signals(|| Builder::new().name(name.to_owned()).spawn(work))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// How many threads share work that mostly waits for the drive.
#[derive(Clone, Copy)]
pub enum Width {
    /// Enough to keep the drive busy.
    Full = 16,
    /// For work that recurs beside a writer. With 4 threads, an append's 99th percentile more than doubles.
    Narrow = 2,
}

/// Runs `work` on every item, on several threads. Where the system gives no thread, this one does the work.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], width: Width, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let run = |share: &[T]| share.iter().map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let start = |share| {
            let builder = Builder::new().name("firmlog-work".to_owned());
            (share, without_signals(|| builder.spawn_scoped(scope, move || run(share))))
        };
        let started: Vec<_> = items.chunks(items.len().div_ceil(width as usize).max(1)).map(start).collect();
        let finish = |(share, thread): (_, io::Result<std::thread::ScopedJoinHandle<'_, _>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => run(share),
        };
        started.into_iter().flat_map(finish).collect()
    })
}

/// Runs `work` on a thread, and calls `meanwhile` once per `period` until that has ended. Where the system gives no
/// thread, this one does the work.
pub fn beside(name: &str, work: impl FnOnce() + Send, period: Duration, mut meanwhile: impl FnMut()) {
    let (running, end) = mpsc::channel::<()>();
    let job = Mutex::new(Some((work, running)));
    let run = || super::lock(&job).take().into_iter().for_each(|(work, _running)| work());
    std::thread::scope(|scope| {
        if without_signals(|| Builder::new().name(name.to_owned()).spawn_scoped(scope, run)).is_err() {
            run();
        }
        while end.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
            meanwhile();
        }
    })
}

/// A thread inherits the mask. Setting it from inside would leave a moment without it.
fn without_signals<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let previous = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = spawn();
    previous.thread_set_mask()?;
    thread
}

/// Waits for a thread's end, unless a waker that it called has led it here itself.
pub fn join(thread: JoinHandle<()>) {
    if thread.thread().id() != std::thread::current().id() {
        let _ = thread.join();
    }
}
