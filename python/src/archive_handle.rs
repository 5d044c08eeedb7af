//! The calls that read an archive without its log. `firmlog.Archive` wraps them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use firmlog::{Archive, Error, Result};
use pyo3::prelude::*;

use crate::arguments::{Object, instant_ns, natural, text};
use crate::read::cursor;
use crate::read::open_feeds::OpenFeeds;
use crate::read::record::Record;
use crate::waiting::{blocking, lock};
use crate::{errors, reports};

#[pyclass(frozen, module = "firmlog._firmlog")]
pub struct ArchiveHandle {
    /// Absent once it is closed. Locked only under the GIL, so never during `os.fork`.
    archive: Mutex<Option<Arc<Archive>>>,
    closed: AtomicBool,
    pub feeds: OpenFeeds,
    process_id: u32,
}

#[pymethods]
impl ArchiveHandle {
    #[new]
    fn open(py: Python<'_>, url: &str) -> PyResult<Self> {
        let archive = blocking(py, || {
            let archive = Archive::open(url, firmlog_archive::connect)?;
            archive.earliest_position().map(|_| Arc::new(archive))
        })?;
        Ok(Self {
            archive: Some(archive).into(),
            closed: false.into(),
            feeds: OpenFeeds::default(),
            process_id: std::process::id(),
        })
    }

    #[getter]
    pub fn closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    fn get(&self, py: Python<'_>, position: &Object<'_>) -> PyResult<Record> {
        let position = natural("position", position)?;
        Record::copy_of(py, self.call(py, |archive| archive.get(position))?.as_record())
    }

    fn earliest_position(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, Archive::earliest_position)
    }

    fn next_position(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, Archive::next_position)
    }

    fn position_at(&self, py: Python<'_>, when: &Object<'_>, clock: &Object<'_>) -> PyResult<u64> {
        let (when_ns, clock) = (instant_ns("when", when)?, text("clock", clock)?);
        self.call(py, |archive| archive.position_at(when_ns, clock.parse()?))
    }

    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        reports::archive_summary(py, self.call(py, Archive::status)?)
    }

    fn close(&self, py: Python<'_>) {
        self.closed.store(true, SeqCst);
        let _archive = lock(&self.archive).take();
        cursor::doubt_records_read_ahead();
        self.feeds.release(py);
    }
}

impl ArchiveHandle {
    pub fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Archive) -> Result<T> + Send,
    ) -> PyResult<T> {
        let archive = lock(&self.archive).clone();
        let archive = archive.ok_or_else(|| errors::closed(py, "the archive"))?;
        blocking(py, || work(&archive))
    }

    /// It makes no request.
    pub fn check_open(&self) -> Result<()> {
        if self.process_id != std::process::id() {
            return Err(Error::Forked);
        }
        if self.closed() { Err(Error::Closed) } else { Ok(()) }
    }
}
