//! The library's own threads.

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

/// Runs `work` on every item, on up to 16 threads. Where the system gives no thread, this one does the work.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const THREADS: usize = 16;
    let run = |share: &[T]| share.iter().map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let start = |share| {
            let builder = Builder::new().name("firmlog-work".to_owned());
            (share, without_signals(|| builder.spawn_scoped(scope, move || run(share))))
        };
        let started: Vec<_> = items.chunks(items.len().div_ceil(THREADS).max(1)).map(start).collect();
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
