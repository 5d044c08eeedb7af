//! Making a new log from an archive.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use firmlog::{RestoreReport, RestoreTo, Result};

use crate::boundary::pointers::{string, text};
use crate::boundary::progress::reporter;
use crate::boundary::report::inline_string;
use crate::boundary::sized::{self, Growable, SizedOut};
use crate::boundary::{Flags, guard, invalid};
use crate::connect::open_archive;
use crate::status::firmlog_status;

/// Restores the batches that lie wholly below `before`.
pub const FIRMLOG_RESTORE_BEFORE: u32 = 1;
/// Restores the records that arrived at or before `until_ns`.
pub const FIRMLOG_RESTORE_UNTIL: u32 = 2;
/// Restores everything, and fences the archive's owner, which gets FIRMLOG_FENCED from its next fold on.
/// The new log goes on in the same archive. Records that were not archived stay behind.
pub const FIRMLOG_RESTORE_TAKE_OVER: u32 = 4;

/// How far to restore.
#[repr(C)]
pub struct firmlog_restore_options {
    /// Set this to sizeof(firmlog_restore_options).
    pub size: usize,
    /// 0 for all that the archive has, or one of FIRMLOG_RESTORE_*.
    pub flags: u32,
    /// Must be 0.
    pub reserved: u32,
    /// Needs FIRMLOG_RESTORE_BEFORE.
    pub before: u64,
    /// Needs FIRMLOG_RESTORE_UNTIL.
    pub until_ns: i64,
    /// As in firmlog_progress_options.
    pub progress:
        Option<unsafe extern "C" fn(context: *mut c_void, records: u64, total_records: u64) -> c_int>,
    pub context: *mut c_void,
}

// SAFETY: integers and nullable pointers, after `size` and without padding.
unsafe impl Growable for firmlog_restore_options {
    const NAME: &str = "firmlog_restore_options";
    const FIRST_BYTES: usize = 48;
}

impl firmlog_restore_options {
    fn translate(&self) -> Result<RestoreTo> {
        Flags::new("firmlog_restore_options.reserved", self.reserved, 0)?;
        let known = FIRMLOG_RESTORE_BEFORE | FIRMLOG_RESTORE_UNTIL | FIRMLOG_RESTORE_TAKE_OVER;
        let flags = Flags::new(Self::NAME, self.flags, known)?;
        let before = flags.field(FIRMLOG_RESTORE_BEFORE, "FIRMLOG_RESTORE_BEFORE", self.before)?;
        let until_ns = flags.field(FIRMLOG_RESTORE_UNTIL, "FIRMLOG_RESTORE_UNTIL", self.until_ns)?;
        match (before, until_ns, flags.has(FIRMLOG_RESTORE_TAKE_OVER)) {
            (None, None, false) => Ok(RestoreTo::End),
            (Some(before), None, false) => Ok(RestoreTo::Before(before)),
            (None, Some(until_ns), false) => Ok(RestoreTo::Until(until_ns)),
            (None, None, true) => Ok(RestoreTo::TakeOver),
            _ => Err(invalid("give at most one of FIRMLOG_RESTORE_*")),
        }
    }
}

/// What a restore made.
#[repr(C)]
pub struct firmlog_restore_report {
    /// Set this to sizeof(firmlog_restore_report).
    pub size: usize,
    pub earliest_position: u64,
    /// One past the new log's last record, which is where it forked.
    pub next_position: u64,
    /// 1 if the archive does not know the marks as of that position, so that the new log has lost them.
    pub marks_lost: u32,
    /// 1 if the log has a retention policy, which does not run until it is set again.
    pub retention_paused: u32,
    /// The new log's identity, and that of the log that it forked from.
    pub id: [c_char; 40],
    pub origin_id: [c_char; 40],
    /// 1 if the archive starts within the id window. The new log then refuses new ids until that loss is accepted.
    pub ids_lost: u64,
}

// SAFETY: integers, after `size` and without padding.
unsafe impl Growable for firmlog_restore_report {
    const NAME: &str = "firmlog_restore_report";
    const FIRST_BYTES: usize = 112;
}

impl From<RestoreReport> for firmlog_restore_report {
    fn from(report: RestoreReport) -> Self {
        Self {
            size: size_of::<Self>(),
            earliest_position: report.earliest_position,
            next_position: report.next_position,
            marks_lost: report.marks_lost.into(),
            retention_paused: report.retention_paused.into(),
            id: inline_string(&report.id.to_string()),
            origin_id: inline_string(&report.origin_id.to_string()),
            ids_lost: report.ids_lost.into(),
        }
    }
}

/// Makes a new log in the folder `dir` from the archive at `url`. It has whole batches, a new id, the
/// marks as of its end, no consumers, and its retention paused. It is durable when this returns
/// FIRMLOG_OK, and a failure or a crash leaves no log behind. `options` and `report` may be NULL.
///
/// Errors: FIRMLOG_EXISTS; FIRMLOG_ARCHIVE also if the archive starts later or ends earlier than was
/// asked; FIRMLOG_INTERRUPTED; FIRMLOG_NO_SPACE; FIRMLOG_LOCKED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_restore(
    url: *const c_char,
    dir: *const c_char,
    options: *const firmlog_restore_options,
    report: *mut firmlog_restore_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (url, dir, options, out) = unsafe {
            (text("url", url)?, string("dir", dir)?, sized::read(options)?, SizedOut::new(report)?)
        };
        // SAFETY: both come from the caller's options.
        let progress = unsafe { reporter(options.progress, options.context) };
        let to = options.translate()?;
        let report = open_archive(url)?.restore_with(OsStr::from_bytes(dir.to_bytes()), to, progress)?;
        if let Some(out) = out {
            out.set(&report.into());
        }
        Ok(())
    })
}
