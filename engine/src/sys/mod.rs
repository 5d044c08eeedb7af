//! Memory, threads, sleeping and `fork`: what the engine needs from Linux besides files.

pub mod buffer;
pub mod descriptor;
pub mod fork;
pub mod futex;
pub mod listeners;
pub mod process;
pub mod stat;
pub mod thread;
pub mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks state that a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
