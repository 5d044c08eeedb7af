//! One record as a Python object.

use firmlog::{Chunk, Claim};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PySlice, PyTuple, PyType};

use crate::memory::python_bytes;

/// How much of the data or the key a repr shows.
const SHOWN_BYTES: isize = 60;

/// One record of a log. Times are nanoseconds since the Unix epoch.
#[pyclass(frozen, module = "firmlog")]
pub struct Record {
    /// Its number in the log.
    #[pyo3(get)]
    position: u64,
    /// The bytes that were appended.
    #[pyo3(get)]
    data: Py<PyBytes>,
    /// When the log took it. This never decreases from one record to the next.
    #[pyo3(get)]
    arrival_ns: i64,
    /// The writer's own timestamp, if it gave one.
    #[pyo3(get)]
    timestamp_ns: Option<i64>,
    /// How often a group has handed it out, this time included; None from a reader. `==` ignores it.
    #[pyo3(get)]
    deliveries: Option<u32>,
    /// The key that it was appended with, if any.
    #[pyo3(get)]
    key: Option<Py<PyBytes>>,
    /// Whether it is the last record of its atomic batch. A record that was appended alone is. `==` ignores it.
    #[pyo3(get)]
    ends_batch: bool,
}

impl Record {
    #[inline]
    pub fn of(py: Python<'_>, chunk: &Chunk, index: usize) -> PyResult<Py<Self>> {
        Py::new(py, Self::copy_of(py, chunk.get(index).expect("the chunk has this record"))?)
    }

    #[inline]
    pub fn copy_of(py: Python<'_>, record: firmlog::Record<'_>) -> PyResult<Self> {
        let data = python_bytes(py, record.data)?;
        let key = record.key.map(|key| python_bytes(py, key)).transpose()?;
        Ok(Self::new(
            record.position,
            data,
            record.arrival_ns,
            record.timestamp_ns,
            None,
            key,
            record.ends_batch,
        ))
    }

    pub fn claimed(py: Python<'_>, claim: Claim) -> PyResult<Self> {
        let data = python_bytes(py, &claim.data)?;
        let (key, deliveries) =
            (claim.key.map(|key| python_bytes(py, &key)).transpose()?, Some(claim.deliveries));
        Ok(Self::new(
            claim.position,
            data,
            claim.arrival_ns,
            claim.timestamp_ns,
            deliveries,
            key,
            claim.ends_batch,
        ))
    }

    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.position, &self.data, self.arrival_ns, self.timestamp_ns, &self.key).into_pyobject(py)
    }
}

#[pymethods]
impl Record {
    #[new]
    #[pyo3(signature = (position, data, arrival_ns, timestamp_ns=None, deliveries=None, key=None, ends_batch=true))]
    fn new(
        position: u64,
        data: Py<PyBytes>,
        arrival_ns: i64,
        timestamp_ns: Option<i64>,
        deliveries: Option<u32>,
        key: Option<Py<PyBytes>>,
        ends_batch: bool,
    ) -> Self {
        Self { position, data, arrival_ns, timestamp_ns, deliveries, key, ends_batch }
    }

    fn __eq__(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        self.fields(py)?.eq(other.fields(py)?)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.fields(py)?.hash()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let arguments = (
            self.position,
            &self.data,
            self.arrival_ns,
            self.timestamp_ns,
            self.deliveries,
            &self.key,
            self.ends_batch,
        );
        Ok((py.get_type::<Self>(), arguments.into_pyobject(py)?))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let data = shown(self.data.bind(py))?;
        let key = self.key.as_ref().map(|key| shown(key.bind(py))).transpose()?;
        let key = key.map(|key| format!(", key={key}")).unwrap_or_default();
        let deliveries = self.deliveries.map(|count| format!(", deliveries={count}")).unwrap_or_default();
        Ok(format!(
            "Record(position={}, data={data}, arrival_ns={}, timestamp_ns={}{deliveries}{key})",
            self.position,
            self.arrival_ns,
            self.timestamp_ns.into_pyobject(py)?
        ))
    }
}

fn shown(bytes: &Bound<'_, PyBytes>) -> PyResult<String> {
    let start = bytes.as_any().get_item(PySlice::new(bytes.py(), 0, SHOWN_BYTES, 1))?.repr()?;
    let length = bytes.as_bytes().len();
    Ok(if length > SHOWN_BYTES as usize { format!("{start}... ({length} bytes)") } else { start.to_string() })
}
