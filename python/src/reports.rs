//! The engine's reports as the dataclasses of `firmlog/_reports.py`.

use std::ops::Range;

use firmlog::{
    ConsumerStatus, Lag, Pending, Progress, RepairReport, RetentionStatus, ScrubReport, Status, TrimReport,
};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arguments::Object;
use crate::errors::{range, to_python};

macro_rules! report {
    ($py:ident, $class:literal, $($field:ident = $value:expr),+ $(,)?) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), $value)?;)+
        $py.import("firmlog._reports")?.getattr($class)?.call((), Some(&fields))
    }};
}

pub fn trim(py: Python<'_>, report: TrimReport) -> PyResult<Object<'_>> {
    report!(
        py,
        "TrimReport",
        earliest_position = report.earliest_position,
        removed_records = report.removed_records,
        limited_by = report.limited_by.map(|limit| limit.to_string()),
    )
}

pub fn scrub_progress(py: Python<'_>, progress: Progress) -> PyResult<Object<'_>> {
    report!(
        py,
        "ScrubProgress",
        checked_bytes = progress.bytes,
        checked_records = progress.records,
        total_records = progress.total_records,
    )
}

pub fn scrub(py: Python<'_>, report: ScrubReport) -> PyResult<Object<'_>> {
    let findings: Vec<_> = report.findings.iter().map(|error| to_python(py, error).into_value(py)).collect();
    report!(
        py,
        "ScrubReport",
        ok = report.ok(),
        damaged = ranges(py, &report.damaged)?,
        findings = findings,
        checked_bytes = report.progress.bytes,
        checked_records = report.progress.records,
    )
}

pub fn repair(py: Python<'_>, report: RepairReport) -> PyResult<Object<'_>> {
    report!(
        py,
        "RepairReport",
        gaps = ranges(py, &report.gaps)?,
        kept = report.kept,
        accepted_older_marks = report.accepted_older_marks,
    )
}

pub fn status(py: Python<'_>, status: Status) -> PyResult<Object<'_>> {
    let io = status.io;
    let io =
        report!(py, "IoStatus", backend = io.backend.to_string(), reason = io.reason, direct = io.direct)?;
    let consumers = status.consumers.into_iter().map(|status| consumer(py, status));
    report!(
        py,
        "Status",
        id = status.id.to_string(),
        format_version = status.format_version,
        earliest_position = status.earliest_position,
        next_position = status.next_position,
        record_bytes = status.record_bytes,
        disk_bytes = status.disk_bytes,
        segments = status.segments,
        segment_bytes = status.segment_bytes,
        oldest_arrival_ns = status.oldest_arrival_ns,
        newest_arrival_ns = status.newest_arrival_ns,
        marks = status.marks.into_py_dict(py)?,
        writer_pid = status.writer_pid,
        unproven_records = status.unproven_records,
        io = io,
        damage = status.damage,
        gaps = ranges(py, &status.gaps)?,
        last_scrub_ns = status.last_scrub_ns,
        now_ns = status.now_ns,
        segment_age = status.segment_age,
        retention = status.retention.map(|status| retention(py, status)).transpose()?,
        consumers = consumers.collect::<PyResult<Vec<_>>>()?,
        commits = status.commits,
        stopped = status.stopped,
    )
}

pub fn lag(py: Python<'_>, lag: Lag) -> PyResult<Object<'_>> {
    report!(
        py,
        "Lag",
        records = lag.records,
        bytes = lag.bytes,
        seconds = lag.age.as_secs_f64(),
        lost_records = lag.lost_records,
        seconds_until_loss = lag.until_loss.map(|time| time.as_secs_f64()),
    )
}

pub fn pending(py: Python<'_>, pending: Pending) -> PyResult<Object<'_>> {
    report!(
        py,
        "Pending",
        position = pending.position,
        worker = pending.worker,
        expires_ns = pending.expires_ns,
        deliveries = pending.deliveries,
        lost = pending.lost,
    )
}

fn consumer(py: Python<'_>, status: ConsumerStatus) -> PyResult<Object<'_>> {
    report!(
        py,
        "ConsumerStatus",
        name = status.name,
        is_group = status.is_group,
        position = status.position,
        hold = status.hold,
        pending = status.pending,
        lag = status.lag.map(|behind| lag(py, behind)).transpose()?,
    )
}

fn retention(py: Python<'_>, status: RetentionStatus) -> PyResult<Object<'_>> {
    let policy = status.policy;
    report!(
        py,
        "RetentionStatus",
        interval = policy.interval,
        max_age = policy.max_age,
        max_bytes = policy.max_bytes,
        max_records = policy.max_records,
        consumed = policy.consumed,
        clock = policy.clock.to_string(),
        exact = policy.exact,
        last_pass_ns = status.last_pass_ns,
        last_error = status.last_error,
        next_pass_ns = status.next_pass_ns,
        window = status.window,
        kept_because = status.kept_because.map(|reason| reason.to_string()),
        next_earliest_position = status.next_earliest_position,
        next_jump_ns = status.next_jump_ns,
        expires_on_arrival = status.expires_on_arrival,
    )
}

fn ranges<'py>(py: Python<'py>, ranges: &[Range<u64>]) -> PyResult<Vec<Object<'py>>> {
    ranges.iter().map(|positions| range(py, positions)).collect()
}
