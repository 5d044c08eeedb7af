//! Waiting without the GIL, and with an ear for Ctrl-C.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use firmlog::{Error, Progress};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::arguments::{Object, duration, optional, wrong_type};
use crate::errors::to_python;
use crate::reports;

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

/// Like [`blocking`], for long work that tells `progress` how far it is. What that raises ends the work.
pub fn with_progress<T: Send>(
    py: Python<'_>,
    progress: Option<&Object<'_>>,
    work: impl FnOnce(&mut dyn FnMut(Progress) -> ControlFlow<()>) -> firmlog::Result<T> + Send,
) -> PyResult<T> {
    if let Some(progress) = progress.filter(|progress| !progress.is_callable()) {
        return Err(wrong_type("progress", "a function", progress, ""));
    }
    let progress = progress.map(Bound::as_unbound);
    let tell = |py: Python<'_>, done| {
        py.check_signals()?;
        let Some(progress) = progress else { return Ok(()) };
        progress.call1(py, (reports::progress(py, done)?,)).map(drop)
    };
    let mut raised: Option<PyErr> = None;
    let result = blocking(py, || {
        work(&mut |done| {
            raised = raised.take().or_else(|| with_gil(|py| tell(py, done)).and_then(Result::err));
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    raised.map_or(result, Err)
}

/// A timeout for an event loop to keep. One that no loop could time is for ever.
#[pyfunction]
pub fn timeout_seconds(timeout: Option<&Object<'_>>) -> PyResult<Option<f64>> {
    let timeout = optional("timeout", timeout, duration)?;
    Ok(timeout
        .filter(|timeout| u32::try_from(timeout.as_secs()).is_ok())
        .map(|timeout| timeout.as_secs_f64()))
}

/// Lets other threads and signal handlers run for a moment.
pub fn pause(py: Python<'_>, duration: Duration) -> PyResult<()> {
    py.detach(|| std::thread::sleep(duration));
    py.check_signals()
}

/// Takes the GIL, unless the interpreter is ending. pyo3 alone would go by its own count, which is wrong
/// when we have called Python code that has called a library that has released the GIL and called us.
#[allow(unsafe_code)]
pub fn with_gil<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    struct Held(ffi::PyGILState_STATE);
    impl Drop for Held {
        fn drop(&mut self) {
            // SAFETY: this undoes the call below, on the same thread.
            unsafe { ffi::PyGILState_Release(self.0) }
        }
    }
    // SAFETY: the question needs no GIL. Its answer turns to no as finalisation begins, and until then
    // any thread may ensure the GIL, whether or not it has it.
    let _held = unsafe { (ffi::Py_IsInitialized() != 0).then(|| Held(ffi::PyGILState_Ensure())) }?;
    // The engine's hook for signals is that of the call which this Python code interrupts. A call from
    // here that sets none of its own holds a turn or is closing, and must not run further handlers.
    firmlog::interruptible(|| false, || Python::try_attach(work))
}

fn handler_raised() -> bool {
    let Some(Err(raised)) = with_gil(|py| py.check_signals()) else { return false };
    RAISED.set(Some(raised));
    true
}

/// A panic has reached Python as an exception already, so it need not poison later calls.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
