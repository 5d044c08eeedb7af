//! The engine's calls that look after a log: retention, the archive, scrubs and reports. The class in
//! `firmlog/_maintenance.py` wraps them.

use std::path::PathBuf;

use firmlog::{Check, Log, MaxLag, Prune, Retention, Trim};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Object, Optional, duration, natural, optional, share, text};
use crate::errors::OrRaise;
use crate::handle::Handle;
use crate::read::cursor;
use crate::reports;
use crate::waiting::{blocking, with_progress};

#[pyclass(frozen, module = "firmlog._firmlog")]
pub struct Maintenance(Py<Handle>);

impl Maintenance {
    fn log(&self) -> &Log {
        &self.0.get().log
    }
}

#[pymethods]
impl Maintenance {
    #[new]
    fn new(handle: Py<Handle>) -> Self {
        Self(handle)
    }

    #[allow(clippy::too_many_arguments)]
    fn trim<'py>(
        &self,
        py: Python<'py>,
        before: Optional<'_, 'py>,
        max_records: Optional<'_, 'py>,
        max_bytes: Optional<'_, 'py>,
        max_age: Optional<'_, 'py>,
        exact: bool,
        dry_run: bool,
    ) -> PyResult<Object<'py>> {
        let mut trim = Trim::new().exact(exact).dry_run(dry_run);
        trim = optional("before", before, natural)?.into_iter().fold(trim, Trim::before);
        trim = optional("max_records", max_records, natural)?.into_iter().fold(trim, Trim::max_records);
        trim = optional("max_bytes", max_bytes, natural)?.into_iter().fold(trim, Trim::max_bytes);
        trim = optional("max_age", max_age, duration)?.into_iter().fold(trim, Trim::max_age);
        let report = blocking(py, || self.log().trim(trim));
        cursor::doubt_records_read_ahead();
        reports::trim(py, report?)
    }

    #[allow(clippy::too_many_arguments)]
    fn set_retention<'py>(
        &self,
        py: Python<'py>,
        interval: Optional<'_, 'py>,
        max_age: Optional<'_, 'py>,
        max_bytes: Optional<'_, 'py>,
        max_records: Optional<'_, 'py>,
        consumed: bool,
        clock: &Object<'py>,
        exact: bool,
    ) -> PyResult<()> {
        let mut policy = Retention::new(optional("interval", interval, duration)?);
        policy.max_age = optional("max_age", max_age, duration)?;
        policy.max_bytes = optional("max_bytes", max_bytes, natural)?;
        policy.max_records = optional("max_records", max_records, natural)?;
        policy.consumed = consumed;
        policy.clock = text("clock", clock)?.parse().or_raise(py)?;
        policy.exact = exact;
        blocking(py, || self.log().set_retention(policy))
    }

    fn apply_retention<'py>(&self, py: Python<'py>, dry_run: bool) -> PyResult<Object<'py>> {
        let report = blocking(py, || self.log().apply_retention(dry_run));
        cursor::doubt_records_read_ahead();
        reports::trim(py, report?)
    }

    fn clear_retention(&self, py: Python<'_>) -> PyResult<()> {
        blocking(py, || self.log().clear_retention())
    }

    fn compress(&self, py: Python<'_>) -> PyResult<u64> {
        blocking(py, || self.log().compress())
    }

    fn set_archive(&self, py: Python<'_>, url: Option<&str>) -> PyResult<()> {
        blocking(py, || self.log().set_archive(url))
    }

    fn archive(&self, py: Python<'_>, progress: Optional<'_, '_>) -> PyResult<u64> {
        with_progress(py, progress, |tell| self.log().archive_with(tell))
    }

    fn start_archiver(&self, py: Python<'_>, interval: &Object<'_>) -> PyResult<()> {
        let interval = duration("interval", interval)?;
        blocking(py, || self.log().start_archiver(interval))
    }

    fn archived_position(&self, py: Python<'_>) -> PyResult<u64> {
        blocking(py, || self.log().archived_position())
    }

    fn verify_archive<'py>(&self, py: Python<'py>, progress: Optional<'_, 'py>) -> PyResult<Object<'py>> {
        reports::verification(py, with_progress(py, progress, |tell| self.log().verify_archive(tell))?)
    }

    fn prune_archive<'py>(
        &self,
        py: Python<'py>,
        max_age: &Object<'py>,
        force: bool,
        dry_run: bool,
    ) -> PyResult<Object<'py>> {
        let prune = Prune::new(duration("max_age", max_age)?).force(force).dry_run(dry_run);
        reports::prune(py, blocking(py, || self.log().prune_archive(prune))?)
    }

    fn repair_from_archive<'py>(
        &self,
        py: Python<'py>,
        dry_run: bool,
        progress: Optional<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        reports::heal(py, with_progress(py, progress, |tell| self.log().repair_from_archive(dry_run, tell))?)
    }

    fn scrub<'py>(
        &self,
        py: Python<'py>,
        max_bytes_per_second: Optional<'_, 'py>,
        progress: Optional<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let rate = optional("max_bytes_per_second", max_bytes_per_second, natural)?;
        reports::scrub(py, with_progress(py, progress, |tell| self.log().scrub_with(rate, tell))?)
    }

    fn backup<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        progress: Optional<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        reports::backup(py, with_progress(py, progress, |tell| self.log().backup_with(path, tell))?)
    }

    fn accept_loss<'py>(
        &self,
        py: Python<'py>,
        start: &Object<'py>,
        end: &Object<'py>,
        dry_run: bool,
    ) -> PyResult<Object<'py>> {
        let positions = natural("the first position", start)?..natural("the end of the positions", end)?;
        reports::repair(py, blocking(py, || self.log().accept_loss(positions, dry_run))?)
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        reports::status(py, blocking(py, || self.log().status())?)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        reports::stats(py, blocking(py, || self.log().stats())?)
    }

    fn problems<'py>(
        &self,
        py: Python<'py>,
        max_lag: Optional<'_, 'py>,
        max_lag_share: Optional<'_, 'py>,
        max_scrub_age: Optional<'_, 'py>,
        max_archive_lag: Optional<'_, 'py>,
    ) -> PyResult<Vec<String>> {
        let age = optional("max_lag", max_lag, duration)?.map(MaxLag::Age);
        let share = optional("max_lag_share", max_lag_share, share)?.map(MaxLag::Share);
        if age.is_some() && share.is_some() {
            return Err(PyValueError::new_err("give max_lag or max_lag_share, not both"));
        }
        let check = Check::new()
            .max_lag(age.or(share).unwrap_or_default())
            .max_scrub_age(optional("max_scrub_age", max_scrub_age, duration)?)
            .max_archive_lag(optional("max_archive_lag", max_archive_lag, duration)?);
        blocking(py, || Ok(self.log().status()?.problems(check)))
    }
}
