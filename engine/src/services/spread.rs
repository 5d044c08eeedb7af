//! Examining many files at once. A direct read mostly waits for the drive, which can serve several at a time.

use crate::Result;
use crate::core::read::view::View;
use crate::io::thread::{Width, side_by_side};
use crate::io::wait::check_interrupt;

/// Fewer items than this are not worth a thread.
const FEW: usize = 256;
/// How many items are examined between two looks for an interrupt.
const STEP: usize = 4096;

/// The results of `examine` for all `items`, in their order.
pub fn spread<T: Sync, R: Send>(
    view: &View,
    items: &[T],
    width: Width,
    examine: impl Fn(&T) -> R + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::with_capacity(items.len());
    for step in items.chunks(STEP) {
        check_interrupt()?;
        if step.len() < FEW || !view.folder.disk.allows_threads() {
            results.extend(step.iter().map(&examine));
        } else {
            results.extend(side_by_side(step, width, &examine));
        }
    }
    Ok(results)
}
