//! Waking those who wait without a thread: futures and event loops.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Poll, Wake, Waker};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::descriptor::above_standard;
use super::fork::Process;
use super::lock;
use crate::Result;

/// How a handle tells futures and event loops that its appends have moved on.
#[derive(Default)]
pub struct News {
    pub listeners: Arc<Listeners>,
    signal: OnceLock<Signal>,
}

impl News {
    /// The descriptor, which is made at the first call. It starts readable if there `has_been_news`.
    pub fn fd(
        &self,
        make: impl FnOnce() -> Result<Signal>,
        has_been_news: impl FnOnce() -> bool,
    ) -> Result<BorrowedFd<'_>> {
        if let Some(signal) = self.signal.get() {
            return Ok(signal.fd());
        }
        let new = make()?;
        let signal = self.signal.get_or_init(|| new);
        if has_been_news() {
            signal.raise();
        }
        Ok(signal.fd())
    }

    /// Makes the descriptor readable.
    pub fn raise(&self) {
        self.signal.get().into_iter().for_each(Signal::raise);
    }
}

/// Wakers to call once, at the next event.
#[derive(Default)]
pub struct Listeners {
    wakers: Mutex<BTreeMap<u64, Waker>>,
    keys: AtomicU64,
}

impl Listeners {
    pub fn wake_all(&self) {
        // Wakers are the host's code, so they run outside the lock.
        let wakers = std::mem::take(&mut *lock(&self.wakers));
        wakers.into_values().for_each(Waker::wake);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.wakers).is_empty()
    }

    pub fn listener(self: &Arc<Self>) -> Listener {
        Listener { listeners: self.clone(), key: self.keys.fetch_add(1, Relaxed), owner: Process::current() }
    }
}

/// One place among [`Listeners`], given up on drop.
pub struct Listener {
    listeners: Arc<Listeners>,
    key: u64,
    owner: Process,
}

impl Listener {
    pub fn listen(&self, waker: Waker) {
        let _replaced = lock(&self.listeners.wakers).insert(self.key, waker);
    }

    /// Asks `check` after every event until it has an answer.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        std::future::poll_fn(|context| {
            self.owner.check()?;
            // Listening first means that no event falls between the check and the sleep.
            self.listen(context.waker().clone());
            check().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.owner.is_current() {
            let _removed = lock(&self.listeners.wakers).remove(&self.key);
        }
    }
}

/// A descriptor that is readable from [`Signal::raise`] until someone reads it.
pub struct Signal(EventFd);

impl Signal {
    pub fn new() -> io::Result<Self> {
        above_standard(|| Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?)))
    }

    pub fn raise(&self) {
        // This fails only when the counter is full, and then it is readable already.
        let _ = self.0.write(1);
    }

    pub fn reset(&self) {
        let _ = self.0.read();
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}
