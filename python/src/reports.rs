//! The engine's reports as the dataclasses of `firmlog/_reports.py`.

use std::ops::Range;

use firmlog::{RepairReport, ScrubProgress, ScrubReport, Status, TrimReport};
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

pub fn scrub_progress(py: Python<'_>, progress: ScrubProgress) -> PyResult<Object<'_>> {
    report!(
        py,
        "ScrubProgress",
        checked_bytes = progress.checked_bytes,
        checked_records = progress.checked_records,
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
        checked_bytes = report.progress.checked_bytes,
        checked_records = report.progress.checked_records,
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
        commits = status.commits,
        stopped = status.stopped,
    )
}

fn ranges<'py>(py: Python<'py>, ranges: &[Range<u64>]) -> PyResult<Vec<Object<'py>>> {
    ranges.iter().map(|positions| range(py, positions)).collect()
}
