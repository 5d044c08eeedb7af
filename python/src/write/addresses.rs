//! Telling which buffers hold memory addresses. Storing such a buffer would keep the addresses, and lose
//! the data that they point to.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

use crate::arguments::Object;

pub fn are_in(view: &Bound<'_, PyMemoryView>) -> PyResult<bool> {
    let py = view.py();
    if has_address_format(view)? {
        return Ok(true);
    }
    let owner = view.getattr(intern!(py, "obj"))?;
    if owner.is_instance_of::<PyByteArray>() || owner.is_instance_of::<PyBytes>() {
        return Ok(false);
    }
    // ctypes gives unions and packed structures the format of plain bytes, and leaves out inherited fields.
    if owner.hasattr(intern!(py, "_b_base_"))? {
        return is_ctype_with_address(&owner.get_type());
    }
    // A view that was cast to bytes has forgotten what its owner holds. Not every owner exports a buffer.
    PyMemoryView::from(&owner).map_or(Ok(false), |whole| has_address_format(&whole))
}

/// NumPy refuses to export some arrays that hold addresses, such as those of `StringDType`.
pub fn are_in_numpy_array(data: &Object<'_>) -> bool {
    let has_objects = data.getattr("dtype").and_then(|dtype| dtype.getattr("hasobject"));
    has_objects.and_then(|flag| flag.is_truthy()).unwrap_or(false)
}

/// The type of the view's items, in the notation of the `struct` module and PEP 3118.
pub fn item_format<'py>(view: &Bound<'py, PyMemoryView>) -> PyResult<Bound<'py, PyString>> {
    Ok(view.getattr(intern!(view.py(), "format"))?.cast_into()?)
}

fn has_address_format(view: &Bound<'_, PyMemoryView>) -> PyResult<bool> {
    // The names of a structure's fields stand between colons.
    Ok(item_format(view)?.to_str()?.split(':').step_by(2).any(has_address_code))
}

/// `O` is an object, `P` and `&` are pointers, `X` is a function, and ctypes has `z` and `Z` for strings.
fn has_address_code(codes: &str) -> bool {
    // Before the code of a float, `Z` means a complex number.
    let is_wide_string = |after_z: &str| !after_z.starts_with(['e', 'f', 'd', 'g']);
    codes.contains(['O', 'P', '&', 'X', 'z']) || codes.split('Z').skip(1).any(is_wide_string)
}

fn is_ctype_with_address(ctype: &Object<'_>) -> PyResult<bool> {
    let py = ctype.py();
    if let Some(item) = ctype.getattr_opt(intern!(py, "_type_"))? {
        return match item.cast::<PyString>() {
            Ok(code) => Ok(has_address_code(code.to_str()?)),
            Err(_) if ctype.hasattr(intern!(py, "_length_"))? => is_ctype_with_address(&item),
            // What has an item type and no length is a pointer.
            Err(_) => Ok(true),
        };
    }
    for class in ctype.getattr(intern!(py, "__mro__"))?.try_iter()? {
        let Some(fields) = class?.getattr_opt(intern!(py, "_fields_"))? else { continue };
        for field in fields.try_iter()? {
            if is_ctype_with_address(&field?.get_item(1)?)? {
                return Ok(true);
            }
        }
    }
    // Only a function pointer has a result type.
    ctype.hasattr(intern!(py, "_restype_"))
}
