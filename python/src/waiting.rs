//! Waiting without the GIL, and with an ear for Ctrl-C.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use firmlog::Error;
use pyo3::prelude::*;

use crate::errors::to_python;

thread_local! {
    /// What a signal handler raised during this thread's wait.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Calls the engine. Other threads run meanwhile, and a signal handler that raises ends the call.
pub fn blocking<T: Send>(py: Python<'_>, work: impl FnOnce() -> firmlog::Result<T> + Send) -> PyResult<T> {
    let result = py.detach(|| firmlog::interruptible(handler_raised, work));
    match RAISED.take() {
        Some(raised) => Err(raised),
        None => result.map_err(|error: Error| to_python(py, &error)),
    }
}

/// Lets other threads and signal handlers run for a moment.
pub fn pause(py: Python<'_>, duration: Duration) -> PyResult<()> {
    py.detach(|| std::thread::sleep(duration));
    py.check_signals()
}

fn handler_raised() -> bool {
    let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) else { return false };
    RAISED.set(Some(raised));
    true
}

/// A panic has reached Python as an exception already, so it need not poison later calls.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
