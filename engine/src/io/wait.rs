//! When a wait gives up: at its deadline, or when its thread's host says so.

use std::cell::Cell;
use std::time::Duration;

use super::sync::Instant;
use crate::{Error, Result};

/// How often an interruptible wait asks.
pub const SLICE: Duration = Duration::from_millis(50);

/// Long work in the background calls this between its steps, and ends at an error.
pub type GoOn<'a> = &'a dyn Fn() -> Result<()>;

thread_local! {
    static IS_INTERRUPTED: Cell<Option<fn() -> bool>> = const { Cell::new(None) };
    static CALLERS_DEADLINE: Cell<Deadline> = const { Cell::new(Deadline::NEVER) };
}

/// Runs `work` so that its waits, for durability, for room in the queue, for a lock or for records, ask
/// `is_interrupted` every 50 ms, on this thread and while it holds up no other call. True ends the call with
/// [`Error::Interrupted`]; the handle stays usable, and a batch that was queued is still committed. On a shared
/// handle, a batch counts as queued once the host has taken it.
///
/// A sync cannot be interrupted, so on a drive that has been taking more than about 10 ms for one,
/// this thread leaves them to the log's own. This is how a language binding honours Ctrl-C.
pub fn interruptible<T>(is_interrupted: fn() -> bool, work: impl FnOnce() -> T) -> T {
    with_hook(Some(is_interrupted), work)
}

/// For work that others wait on, which the host's code must not get in the middle of.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    with_hook(None, work)
}

fn with_hook<T>(hook: Option<fn() -> bool>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<fn() -> bool>);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INTERRUPTED.set(self.0);
        }
    }
    let _restore = Restore(IS_INTERRUPTED.replace(hook));
    work()
}

#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// This deadline, or the end of `timeout` if that comes first.
    pub fn or_after(self, timeout: Option<Duration>) -> Self {
        Self(self.0.into_iter().chain(Self::after(timeout).0).min())
    }

    /// This deadline, or the one after `least` if that is later.
    pub fn at_least(self, least: Duration) -> Self {
        Self(self.0.map(|deadline| deadline.max(Instant::now() + least)))
    }

    /// How long the thread may be away before it has to look at the clock or ask its host.
    pub fn slice(self) -> Option<Duration> {
        let remaining = self.0.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        remaining.into_iter().chain(IS_INTERRUPTED.get().map(|_| SLICE)).min()
    }

    /// Runs `work` so that its waits for locks end with [`Error::Timeout`] at this deadline.
    pub fn limit<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Deadline);
        impl Drop for Restore {
            fn drop(&mut self) {
                CALLERS_DEADLINE.set(self.0);
            }
        }
        let _restore = Restore(CALLERS_DEADLINE.replace(self));
        work()
    }

    pub fn has_passed(self) -> bool {
        self.slice() == Some(Duration::ZERO)
    }
}

pub fn check_deadline() -> Result<()> {
    if CALLERS_DEADLINE.get().has_passed() { Err(Error::Timeout) } else { Ok(()) }
}

/// The host's code may run here, and may use the log.
pub fn check_interrupt() -> Result<()> {
    if IS_INTERRUPTED.get().is_some_and(|is_interrupted| Deadline::NEVER.limit(is_interrupted)) {
        Err(Error::Interrupted)
    } else {
        Ok(())
    }
}
