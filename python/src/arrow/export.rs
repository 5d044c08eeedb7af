//! Chunks of records as an Arrow stream. The consumer may call from any thread, with or without the GIL.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::Arc;

use firmlog::{Error, NO_TIMESTAMP, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Array, STREAM_CAPSULE, Schema, Stream};
use crate::read::chunk::Chunk;
use crate::waiting::with_gil;

const NULLABLE: i64 = 2;
/// Each column's name, format and flags.
const COLUMNS: [(&CStr, &CStr, i64); 4] = [
    (c"position", c"L", 0),
    (c"arrival", c"tsn:UTC", 0),
    (c"timestamp", c"tsn:UTC", NULLABLE),
    (c"data", c"z", 0),
];

/// The next chunk, the end, or what the consumer is told instead.
type Next = std::result::Result<Option<Arc<Chunk>>, Box<dyn std::error::Error>>;

struct Source {
    next: Box<dyn FnMut() -> Next + Send>,
    /// Once set, every call fails: a consumer that went on would have a hole in its table.
    failure: Option<CString>,
}

/// A capsule with a stream of the chunks that `next` gives. It may hold no Python object.
pub fn stream(py: Python<'_>, next: impl FnMut() -> Next + Send + 'static) -> PyResult<Bound<'_, PyCapsule>> {
    let stream = Stream {
        get_schema: Some(get_schema),
        get_next: Some(get_next),
        get_last_error: Some(get_last_error),
        release: Some(release_stream),
        private_data: Box::into_raw(Box::new(Source { next: Box::new(next), failure: None })).cast(),
    };
    PyCapsule::new_with_value(py, stream, STREAM_CAPSULE)
}

/// Runs a step of a stream. On one of Python's threads it releases the GIL and runs signal handlers.
/// A consumer's own threads never touch the interpreter.
pub fn outside_python<T: Send>(mut work: impl FnMut() -> Result<T> + Send) -> Result<T> {
    // SAFETY: this only reads a thread-local, and needs no GIL.
    if unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null() {
        return work();
    }
    let attached = with_gil(|py| {
        let Err(raised) = py.check_signals() else { return py.detach(&mut work) };
        raise_behind_consumer(py, raised);
        Err(Error::Interrupted)
    });
    attached.unwrap_or_else(work)
}

/// No exception can pass the consumer, so the interpreter raises this one when it next runs Python code.
fn raise_behind_consumer(py: Python<'_>, raised: PyErr) {
    extern "C" fn raise(raised: *mut c_void) -> c_int {
        // SAFETY: the interpreter calls this once, with the GIL and with the box from below.
        unsafe { Box::from_raw(raised.cast::<PyErr>()).restore(Python::assume_attached()) };
        -1
    }
    let raised = Box::into_raw(Box::new(raised));
    // SAFETY: the box goes to `raise`, or comes back here if the interpreter's queue is full.
    unsafe {
        if pyo3::ffi::Py_AddPendingCall(Some(raise), raised.cast()) != 0 {
            Box::from_raw(raised).write_unraisable(py, None);
        }
    }
}

unsafe extern "C" fn get_schema(_: *mut Stream, out: *mut Schema) -> c_int {
    let columns = COLUMNS.map(|(name, format, flags)| schema(name, format, flags, Vec::new()));
    // SAFETY: the consumer gives room for one schema.
    unsafe { out.write(schema(c"", c"+s", 0, columns.into())) };
    0
}

unsafe extern "C" fn get_next(stream: *mut Stream, out: *mut Array) -> c_int {
    // SAFETY: the stream is live and ours, and its consumer makes one call at a time.
    let source = unsafe { &mut *(*stream).private_data.cast::<Source>() };
    if source.failure.is_none() {
        let next = || (source.next)().map(|chunk| chunk.map(table).unwrap_or_default());
        let message = match catch_unwind(AssertUnwindSafe(next)) {
            Ok(Ok(array)) => {
                // SAFETY: the consumer gives room for one array. An empty one ends the stream.
                unsafe { out.write(array) };
                return 0;
            }
            Ok(Err(error)) => format!("firmlog: {error}"),
            Err(_) => "firmlog: the reader panicked".to_owned(),
        };
        source.failure = Some(CString::new(message).unwrap_or_default());
    }
    libc::EIO
}

unsafe extern "C" fn get_last_error(stream: *mut Stream) -> *const c_char {
    // SAFETY: as in `get_next`.
    let source = unsafe { &*(*stream).private_data.cast::<Source>() };
    source.failure.as_deref().map_or(null(), CStr::as_ptr)
}

macro_rules! release_function {
    ($name:ident, $structure:ident, $private:ty) => {
        unsafe extern "C" fn $name(structure: *mut $structure) {
            // SAFETY: this module boxed the private data, and a structure is released only once.
            unsafe {
                (*structure).release = None;
                drop(Box::from_raw((*structure).private_data.cast::<$private>()));
            }
        }
    };
}
release_function!(release_stream, Stream, Source);
release_function!(release_schema, Schema, Children<Schema>);
release_function!(release_array, Array, Parts);

/// Dropping these releases the ones that the consumer has not moved out.
struct Children<T> {
    _structures: Vec<T>,
    pointers: Vec<*mut T>,
}

impl<T> Children<T> {
    fn new(mut structures: Vec<T>) -> Self {
        let pointers = structures.iter_mut().map(std::ptr::from_mut).collect();
        Self { _structures: structures, pointers }
    }
}

fn schema(name: &'static CStr, format: &'static CStr, flags: i64, children: Vec<Schema>) -> Schema {
    let children = Box::leak(Box::new(Children::new(children)));
    Schema {
        format: format.as_ptr(),
        name: name.as_ptr(),
        metadata: null(),
        flags,
        n_children: children.pointers.len() as i64,
        children: children.pointers.as_mut_ptr(),
        dictionary: std::ptr::null_mut(),
        release: Some(release_schema),
        private_data: std::ptr::from_mut(children).cast(),
    }
}

/// What the buffers of a table point into. Each column keeps it alive, as it may outlive the others.
struct Table {
    chunk: Arc<Chunk>,
    positions: Vec<u64>,
    has_timestamp: Vec<u8>,
}

struct Parts {
    _table: Arc<Table>,
    buffers: Vec<*const c_void>,
    children: Children<Array>,
}

fn table(chunk: Arc<Chunk>) -> Array {
    let bits = |eight: &[i64]| eight.iter().rfold(0, |bits, &ns| bits << 1 | u8::from(ns != NO_TIMESTAMP));
    let has_timestamp: Vec<u8> = chunk.timestamps_ns.chunks(8).map(bits).collect();
    let nulls = chunk.len() - has_timestamp.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
    let table = Arc::new(Table { positions: chunk.positions().collect(), has_timestamp, chunk });
    let Table { chunk, positions, has_timestamp } = &*table;
    let column = |nulls, buffers| array(&table, nulls, buffers, Vec::new());
    let columns = vec![
        column(0, vec![null(), positions.as_ptr().cast()]),
        column(0, vec![null(), chunk.arrivals_ns.as_ptr().cast()]),
        column(nulls, vec![has_timestamp.as_ptr().cast(), chunk.timestamps_ns.as_ptr().cast()]),
        column(0, vec![null(), chunk.offsets.as_ptr().cast(), chunk.data.as_ptr().cast()]),
    ];
    array(&table, 0, vec![null()], columns)
}

fn array(table: &Arc<Table>, nulls: usize, buffers: Vec<*const c_void>, children: Vec<Array>) -> Array {
    let parts =
        Box::leak(Box::new(Parts { _table: table.clone(), buffers, children: Children::new(children) }));
    Array {
        length: table.chunk.len() as i64,
        null_count: nulls as i64,
        offset: 0,
        n_buffers: parts.buffers.len() as i64,
        n_children: parts.children.pointers.len() as i64,
        buffers: parts.buffers.as_mut_ptr(),
        children: parts.children.pointers.as_mut_ptr(),
        dictionary: std::ptr::null_mut(),
        release: Some(release_array),
        private_data: std::ptr::from_mut(parts).cast(),
    }
}
