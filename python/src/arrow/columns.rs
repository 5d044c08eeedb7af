//! Which columns an export has, and the buffers of each.

use std::ffi::{CStr, c_void};
use std::ptr::null;
use std::sync::Arc;

use firmlog::{Chunk, Error, Record, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::arguments::{self, Object, wrong_type};
use crate::memory;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Position,
    Arrival,
    Timestamp,
    Data,
    /// The data, as strings.
    Text,
    Key,
    EndsBatch,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Columns(pub Arc<[Column]>);

/// A column's buffers. They point into a chunk, and into `_bits`.
pub struct Buffers {
    pub pointers: Vec<*const c_void>,
    pub nulls: usize,
    _bits: Vec<u8>,
}

impl Buffers {
    pub fn of_table() -> Self {
        Self { pointers: vec![null()], nulls: 0, _bits: Vec::new() }
    }
}

impl Columns {
    pub fn new(names: Option<&Object<'_>>, is_text: bool) -> PyResult<Self> {
        use Column::*;
        const DEFAULT_COUNT: usize = 4;
        let all = [Position, Arrival, Timestamp, if is_text { Text } else { Data }, Key, EndsBatch];
        let Some(names) = names else { return Ok(Self(all[..DEFAULT_COUNT].into())) };
        if !names.is_instance_of::<PyList>() && !names.is_instance_of::<PyTuple>() {
            return Err(wrong_type("columns", "a list of names", names, ""));
        }
        let refusal = |complaint: String| {
            let known = all.map(|column| column.name().to_string_lossy()).join(", ");
            PyValueError::new_err(format!("columns {complaint}; choose among {known}"))
        };
        let mut chosen = Vec::new();
        for name in names.try_iter()? {
            let name = arguments::text("each of columns", &name?)?;
            match all.into_iter().find(|column| column.name().to_bytes() == name.as_bytes()) {
                None => return Err(refusal(format!("has the unknown name {name:?}"))),
                Some(column) if chosen.contains(&column) => {
                    return Err(refusal(format!("has {name:?} twice")));
                }
                Some(column) => chosen.push(column),
            }
        }
        if chosen.is_empty() { Err(refusal("is empty".to_owned())) } else { Ok(Self(chosen.into())) }
    }
}

impl Column {
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Position => c"position",
            Self::Arrival => c"arrival",
            Self::Timestamp => c"timestamp",
            Self::Data | Self::Text => c"data",
            Self::Key => c"key",
            Self::EndsBatch => c"ends_batch",
        }
    }

    /// Its type, as Arrow's C interface spells it.
    pub fn format(self) -> &'static CStr {
        match self {
            Self::Position => c"L",
            Self::Arrival | Self::Timestamp => c"tsn:UTC",
            Self::Data | Self::Key => c"z",
            Self::Text => c"u",
            Self::EndsBatch => c"b",
        }
    }

    pub fn is_nullable(self) -> bool {
        matches!(self, Self::Timestamp | Self::Key)
    }

    pub fn buffers(self, chunk: &Chunk) -> Result<Buffers> {
        let bits = match self {
            Self::Timestamp => bits(chunk.len(), |row| chunk.timestamps_ns()[row] != firmlog::NO_TIMESTAMP)?,
            Self::Key => bits(chunk.len(), |row| record(chunk, row).key.is_some())?,
            Self::EndsBatch => bits(chunk.len(), |row| record(chunk, row).ends_batch)?,
            Self::Text => check_is_text(chunk).map(|()| Vec::new())?,
            Self::Position | Self::Arrival | Self::Data => Vec::new(),
        };
        let ([data, keys], bits_at) = ([chunk.data(), chunk.keys()], bits.as_ptr().cast());
        let pointers = match self {
            Self::Position => vec![null(), chunk.position_column().as_ptr().cast()],
            Self::Arrival => vec![null(), chunk.arrivals_ns().as_ptr().cast()],
            Self::Timestamp => vec![bits_at, chunk.timestamps_ns().as_ptr().cast()],
            Self::Data | Self::Text => vec![null(), data.0.as_ptr().cast(), data.1.as_ptr().cast()],
            Self::Key => vec![bits_at, keys.0.as_ptr().cast(), keys.1.as_ptr().cast()],
            Self::EndsBatch => vec![null(), bits_at],
        };
        let present = bits.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
        Ok(Buffers {
            pointers,
            nulls: if self.is_nullable() { chunk.len() - present } else { 0 },
            _bits: bits,
        })
    }
}

#[inline]
fn record(chunk: &Chunk, row: usize) -> Record<'_> {
    chunk.get(row).expect("the chunk has this record")
}

/// A bit for each row, lowest first.
fn bits(rows: usize, is_set: impl Fn(usize) -> bool) -> Result<Vec<u8>> {
    let byte =
        |first: usize| (first..rows.min(first + 8)).rfold(0, |byte, row| byte << 1 | u8::from(is_set(row)));
    memory::collect((0..rows).step_by(8).map(byte))
}

/// Consumers trust a string column to be UTF-8, and misbehave if it is not.
fn check_is_text(chunk: &Chunk) -> Result<()> {
    (0..chunk.len()).map(|row| record(chunk, row)).try_for_each(|record| match str::from_utf8(record.data) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::InvalidArgument(format!(
            "the record at position {} is not UTF-8 at its byte {}; read it without text=True",
            record.position,
            error.valid_up_to()
        ))),
    })
}
