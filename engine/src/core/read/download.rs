//! Fetching trimmed records on a thread, for a reader whose caller must not wait for the network.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::task::Waker;

use super::source::TrimmedRecords;
use crate::Result;
use crate::io::futex::Bell;
use crate::io::wait::{Deadline, check_interrupt, interruptible};
use crate::io::{lock, thread};

/// The place that has the records, and what its [`TrimmedRecords::fetch`] answered.
type Fetched = (Box<dyn TrimmedRecords>, Result<bool>);

thread_local! {
    /// The download that this thread works for. Once that is dropped, nobody wants the records.
    static OWN: OnceCell<Weak<Shared>> = const { OnceCell::new() };
}

/// One call of [`TrimmedRecords::fetch`] on a thread of its own. Dropping it interrupts the call.
pub struct Download(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    ended: Bell,
}

#[derive(Default)]
struct State {
    fetched: Option<std::thread::Result<Fetched>>,
    waker: Option<Waker>,
}

impl Download {
    /// Takes the place out of `trimmed`, unless the system refuses the thread.
    pub fn start(trimmed: &mut Option<Box<dyn TrimmedRecords>>, wanted: Range<u64>) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let (own, (sender, receiver)) = (Arc::downgrade(&shared), mpsc::channel::<Box<dyn TrimmedRecords>>());
        thread::spawn("firmlog-fetch", move || {
            OWN.with(|cell| cell.get_or_init(|| own.clone()).strong_count());
            let fetched = panic::catch_unwind(AssertUnwindSafe(move || {
                let mut trimmed = receiver.recv().expect("the place follows at once");
                let found = interruptible(is_unwanted, || trimmed.fetch(wanted));
                (trimmed, found)
            }));
            if let Some(shared) = own.upgrade() {
                shared.end(fetched);
            }
        })?;
        sender.send(trimmed.take().expect("the reader has a place")).expect("the thread waits for it");
        Ok(Self(shared))
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.0.state).fetched.is_some()
    }

    pub fn has_failed(&self) -> bool {
        matches!(lock(&self.0.state).fetched, Some(Ok((_, Err(_)))))
    }

    /// What was fetched, once the download has ended. A panic of its thread goes on in the caller.
    pub fn into_fetched(self) -> Fetched {
        let fetched = lock(&self.0.state).fetched.take().expect("the download has ended");
        fetched.unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// Sleeps until the download ends, but no longer than the deadline's slice. May return early.
    pub fn sleep(&self, deadline: Deadline) -> Result<()> {
        let rings = self.0.ended.rings();
        if !self.has_ended() {
            self.0.ended.wait(rings, deadline.slice());
        }
        check_interrupt()
    }

    /// Calls `waker` when the download ends, or now if it has ended.
    pub fn listen(&self, waker: Waker) {
        let _replaced = lock(&self.0.state).waker.replace(waker.clone());
        if self.has_ended() {
            waker.wake();
        }
    }
}

impl Shared {
    fn end(&self, fetched: std::thread::Result<Fetched>) {
        let mut state = lock(&self.state);
        state.fetched = Some(fetched);
        let waker = state.waker.take();
        // A waker is the host's code, so it runs outside the lock.
        drop(state);
        self.ended.ring_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

fn is_unwanted() -> bool {
    OWN.with(|cell| cell.get().is_some_and(|own| own.strong_count() == 0))
}
