//! Results with strings and lists, which the library allocates and the caller gives back in one piece.

use std::any::Any;
use std::ffi::{CString, c_char};
use std::{io, ptr};

use firmlog::{Error, Result};

/// Owns what a report points to.
#[derive(Default)]
pub struct Arena(Vec<Box<dyn Any>>);

/// The C struct comes first, so that its address is that of the whole.
#[repr(C)]
struct Owned<T> {
    report: T,
    arena: Arena,
}

impl Arena {
    /// Null for an empty list.
    pub fn list<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = if items.is_empty() { ptr::null() } else { items.as_ptr() };
        self.0.push(Box::new(items));
        start
    }

    pub fn one<T: 'static>(&mut self, item: T) -> *const T {
        self.list(vec![item])
    }

    pub fn string(&mut self, text: impl AsRef<[u8]>) -> *const c_char {
        self.list(c_string(text.as_ref()).into_bytes_with_nul()).cast()
    }

    /// Null for `None`.
    pub fn optional_string(&mut self, text: Option<impl AsRef<[u8]>>) -> *const c_char {
        text.map_or(ptr::null(), |text| self.string(text))
    }

    pub fn strings(&mut self, texts: impl IntoIterator<Item: AsRef<[u8]>>) -> *const *const c_char {
        let strings = texts.into_iter().map(|text| self.string(text)).collect();
        self.list(strings)
    }

    pub fn hand_out<T>(self, report: T) -> *mut T {
        Box::into_raw(Box::new(Owned { report, arena: self })).cast()
    }
}

/// # Safety
///
/// `report` is null, or came from [`Arena::hand_out`] and is not used again.
pub unsafe fn free<T>(report: *mut T) {
    if !report.is_null() {
        // SAFETY: it is the first field of the box that `hand_out` made.
        drop(unsafe { Box::from_raw(report.cast::<Owned<T>>()) });
    }
}

/// Collects a list that may be long. `collect` would abort the process if the memory were refused.
pub fn long_list<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut list = empty_list(items.len())?;
    list.extend(items);
    Ok(list)
}

/// A list with room for `count` items.
pub fn empty_list<T>(count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(count).map_err(|_| {
        let error = io::Error::from_raw_os_error(libc::ENOMEM).into();
        Error::Io { action: "allocate memory for", path: "the call's list".into(), error }
    })?;
    Ok(list)
}

/// For a struct that the caller owns. It is always terminated.
pub fn inline_string<const N: usize>(text: &str) -> [c_char; N] {
    let mut field = [0; N];
    field[..N - 1].iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte as c_char);
    field
}

/// Other languages can put a NUL into a name. Cutting there would pass it off as another name.
pub fn c_string(bytes: &[u8]) -> CString {
    let parts: Vec<_> = bytes.split(|&byte| byte == 0).collect();
    CString::new(parts.join(&b"\\0"[..])).unwrap_or_default()
}
