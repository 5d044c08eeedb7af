//! The Python classes and functions that native code calls. They are imported with the module, because
//! a handle may still be used or closed at exit, when the interpreter can no longer import anything.

use std::path::Path;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::arguments::Object;

/// A dictionary of our own: at exit the interpreter empties those of the modules.
static NAMES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();

pub fn load(py: Python<'_>) -> PyResult<()> {
    // pyo3 imports `pathlib` when it first converts a path.
    Path::new("").into_pyobject(py)?;
    names(py).map(drop)
}

/// An exception class, a report class, or `strerror`.
pub fn get<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    names(py)?.bind(py).as_any().get_item(name)
}

fn names(py: Python<'_>) -> PyResult<&'static Py<PyDict>> {
    NAMES.get_or_try_init(py, || {
        let names = PyDict::new(py);
        for module in ["firmlog._errors", "firmlog._reports"] {
            names.update(py.import(module)?.dict().as_mapping())?;
        }
        names.set_item("strerror", py.import("os")?.getattr("strerror")?)?;
        Ok(names.unbind())
    })
}
