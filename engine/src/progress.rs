//! How long work tells its caller how far it has come.

use std::ops::ControlFlow;

use crate::io::wait::check_interrupt;
use crate::{Error, Result};

/// How far a scrub, a fold, a verification or a restore has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Stored bytes that were checked or moved.
    pub bytes: u64,
    /// Positions passed, damaged ones included.
    pub records: u64,
    /// How many there are to pass, as far as that is known.
    pub total_records: u64,
}

/// Hears of progress, and may end the work with an error.
pub(crate) type Pace<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;

pub(crate) fn pace(
    mut progress: impl FnMut(Progress) -> ControlFlow<()>,
) -> impl FnMut(Progress) -> Result<()> {
    move |so_far| if progress(so_far).is_break() { Err(Error::Interrupted) } else { check_interrupt() }
}
