//! What concerns the whole process: panics, fork, exit, and being the `firmlog` command.

use std::ffi::OsString;
use std::io::Write;
use std::sync::{Arc, Mutex, Weak};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::read::cursor;
use crate::waiting::lock;

/// Locked only under the GIL or after the interpreter's end, so never during `os.fork`.
static LOGS: Mutex<Vec<Weak<firmlog::Log>>> = Mutex::new(Vec::new());

pub fn install_hooks(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // A panic reaches the caller as an exception. Other modules have their own copy of Rust's runtime.
    std::panic::set_hook(Box::new(|_| {}));
    let py = module.py();
    let hooks = [("after_in_child", wrap_pyfunction!(after_fork, module)?)].into_py_dict(py)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks))?;
    #[allow(unsafe_code)]
    // SAFETY: the hook touches nothing of Python's. If the table is full, the next open recovers the logs.
    unsafe {
        pyo3::ffi::Py_AtExit(Some(close_logs))
    };
    Ok(())
}

/// Python never frees what a daemon thread holds. An `atexit` handler would come too early: other
/// handlers may still append, and daemon threads would die of `ClosedError` with a traceback.
pub fn close_at_exit(_py: Python<'_>, log: &Arc<firmlog::Log>) {
    let mut logs = lock(&LOGS);
    logs.retain(|log| log.strong_count() > 0);
    logs.push(Arc::downgrade(log));
}

extern "C" fn close_logs() {
    for log in std::mem::take(&mut *lock(&LOGS)).iter().filter_map(Weak::upgrade) {
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| log.close())) {
            Ok(Ok(()) | Err(firmlog::Error::Forked)) | Err(_) => {}
            // The interpreter is gone, so this stands in for its report of an exception that nobody can catch.
            Ok(Err(error)) => {
                let _ = writeln!(
                    std::io::stderr(),
                    "firmlog: a log that was left open failed to close at exit: {error}"
                );
            }
        }
    }
}

#[pyfunction]
fn after_fork() {
    cursor::doubt_records_read_ahead();
}

/// Runs the `firmlog` command and returns its exit status.
#[pyfunction]
pub fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    // This brings back the default hook: a command may print.
    drop(std::panic::take_hook());
    py.detach(|| {
        let status = firmlog_cli::run(arguments);
        // Rust's runtime would do this at exit, but the process is Python's.
        let _ = std::io::stdout().flush();
        status
    })
}
