//! The arguments of `read`, checked and ready for the engine.

use std::time::Duration;

use firmlog::ReadOptions;
use pyo3::prelude::*;

use crate::arguments::{self, Optional, duration, moment, natural, optional};
use crate::arrow::columns::Columns;
use crate::errors::OrRaise;
use crate::write::labels;

#[pyclass(frozen, module = "firmlog._firmlog")]
pub struct Selection {
    pub options: ReadOptions,
    /// How long a follower waits for a record. `None` for a reader that does not follow.
    pub timeout: Option<Duration>,
    pub archive: bool,
    pub columns: Columns,
}

#[pymethods]
impl Selection {
    #[new]
    #[pyo3(signature = (
        *, position=None, end=None, since=None, until=None, clock=None, last=None, reverse=false, key=None,
        follow, timeout, archive, columns, text
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new<'py>(
        py: Python<'py>,
        position: Optional<'_, 'py>,
        end: Optional<'_, 'py>,
        since: Optional<'_, 'py>,
        until: Optional<'_, 'py>,
        clock: Optional<'_, 'py>,
        last: Optional<'_, 'py>,
        reverse: bool,
        key: Optional<'_, 'py>,
        follow: bool,
        timeout: Optional<'_, 'py>,
        archive: bool,
        columns: Optional<'_, 'py>,
        text: bool,
    ) -> PyResult<Self> {
        let mut options = ReadOptions::new().reverse(reverse).follow(follow).archive(archive);
        options = optional("position", position, natural)?.into_iter().fold(options, ReadOptions::position);
        options = optional("end", end, natural)?.into_iter().fold(options, ReadOptions::end);
        options = optional("since", since, moment)?.into_iter().fold(options, ReadOptions::since);
        options = optional("until", until, moment)?.into_iter().fold(options, ReadOptions::until);
        options = optional("last", last, natural)?.into_iter().fold(options, ReadOptions::last);
        options = optional("key", key, labels::key)?.into_iter().fold(options, ReadOptions::key);
        if let Some(clock) = optional("clock", clock, arguments::text)? {
            options = options.clock(clock.parse().or_raise(py)?);
        }
        let timeout = optional("timeout", timeout, duration)?.unwrap_or(Duration::MAX);
        let columns = Columns::new(columns, text)?;
        Ok(Self { options, timeout: follow.then_some(timeout), archive, columns })
    }

    #[getter]
    fn follow(&self) -> bool {
        self.timeout.is_some()
    }
}
