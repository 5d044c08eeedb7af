//! Structs that begin with their own size, so that programs and the library can be of different ages.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use firmlog::{Error, Result};

use super::invalid;

const SIZE_BYTES: usize = size_of::<usize>();
/// Anything above this is an uninitialised field rather than a later version.
const MAX_BYTES: usize = 4096;

/// A struct that only ever gains fields at its end.
///
/// # Safety
///
/// It is `repr(C)` and begins with `size: usize`. Every bit pattern is valid, and zeros are the
/// defaults. It has no padding, where a later field would meet an older program's garbage.
pub unsafe trait Growable {
    const NAME: &str;
    /// Its size with 64-bit pointers when it was first released, which never changes. A smaller `size`
    /// is a mistake, such as `sizeof` a pointer, that would silently drop fields.
    const FIRST_BYTES: usize;
}

/// Copies the caller's options. Null gives the defaults.
///
/// # Safety
///
/// `pointer` is null, or has as many readable bytes as its first field says.
#[inline]
pub unsafe fn read<T: Growable>(pointer: *const T) -> Result<T> {
    let mut options = MaybeUninit::<T>::zeroed();
    if !pointer.is_null() {
        // SAFETY: the caller vouches for the size field, and for that many bytes.
        let given = unsafe { slice::from_raw_parts(pointer.cast::<u8>(), size_of_given(pointer)?) };
        let (known, later) = given.split_at(given.len().min(size_of::<T>()));
        if later.iter().any(|&byte| byte != 0) {
            return Err(Error::Unsupported(format!(
                "{} sets fields beyond the {} bytes that libfirmlog {} knows; upgrade the library",
                T::NAME,
                known.len(),
                env!("CARGO_PKG_VERSION")
            )));
        }
        // SAFETY: `known` is no longer than `options`, which is ours alone.
        unsafe { ptr::copy_nonoverlapping(known.as_ptr(), options.as_mut_ptr().cast(), known.len()) };
    }
    // SAFETY: every bit pattern is a valid `T`.
    Ok(unsafe { options.assume_init() })
}

/// The caller's struct for a result. It is checked before the work, so that a refusal changes nothing.
pub struct SizedOut<T> {
    start: *mut u8,
    bytes: usize,
    kind: PhantomData<T>,
}

impl<T: Growable> SizedOut<T> {
    /// `None` for null.
    ///
    /// # Safety
    ///
    /// `pointer` is null, or has as many writable bytes as its first field says.
    pub unsafe fn new(pointer: *mut T) -> Result<Option<Self>> {
        if pointer.is_null() {
            return Ok(None);
        }
        // SAFETY: passed on from the caller.
        let bytes = unsafe { size_of_given(pointer) }?;
        Ok(Some(Self { start: pointer.cast(), bytes, kind: PhantomData }))
    }

    /// Leaves `size` as it is.
    pub fn set(self, value: &T) {
        let known = self.bytes.min(size_of::<T>());
        // SAFETY: both structs have `known` bytes, and the caller's has `self.bytes`.
        unsafe {
            let fields = ptr::from_ref(value).cast::<u8>().add(SIZE_BYTES);
            ptr::copy_nonoverlapping(fields, self.start.add(SIZE_BYTES), known - SIZE_BYTES);
            self.start.add(known).write_bytes(0, self.bytes - known);
        }
    }
}

unsafe fn size_of_given<T: Growable>(pointer: *const T) -> Result<usize> {
    // SAFETY: the caller vouches for the first field.
    let bytes = unsafe { pointer.cast::<usize>().read_unaligned() };
    // With narrower pointers the struct itself is smaller.
    let least = T::FIRST_BYTES.min(size_of::<T>());
    if !(least..=MAX_BYTES).contains(&bytes) || !bytes.is_multiple_of(SIZE_BYTES) {
        return Err(invalid(format!("{0}.size is {bytes}; set it to sizeof({0})", T::NAME)));
    }
    Ok(bytes)
}
