//! Many records as one Python object.

use std::sync::Arc;
use std::task::Poll;

use firmlog::Chunk;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PySlice};

use super::record::Record;
use crate::arguments::Object;
use crate::arrow::columns::Columns;
use crate::arrow::export;
use crate::errors::range;

/// Records from `Reader.batches`: a sequence of `Record`, and a table for Arrow.
#[pyclass(frozen, sequence, module = "firmlog")]
pub struct Batch {
    pub chunk: Arc<Chunk>,
    pub columns: Columns,
}

#[pymethods]
impl Batch {
    /// The positions from its first record to its last. With a key, some of them are left out.
    #[getter]
    fn positions<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let positions = range(py, &self.chunk.positions())?;
        match self.chunk.position_column() {
            [first, .., last] if first > last => {
                positions.get_item(py.get_type::<PySlice>().call1((py.None(), py.None(), -1))?)
            }
            _ => Ok(positions),
        }
    }

    fn __len__(&self) -> usize {
        self.chunk.len()
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: &Object<'py>) -> PyResult<Object<'py>> {
        let len = self.chunk.len() as isize;
        let record = |index: isize| Record::of(py, &self.chunk, index as usize);
        if let Ok(slice) = index.cast::<PySlice>() {
            let slice = slice.indices(len)?;
            let records = PyList::empty(py);
            for nth in 0..slice.slicelength as isize {
                records.append(record(slice.start + nth * slice.step)?)?;
            }
            return Ok(records.into_any());
        }
        match index.extract::<isize>()? {
            index if (-len..len).contains(&index) => record(index.rem_euclid(len))?.into_bound_py_any(py),
            index => Err(PyIndexError::new_err(format!("index {index} is outside a batch of {len} records"))),
        }
    }

    fn __iter__(&self) -> BatchIterator {
        BatchIterator { chunk: self.chunk.clone(), indices: 0..self.chunk.len() }
    }

    /// Exports the records as an Arrow stream, without a copy.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep to its own schema.
        let _ = requested_schema;
        let mut chunk = Some(self.chunk.clone());
        export::stream(py, self.columns.clone(), move || Ok(Poll::Ready(chunk.take())))
    }

    fn __repr__(&self) -> String {
        format!("<firmlog.Batch positions {:?}, {} bytes>", self.chunk.positions(), self.chunk.data().1.len())
    }
}

#[pyclass(module = "firmlog._firmlog")]
struct BatchIterator {
    chunk: Arc<Chunk>,
    indices: std::ops::Range<usize>,
}

#[pymethods]
impl BatchIterator {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<Record>>> {
        let Some(index) = self.indices.clone().next() else { return Ok(None) };
        let record = Record::of(py, &self.chunk, index)?;
        self.indices.start += 1;
        Ok(Some(record))
    }
}
