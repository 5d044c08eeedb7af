//! The engine's `Archive`, which needs no log. The functions in `firmlog/_archive.py` wrap it.

use std::path::PathBuf;

use firmlog::{Archive, Restore, RestoreTo};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Object, duration, flag, instant_ns, moment, natural, optional};
use crate::reports;
use crate::waiting::{blocking, with_progress};

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn restore<'py>(
    py: Python<'py>,
    url: &str,
    path: PathBuf,
    start: Option<&Object<'py>>,
    since: Option<&Object<'py>>,
    consumers: Option<&Object<'py>>,
    retained: bool,
    before: Option<&Object<'py>>,
    until: Option<&Object<'py>>,
    take_over: bool,
    dry_run: bool,
    progress: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let to = match (optional("before", before, natural)?, optional("until", until, instant_ns)?, take_over) {
        (None, None, false) => RestoreTo::End,
        (Some(position), None, false) => RestoreTo::Before(position),
        (None, Some(until_ns), false) => RestoreTo::Until(until_ns),
        (None, None, true) => RestoreTo::TakeOver,
        _ => return Err(PyValueError::new_err("give at most one of before, until and take_over")),
    };
    let mut request = Restore::new(to).retained(retained).dry_run(dry_run);
    request = optional("start", start, natural)?.into_iter().fold(request, Restore::start);
    request = optional("since", since, moment)?.into_iter().fold(request, Restore::since);
    request = optional("consumers", consumers, flag)?.into_iter().fold(request, Restore::consumers);
    reports::restore(py, with_progress(py, progress, |tell| open(url)?.restore_as(path, request, tell))?)
}

#[pyfunction]
pub fn verify_archive<'py>(
    py: Python<'py>,
    url: &str,
    progress: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    reports::verification(py, with_progress(py, progress, |tell| open(url)?.verify(tell))?)
}

#[pyfunction]
pub fn prune_archive<'py>(
    py: Python<'py>,
    url: &str,
    max_age: &Object<'py>,
    dry_run: bool,
) -> PyResult<Object<'py>> {
    let max_age = duration("max_age", max_age)?;
    reports::prune(py, blocking(py, || open(url)?.prune(max_age, dry_run))?)
}

fn open(url: &str) -> firmlog::Result<Archive> {
    Archive::open(url, firmlog_archive::connect)
}
