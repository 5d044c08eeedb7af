//! All that the engine needs from Linux: files, locks, the clock, memory, threads, sleeping and `fork`.

pub mod buffer;
pub mod descriptor;
pub mod disk;
pub mod fork;
pub mod futex;
pub mod listeners;
pub mod process;
#[cfg(feature = "simulation")]
pub mod scheduled;
pub mod sentry;
pub mod shared_memory;
pub mod stat;
pub mod sync;
pub mod thread;
pub mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks state that a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
