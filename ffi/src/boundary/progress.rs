//! The caller's progress function.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;

use firmlog::Progress;

/// # Safety
///
/// The caller gave `function` for this `context`.
pub unsafe fn reporter(
    function: Option<unsafe extern "C" fn(*mut c_void, u64, u64) -> c_int>,
    context: *mut c_void,
) -> impl FnMut(Progress) -> ControlFlow<()> {
    // SAFETY: passed on from the caller.
    move |so_far| match function
        .map_or(0, |tell| unsafe { tell(context, so_far.records, so_far.total_records) })
    {
        0 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    }
}
