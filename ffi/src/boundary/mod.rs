//! What all entry points share: checked pointers, structs that grow, and the stop for panics.

pub mod pointers;
pub mod progress;
pub mod report;
pub mod sized;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use firmlog::{Error, Result};

use crate::failure;
use crate::log::FIRMLOG_FOREVER;
use crate::status::firmlog_status::{self, FIRMLOG_OK};

/// Runs the body of an entry point. An error or a panic becomes a status and this thread's last failure.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<()>) -> firmlog_status {
    guard_status(|| body().map(|()| FIRMLOG_OK))
}

/// Like [`guard`], for a body with more than one good answer.
#[inline]
pub fn guard_status(body: impl FnOnce() -> Result<firmlog_status>) -> firmlog_status {
    // A writer that a panic has passed through stops itself, so no broken state is used again.
    panic::catch_unwind(AssertUnwindSafe(|| body().unwrap_or_else(failure::remember)))
        .unwrap_or_else(failure::remember_panic)
}

/// Keeps panics off standard error. The library has its own copy of Rust's runtime, so a host's hook stays.
pub fn silence_panics() {
    // Not a `Once`, which a fork in its middle would leave locked in the child.
    static SILENT: AtomicBool = AtomicBool::new(false);
    if !SILENT.load(Relaxed) {
        panic::set_hook(Box::new(|_| {}));
        SILENT.store(true, Relaxed);
    }
}

#[cold]
pub fn invalid(complaint: impl Into<String>) -> Error {
    Error::InvalidArgument(complaint.into())
}

#[inline]
pub fn timeout(timeout_ms: i64) -> Result<Option<Duration>> {
    named_timeout("timeout_ms", timeout_ms)
}

#[inline]
pub fn named_timeout(name: &str, timeout_ms: i64) -> Result<Option<Duration>> {
    match timeout_ms {
        0.. => Ok(Some(Duration::from_millis(timeout_ms.unsigned_abs()))),
        FIRMLOG_FOREVER => Ok(None),
        _ => Err(invalid(format!("{name} is {timeout_ms}; give 0 or more, or -1 to wait for ever"))),
    }
}

/// Rounded down.
pub fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// A flag word without unknown bits.
#[derive(Clone, Copy)]
pub struct Flags(u32);

impl Flags {
    pub fn new(name: &str, flags: u32, known: u32) -> Result<Self> {
        match flags & !known {
            0 => Ok(Self(flags)),
            unknown => Err(invalid(format!("{name} has the unknown flag {unknown:#x}"))),
        }
    }

    pub fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    /// A field for which 0 is a real value, so that a flag must say whether it counts.
    pub fn field<T: Default + PartialEq>(self, flag: u32, flag_name: &str, value: T) -> Result<Option<T>> {
        if value != T::default() && !self.has(flag) {
            return Err(invalid(format!("a field is set that counts only with {flag_name}; add that flag")));
        }
        Ok(self.has(flag).then_some(value))
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_prints_nothing() {
        const CHILD: &str = "FIRMLOG_TEST_PANIC";
        if std::env::var_os(CHILD).is_some() {
            // A program's first call is an open, whatever comes of it.
            // SAFETY: null pointers are refused.
            unsafe { crate::log::firmlog_open(std::ptr::null(), std::ptr::null(), std::ptr::null_mut()) };
            let status = guard(|| panic!("a broken invariant"));
            // SAFETY: the message lives until this thread's next failure.
            return println!("{status:?} {:?}", unsafe { CStr::from_ptr(failure::firmlog_last_error()) });
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args(["a_panic_becomes", "--nocapture"]).env(CHILD, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("FIRMLOG_INTERNAL") && said.contains("a broken invariant"), "{said}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    }
}
