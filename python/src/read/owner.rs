//! The handle that a reader came from: a log's, or an archive's.

use std::sync::Arc;

use firmlog::{Log, ReadOptions, Reader, Result};
use pyo3::prelude::*;

use super::open_feeds::OpenFeeds;
use crate::archive_handle::ArchiveHandle;
use crate::handle::Handle;
use crate::waiting::blocking;

#[derive(FromPyObject)]
pub enum Owner {
    Log(Py<Handle>),
    Archive(Py<ArchiveHandle>),
}

impl Owner {
    pub fn read_with(&self, py: Python<'_>, options: &ReadOptions) -> PyResult<Reader> {
        match self {
            Self::Log(handle) => blocking(py, || handle.get().log.read_with(options)),
            Self::Archive(handle) => handle.get().call(py, |archive| archive.read_with(options)),
        }
    }

    pub fn log(&self) -> Option<Arc<Log>> {
        if let Self::Log(handle) = self { Some(handle.get().log.clone()) } else { None }
    }

    pub fn feeds(&self) -> &OpenFeeds {
        match self {
            Self::Log(handle) => &handle.get().feeds,
            Self::Archive(handle) => &handle.get().feeds,
        }
    }

    pub fn closed(&self) -> bool {
        match self {
            Self::Log(handle) => handle.get().closed(),
            Self::Archive(handle) => handle.get().closed(),
        }
    }

    /// Records below this position must not be handed over. It refuses a closed handle and a forked child.
    pub fn trimmed_end(&self) -> Result<u64> {
        match self {
            Self::Log(handle) => handle.get().log.earliest_position(),
            Self::Archive(handle) => handle.get().check_open().map(|()| 0),
        }
    }
}
