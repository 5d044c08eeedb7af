//! Allocations whose size a caller or a record decides. Rust's usual ones abort the process when they fail.

use std::collections::TryReserveError;
use std::io;

use firmlog::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// The error for a failed allocation, in the form that the engine gives its own.
#[cold]
pub fn exhausted(_: TryReserveError) -> Error {
    let error = io::Error::from_raw_os_error(libc::ENOMEM).into();
    Error::Io { action: "allocate memory for", path: "the call's data".into(), error }
}

pub fn is_exhausted(error: &Error) -> bool {
    matches!(error, Error::Io { .. }) && error.errno() == Some(libc::ENOMEM)
}

/// Makes room for `more` items. A failure empties the list first, since the error needs memory too.
#[inline]
pub fn grow<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    list.try_reserve(more).inspect_err(|_| *list = Vec::new()).map_err(exhausted)
}

#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    grow(list, 1).map(|()| list.push(item))
}

pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    grow(&mut list, items.len())?;
    list.extend(items);
    Ok(list)
}

pub fn copy_text(text: &str) -> Result<String> {
    let mut copy = String::new();
    copy.try_reserve_exact(text.len()).map_err(exhausted)?;
    copy.push_str(text);
    Ok(copy)
}

/// `PyBytes::new` would panic where this raises `MemoryError`.
#[inline]
pub fn python_bytes(py: Python<'_>, data: &[u8]) -> PyResult<Py<PyBytes>> {
    let bytes = PyBytes::new_with(py, data.len(), |bytes| {
        bytes.copy_from_slice(data);
        Ok(())
    });
    bytes.map(Bound::unbind)
}
