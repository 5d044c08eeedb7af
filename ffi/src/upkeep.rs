//! Verifying and pruning an archive, and repairing a log from it.

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;

use firmlog::{ArchiveReport, Prune, PruneReport};

use crate::append::FIRMLOG_NO_TIMESTAMP;
use crate::boundary::pointers::{Out, text};
use crate::boundary::progress::reporter;
use crate::boundary::report::{self, Arena, inline_string};
use crate::boundary::sized::{self, Growable, SizedOut};
use crate::boundary::{Flags, guard};
use crate::connect::open_archive;
use crate::failure::firmlog_range;
use crate::log::{LogHandle, hold};
use crate::scrub::FIRMLOG_REPAIR_DRY_RUN;
use crate::status::firmlog_status;

/// Reports what a prune would drop, and drops nothing.
pub const FIRMLOG_PRUNE_DRY_RUN: u32 = 1;
/// Lets firmlog_prune also drop records that the log still has or that a consumer holds.
pub const FIRMLOG_PRUNE_FORCE: u32 = 2;

/// How to follow a verification, a repair or a backup.
#[repr(C)]
pub struct firmlog_progress_options {
    /// Set this to sizeof(firmlog_progress_options).
    pub size: usize,
    /// Unless NULL, called now and then on the caller's thread. An answer other than 0 ends the call with
    /// FIRMLOG_INTERRUPTED. It must not throw.
    pub progress:
        Option<unsafe extern "C" fn(context: *mut c_void, records: u64, total_records: u64) -> c_int>,
    pub context: *mut c_void,
}

// SAFETY: an integer and nullable pointers, without padding.
unsafe impl Growable for firmlog_progress_options {
    const NAME: &str = "firmlog_progress_options";
    const FIRST_BYTES: usize = 24;
}

/// What an archive holds. It is sound if `finding_count` is 0.
#[repr(C)]
pub struct firmlog_archive_report {
    /// How many bytes of this struct the library has. Later versions add fields at the end.
    pub size: usize,
    /// The log that it belongs to now, or NULL if damage hides that.
    pub id: *const c_char,
    pub earliest_position: u64,
    pub next_position: u64,
    /// Both are FIRMLOG_NO_TIMESTAMP if it has no record.
    pub oldest_arrival_ns: i64,
    pub newest_arrival_ns: i64,
    /// The intact objects, and their size.
    pub objects: u64,
    pub bytes: u64,
    /// Positions that the log had given up before they were folded.
    pub gaps: *const firmlog_range,
    pub gap_count: usize,
    /// Each missing or damaged object, in words.
    pub findings: *const *const c_char,
    pub finding_count: usize,
}

fn hand_out(found: &ArchiveReport) -> *mut firmlog_archive_report {
    let mut arena = Arena::default();
    let report = firmlog_archive_report {
        size: size_of::<firmlog_archive_report>(),
        id: arena.optional_string(found.id.map(|id| id.to_string())),
        earliest_position: found.earliest_position,
        next_position: found.next_position,
        oldest_arrival_ns: found.oldest_arrival_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
        newest_arrival_ns: found.newest_arrival_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
        objects: found.objects,
        bytes: found.bytes,
        gaps: arena.list(found.gaps.iter().map(Into::into).collect()),
        gap_count: found.gaps.len(),
        findings: arena.strings(found.findings.iter().map(ToString::to_string)),
        finding_count: found.findings.len(),
    };
    arena.hand_out(report)
}

/// Reads and checks every object of the log's archive. Finding damage is no failure. In modes `a` and
/// `r+` it is put on record, and holds every trim until a later call finds none. `options` may be NULL.
/// The report and all it points to are valid until firmlog_archive_report_free.
///
/// Errors: FIRMLOG_INTERRUPTED; FIRMLOG_LOCKED or FIRMLOG_STOPPED while storing the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_verify_archive(
    log: *mut LogHandle,
    options: *const firmlog_progress_options,
    report: *mut *mut firmlog_archive_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, progress, out) = unsafe {
            let options = sized::read(options)?;
            (hold(log)?, reporter(options.progress, options.context), Out::required("report", report)?)
        };
        log.verify_archive(progress).map(|found| out.set(hand_out(&found)))
    })
}

/// Like firmlog_verify_archive, without the log. So it cannot tell whether the newest objects are missing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_verify_archive_at(
    url: *const c_char,
    options: *const firmlog_progress_options,
    report: *mut *mut firmlog_archive_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (url, progress, out) = unsafe {
            let options = sized::read(options)?;
            (text("url", url)?, reporter(options.progress, options.context), Out::required("report", report)?)
        };
        open_archive(url)?.verify(progress).map(|found| out.set(hand_out(&found)))
    })
}

/// Frees a verification's report. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_archive_report_free(report: *mut firmlog_archive_report) {
    // SAFETY: the pointer is as the header demands.
    unsafe { report::free(report) }
}

/// What a prune did, or would do.
#[repr(C)]
pub struct firmlog_prune_report {
    /// Set this to sizeof(firmlog_prune_report).
    pub size: usize,
    /// Where the archive starts now.
    pub earliest_position: u64,
    pub removed_objects: u64,
    /// What kept firmlog_prune from dropping more: "log", "consumer:NAME", or "ids" if a restore would need
    /// ids that are within the id window. Empty if nothing did.
    pub limited_by: [c_char; 144],
}

// SAFETY: integers, after `size` and without padding.
unsafe impl Growable for firmlog_prune_report {
    const NAME: &str = "firmlog_prune_report";
    const FIRST_BYTES: usize = 24;
}

impl From<PruneReport> for firmlog_prune_report {
    fn from(report: PruneReport) -> Self {
        Self {
            size: size_of::<Self>(),
            earliest_position: report.earliest_position,
            removed_objects: report.removed_objects,
            limited_by: inline_string(&report.limited_by.map(|limit| limit.to_string()).unwrap_or_default()),
        }
    }
}

/// Drops the objects of the log's archive whose records all arrived more than `max_age_ms` ago. It keeps
/// every record that the log still has or that a consumer holds. The last object always stays, and what
/// remains still restores. `flags` is any of FIRMLOG_PRUNE_*; to force a real prune, the log must not be
/// open in FIRMLOG_MODE_READ. `report` may be NULL.
///
/// Errors: FIRMLOG_INVALID_ARGUMENT if the log has no archive; FIRMLOG_FENCED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_prune(
    log: *mut LogHandle,
    max_age_ms: u64,
    flags: u32,
    report: *mut firmlog_prune_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, out) = unsafe { (hold(log)?, SizedOut::new(report)?) };
        let flags = Flags::new("the prune", flags, FIRMLOG_PRUNE_DRY_RUN | FIRMLOG_PRUNE_FORCE)?;
        let prune = Prune::new(Duration::from_millis(max_age_ms))
            .dry_run(flags.has(FIRMLOG_PRUNE_DRY_RUN))
            .force(flags.has(FIRMLOG_PRUNE_FORCE));
        let done = log.prune_archive(prune)?;
        if let Some(out) = out {
            out.set(&done.into());
        }
        Ok(())
    })
}

/// Like firmlog_prune, for an archive whose log is gone. It cannot know what a log keeps, and goes by age
/// alone. `flags` is 0 or FIRMLOG_PRUNE_DRY_RUN. `report` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_prune_archive(
    url: *const c_char,
    max_age_ms: u64,
    flags: u32,
    report: *mut firmlog_prune_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (url, out) = unsafe { (text("url", url)?, SizedOut::new(report)?) };
        let dry_run = Flags::new("the prune", flags, FIRMLOG_PRUNE_DRY_RUN)?.has(FIRMLOG_PRUNE_DRY_RUN);
        let done = open_archive(url)?.prune(Duration::from_millis(max_age_ms), dry_run)?;
        if let Some(out) = out {
            out.set(&done.into());
        }
        Ok(())
    })
}

/// What firmlog_repair_from_archive did, or would do.
#[repr(C)]
pub struct firmlog_heal_report {
    /// How many bytes of this struct the library has. Later versions add fields at the end.
    pub size: usize,
    /// The positions that can be read again, former gaps among them.
    pub healed: *const firmlog_range,
    pub healed_count: usize,
    /// The damaged positions that the archive does not have.
    pub damaged: *const firmlog_range,
    pub damaged_count: usize,
    /// How many segments were written anew.
    pub segments: u64,
}

/// Scrubs the log, and takes what is damaged or in a gap from the archive, also beside a live writer.
/// Needs mode `a` or `r+`. `flags` is 0 or FIRMLOG_REPAIR_DRY_RUN. `options` may be NULL, and its
/// progress is that of the scrub. The report is valid until firmlog_heal_report_free.
///
/// Errors: FIRMLOG_INTERRUPTED; FIRMLOG_NO_SPACE; FIRMLOG_LOCKED; FIRMLOG_STOPPED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_repair_from_archive(
    log: *mut LogHandle,
    flags: u32,
    options: *const firmlog_progress_options,
    report: *mut *mut firmlog_heal_report,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, progress, out) = unsafe {
            let options = sized::read(options)?;
            (hold(log)?, reporter(options.progress, options.context), Out::required("report", report)?)
        };
        let flags = Flags::new("the repair", flags, FIRMLOG_REPAIR_DRY_RUN)?;
        let done = log.repair_from_archive(flags.has(FIRMLOG_REPAIR_DRY_RUN), progress)?;
        let mut arena = Arena::default();
        let report = firmlog_heal_report {
            size: size_of::<firmlog_heal_report>(),
            healed: arena.list(done.healed.iter().map(Into::into).collect()),
            healed_count: done.healed.len(),
            damaged: arena.list(done.damaged.iter().map(Into::into).collect()),
            damaged_count: done.damaged.len(),
            segments: done.segments,
        };
        out.set(arena.hand_out(report));
        Ok(())
    })
}

/// Frees the report of a repair from the archive. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_heal_report_free(report: *mut firmlog_heal_report) {
    // SAFETY: the pointer is as the header demands.
    unsafe { report::free(report) }
}
