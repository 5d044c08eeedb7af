//! Folding a log into its archive, and waiting for that.

use std::ffi::{c_char, c_int};
use std::os::fd::AsRawFd;
use std::time::Duration;

use crate::boundary::pointers::{Out, optional_text};
use crate::boundary::{guard, timeout};
use crate::log::{LogHandle, hold};
use crate::status::firmlog_status;

/// The longest address of an archive.
pub const FIRMLOG_MAX_URL_BYTES: usize = 2048;
const _: () = assert!(FIRMLOG_MAX_URL_BYTES == firmlog::limits::URL_BYTES);

/// Stores the archive's address in the log, and makes the archive's directory if that is missing. From
/// then on no trim, by anyone, passes what has been folded into it. Setting the same address again
/// changes nothing. A NULL `url` unsets the archive, which stays on record. Needs mode `a` or `r+`,
/// like the next two calls.
///
/// Errors: FIRMLOG_ARCHIVE also if it belongs to another log, or the store lacks conditional PUT.
/// For all three: FIRMLOG_LOCKED and FIRMLOG_STOPPED, as for firmlog_trim.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_set_archive(log: *mut LogHandle, url: *const c_char) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, url) = unsafe { (hold(log)?, optional_text("url", url)?) };
        log.set_archive(url)
    })
}

/// Folds every durable record into the archive now, and gives the archived position. `position` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_archive(log: *mut LogHandle, position: *mut u64) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, out) = unsafe { (hold(log)?, Out::optional(position)) };
        log.archive().map(|position| out.set(position))
    })
}

/// Folds now and then every `interval_ms`, on a thread, until the log is closed. Failures are retried,
/// never hold up an append, and show in firmlog_get_info. Closing does not fold: call firmlog_archive first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_start_archiver(log: *mut LogHandle, interval_ms: u64) -> firmlog_status {
    // SAFETY: the pointer is as the header demands.
    guard(|| unsafe { hold(log) }?.start_archiver(Duration::from_millis(interval_ms)))
}

/// The watermark: one past the last record that is in the archive. Without an archive it is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_archived_position(
    log: *mut LogHandle,
    position: *mut u64,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, out) = unsafe { (hold(log)?, Out::required("position", position)?) };
        log.archived_position().map(|position| out.set(position))
    })
}

/// Waits until the record at `position`, which may be only submitted, is in the archive. It is folded
/// at once, by a running archiver in any process or else by this handle, and waiters share uploads. In
/// mode `r` it needs that archiver. An outage makes it wait. A timeout of 0 starts the fold and only asks.
///
/// Errors: FIRMLOG_TIMEOUT, after which the fold goes on; FIRMLOG_ARCHIVE if the archive is known to be
/// damaged; FIRMLOG_TRIMMED or FIRMLOG_GAP if the record went before it could be folded; those of firmlog_wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_wait_archived(
    log: *mut LogHandle,
    position: u64,
    timeout_ms: i64,
) -> firmlog_status {
    // SAFETY: the pointer is as the header demands.
    guard(|| unsafe { hold(log) }?.wait_archived(position, timeout(timeout_ms)?))
}

/// A descriptor for poll or epoll. After firmlog_wait_archived has given FIRMLOG_TIMEOUT, it becomes
/// readable when the answer may be another. Read 8 bytes from it to reset it, and then ask again. It
/// never blocks, belongs to the handle, and is valid until firmlog_close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_archive_fd(log: *mut LogHandle, fd: *mut c_int) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, out) = unsafe { (hold(log)?, Out::required("fd", fd)?) };
        log.archive_fd().map(|fd| out.set(fd.as_raw_fd()))
    })
}
