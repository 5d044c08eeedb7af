//! Records as bytes that cannot change while the GIL is released.

use firmlog::{Result, limits};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyList, PyMemoryView, PySet, PyString, PyTuple};

use super::addresses::{self, item_format};
use crate::arguments::{Object, wrong_type};
use crate::arrow::import::Column;
use crate::errors::{OrRaise, check_length, check_limit};
use crate::memory;

const RECORD_COUNT: &str = "the batch's record count";
const RECORD_SIZE: &str = "the record's size in bytes";

pub enum Records {
    One(PyBackedBytes),
    Objects(Vec<PyBackedBytes>),
    /// Copied from Arrow arrays. Each record ends where the next begins.
    Packed {
        data: Vec<u8>,
        ends: Vec<usize>,
    },
}

impl Records {
    pub fn one(data: &Object<'_>) -> PyResult<Self> {
        immutable_bytes(data, || "data".to_owned()).map(Self::One)
    }

    pub fn many(records: &Object<'_>) -> PyResult<Self> {
        if !records.is_instance_of::<PyList>() && !records.is_instance_of::<PyTuple>() {
            if let Some(column) = Column::of("records", records)? {
                return Self::packed(records.py(), column);
            }
            let advice = [
                "encode it and put it in a list: [text.encode()]",
                "put it in a list, or use append for one record",
            ];
            check_is_collection("records", "a list of records", records, advice)?;
        }
        let items =
            records.try_iter().map_err(|_| wrong_type("records", "a list of records", records, ""))?;
        check_length(RECORD_COUNT, records, limits::BATCH_RECORDS)?;
        let (mut objects, mut bytes) = (Vec::new(), 0);
        for item in items {
            let record = immutable_bytes(&item?, || format!("records[{}]", objects.len()))?;
            bytes += record.len();
            check_batch(records.py(), objects.len() + 1, bytes)?;
            memory::push(&mut objects, record).or_raise(records.py())?;
        }
        Ok(Self::Objects(objects))
    }

    fn packed(py: Python<'_>, column: Column<'_>) -> PyResult<Self> {
        let (mut data, mut ends) = (Vec::new(), Vec::new());
        column.each_binary(|record| {
            let record = record.ok_or_else(|| {
                PyValueError::new_err(format!(
                    "records[{}] is null; drop or fill the nulls first",
                    ends.len()
                ))
            })?;
            check_limit(py, RECORD_SIZE, record.len(), limits::RECORD_BYTES)?;
            check_batch(py, ends.len() + 1, data.len() + record.len())?;
            memory::grow(&mut data, record.len()).or_raise(py)?;
            data.extend_from_slice(record);
            memory::push(&mut ends, data.len()).or_raise(py)
        })?;
        Ok(Self::Packed { data, ends })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Objects(objects) => objects.len(),
            Self::Packed { ends, .. } => ends.len(),
        }
    }

    pub fn with_slices<T>(&self, work: impl FnOnce(&[&[u8]]) -> Result<T>) -> Result<T> {
        match self {
            Self::One(record) => work(&[&record[..]]),
            Self::Objects(objects) => work(&memory::collect(objects.iter().map(|record| &record[..]))?),
            Self::Packed { data, ends } => {
                let mut start = 0;
                let slices = ends.iter().map(|&end| &data[std::mem::replace(&mut start, end)..end]);
                work(&memory::collect(slices)?)
            }
        }
    }
}

/// The engine checks these too, but an endless generator would never get that far.
#[inline]
fn check_batch(py: Python<'_>, count: usize, bytes: usize) -> PyResult<()> {
    check_limit(py, RECORD_COUNT, count, limits::BATCH_RECORDS)?;
    check_limit(py, "the batch's size in bytes", bytes, limits::BATCH_BYTES)
}

/// Refuses what can be iterated, but would not give the items that were meant.
pub fn check_is_collection(
    name: &str,
    wanted: &str,
    items: &Object<'_>,
    [text_advice, buffer_advice]: [&str; 2],
) -> PyResult<()> {
    let is_one_buffer = PyMemoryView::from(items).is_ok_and(|view| {
        let dimensions = view.getattr("ndim").and_then(|ndim| ndim.extract()).unwrap_or(0);
        // Arrays of objects and of strings do hold items.
        let holds_items =
            || item_format(&view).is_ok_and(|format| format.to_string().ends_with(['O', 's', 'w']));
        dimensions == 0 || dimensions == 1 && !holds_items()
    });
    let advice = if items.is_instance_of::<PyString>() {
        text_advice
    } else if is_one_buffer {
        buffer_advice
    } else if items.is_instance_of::<PyDict>() {
        "say whether its keys or its values are meant"
    } else if items.is_instance_of::<PySet>() || items.is_instance_of::<PyFrozenSet>() {
        "a set has no order"
    } else {
        return Ok(());
    };
    Err(wrong_type(name, wanted, items, advice))
}

#[inline]
fn immutable_bytes(data: &Object<'_>, name: impl FnOnce() -> String) -> PyResult<PyBackedBytes> {
    match data.cast::<PyBytes>() {
        Ok(bytes) => Ok(bytes.clone().into()),
        Err(_) => copy_of_buffer(data, name),
    }
}

pub fn copy_of_buffer(data: &Object<'_>, name: impl FnOnce() -> String) -> PyResult<PyBackedBytes> {
    let py = data.py();
    if data.is_instance_of::<PyString>() {
        return Err(wrong_type(&name(), "bytes-like", data, "encode it first: text.encode()"));
    }
    let holds_addresses = |name: String| {
        let advice = "it holds the addresses of objects or other data, so give that data's own bytes";
        Err(wrong_type(&name, "bytes-like", data, advice))
    };
    let view = match PyMemoryView::from(data) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            return Err(wrong_type(&name(), "bytes-like", data, ""));
        }
        Err(_) if addresses::are_in_numpy_array(data) => return holds_addresses(name()),
        view => view?,
    };
    if addresses::are_in(&view)? {
        return holds_addresses(name());
    }
    let bytes = view.getattr(pyo3::intern!(py, "nbytes"))?.extract()?;
    check_limit(py, RECORD_SIZE, bytes, limits::RECORD_BYTES)?;
    Ok(view.call_method0(pyo3::intern!(py, "tobytes"))?.cast_into::<PyBytes>()?.into())
}
