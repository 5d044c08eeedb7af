//! Arrow's C data and stream interfaces, reached through capsules, so that no Arrow library is needed.
//! The layouts and the rules of ownership are those of the Arrow specification.

#![allow(unsafe_code)]

pub mod columns;
pub mod export;
pub mod import;

use std::ffi::{CStr, c_char, c_int, c_void};

const STREAM_CAPSULE: &CStr = c"arrow_array_stream";

#[repr(C)]
struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut *mut Schema,
    dictionary: *mut Schema,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut Array,
    dictionary: *mut Array,
    release: Option<unsafe extern "C" fn(*mut Array)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Stream {
    get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int>,
    get_last_error: Option<unsafe extern "C" fn(*mut Stream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut Stream)>,
    private_data: *mut c_void,
}

// SAFETY: the specification lets any one thread at a time use a stream.
unsafe impl Send for Stream {}

/// A structure without its `release` is empty. Its owner calls that function once.
macro_rules! released_on_drop {
    ($($structure:ident),+) => {$(
        impl Default for $structure {
            fn default() -> Self {
                // SAFETY: every field is a number, a raw pointer or an optional function.
                unsafe { std::mem::zeroed() }
            }
        }

        impl Drop for $structure {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: the structure is ours, and has not been released.
                    unsafe { release(self) };
                }
            }
        }
    )+};
}
released_on_drop!(Schema, Array, Stream);
