//! What a log says about itself. `firmlog_status` is taken, so here the engine's status is "info".

use std::ffi::c_char;
use std::ptr;

use firmlog::{Io, Status};

use crate::append::FIRMLOG_NO_TIMESTAMP;
use crate::boundary::guard;
use crate::boundary::pointers::Out;
use crate::boundary::report::{self, Arena};
use crate::failure::firmlog_range;
use crate::log::{FIRMLOG_IO_SYNC, FIRMLOG_IO_URING, LogHandle, hold};
use crate::status::firmlog_status;

/// As a figure in firmlog_info: damage hides it.
pub const FIRMLOG_UNKNOWN: u64 = u64::MAX;

/// "`source` is applied up to `value`".
#[repr(C)]
pub struct firmlog_mark_entry {
    pub source: *const c_char,
    pub value: u64,
}

/// A snapshot of a log, as `firmlog status` prints it. Times that do not exist are FIRMLOG_NO_TIMESTAMP.
#[repr(C)]
pub struct firmlog_info {
    /// How many bytes of this struct the library has. Later versions add fields at the end.
    pub size: usize,
    /// The log's identity, fixed at creation: 32 hexadecimal digits.
    pub id: *const c_char,
    pub format_version: u32,
    /// The process that is writing, or 0.
    pub writer_pid: u32,
    pub earliest_position: u64,
    pub next_position: u64,
    /// The records' own bytes between those two positions, or FIRMLOG_UNKNOWN.
    pub record_bytes: u64,
    /// The size of the log's files, preallocation included.
    pub disk_bytes: u64,
    pub segments: u64,
    pub segment_bytes: u64,
    pub oldest_arrival_ns: i64,
    pub newest_arrival_ns: i64,
    /// When the last scrub by a handle in mode `a` or `r+` ended.
    pub last_scrub_ns: i64,
    /// Records after `next_position` that a crashed writer left and this handle may not recover.
    pub unproven_records: u64,
    /// Commits made through this handle, each behind one sync.
    pub commits: u64,
    /// FIRMLOG_IO_URING or FIRMLOG_IO_SYNC: what the live writer uses, or else what this handle would.
    pub io: u32,
    /// 0 where the file system refuses O_DIRECT, else 1.
    pub io_direct: u32,
    /// Why that back end was chosen.
    pub io_reason: *const c_char,
    /// Why this handle has stopped, or NULL.
    pub stopped: *const c_char,
    /// Every mark, sorted by source.
    pub marks: *const firmlog_mark_entry,
    pub mark_count: usize,
    /// Known damage, in words.
    pub damage: *const *const c_char,
    pub damage_count: usize,
    /// Positions whose loss was accepted.
    pub gaps: *const firmlog_range,
    pub gap_count: usize,
}

fn hand_out(status: &Status) -> *mut firmlog_info {
    let mut arena = Arena::default();
    let marks = status.marks.iter();
    let marks =
        marks.map(|(source, value)| firmlog_mark_entry { source: arena.string(source), value: *value });
    let marks = marks.collect();
    let info = firmlog_info {
        size: size_of::<firmlog_info>(),
        id: arena.string(status.id.to_string()),
        format_version: status.format_version,
        writer_pid: status.writer_pid.unwrap_or(0),
        earliest_position: status.earliest_position,
        next_position: status.next_position,
        record_bytes: status.record_bytes.unwrap_or(FIRMLOG_UNKNOWN),
        disk_bytes: status.disk_bytes,
        segments: status.segments,
        segment_bytes: status.segment_bytes,
        oldest_arrival_ns: status.oldest_arrival_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
        newest_arrival_ns: status.newest_arrival_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
        last_scrub_ns: status.last_scrub_ns.unwrap_or(FIRMLOG_NO_TIMESTAMP),
        unproven_records: status.unproven_records,
        commits: status.commits,
        io: if status.io.backend == Io::Uring { FIRMLOG_IO_URING } else { FIRMLOG_IO_SYNC },
        io_direct: status.io.direct.into(),
        io_reason: arena.string(&status.io.reason),
        stopped: status.stopped.as_ref().map_or(ptr::null(), |cause| arena.string(cause)),
        marks: arena.list(marks),
        mark_count: status.marks.len(),
        damage: arena.strings(&status.damage),
        damage_count: status.damage.len(),
        gaps: arena.list(status.gaps.iter().map(Into::into).collect()),
        gap_count: status.gaps.len(),
    };
    arena.hand_out(info)
}

/// The log's status: what it holds, who writes to it and how. It reads the start of every segment,
/// and works on a stopped handle too. The snapshot and all it points to are valid until
/// firmlog_info_free, on any thread and after the log is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_get_info(
    log: *mut LogHandle,
    info: *mut *mut firmlog_info,
) -> firmlog_status {
    guard(|| {
        // SAFETY: the pointers are as the header demands.
        let (log, out) = unsafe { (hold(log)?, Out::required("info", info)?) };
        log.status().map(|status| out.set(hand_out(&status)))
    })
}

/// Frees a snapshot. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn firmlog_info_free(info: *mut firmlog_info) {
    // SAFETY: the pointer is as the header demands.
    unsafe { report::free(info) }
}
