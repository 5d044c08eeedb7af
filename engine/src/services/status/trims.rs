//! Telling a trim that runs beside `status` from damage.
//!
//! A large log's status can take longer than the pause between two trims. So a trim never makes it start
//! over. Only the figure whose records have gone is worked out again.

use crate::core::read::view::View;
use crate::core::read::views::Views;
use crate::{Error, Result};

/// How many later views one figure is tried on. After that it is left out.
const LATER_VIEWS: usize = 3;

/// Whether `error` is about records that a trim has removed since `view` was taken.
pub fn is_trims_work(error: &Error, view: &View) -> Result<bool> {
    let Error::Corrupt { positions, .. } = error else { return Ok(false) };
    Ok(!positions.is_empty()
        && positions.end > view.earliest_position()
        && positions.end <= view.folder.read_state()?.settings.earliest_position)
}

/// Runs `work` on `view`, and on a later one if a trim has removed what it reads.
pub fn despite_trims<T>(views: &Views, view: &View, mut work: impl FnMut(&View) -> Result<T>) -> Result<T> {
    let mut result = work(view);
    for _ in 0..LATER_VIEWS {
        match &result {
            Err(error) if is_trims_work(error, view)? => result = work(&*views.view()?),
            _ => break,
        }
    }
    result
}
